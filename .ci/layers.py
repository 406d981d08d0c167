#!/usr/bin/env python3
"""Checks that each folder includes only what the table below allows. docs/architecture.md gives the reasons."""

import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')

# Each may also include itself, the public headers, lib/base, and whatever its entries may.
MAY_INCLUDE: dict[str, list[str]] = {
    "lib/base": [],
    "lib/wire": [],
    "lib/memory": [],
    "lib/cc": ["lib/wire"],
    "lib/tss": ["lib/wire"],
    "lib/pds": ["lib/cc"],
    "lib/ses": [
        "lib/wire",
        "lib/memory",
        "lib/pds/packet_descriptor.hpp",
        "lib/pds/response.hpp",
        "lib/pds/window_layout.hpp",
    ],
    "lib/engine": ["lib/pds", "lib/ses", "lib/tss"],
    "lib/port": ["lib/wire"],
    "lib/shm": ["lib/wire"],
    "lib/settings": ["lib/engine/config.hpp", "lib/cc", "lib/tss"],
    "lib/runtime": ["lib/engine", "lib/port", "lib/shm", "lib/settings"],
    "lib/telemetry": ["lib/runtime"],
    "lib/collective": ["lib/wire"],
    "lib/fabric": ["lib/engine", "lib/port", "lib/collective"],
    "lib/api": ["lib/telemetry", "lib/collective", "drivers"],
    "drivers": ["lib/port", "lib/shm", "lib/settings"],
}
PUBLIC_HEADERS_ALONE = ("include", "bindings")

# The protocol does no I/O, and the runtime is handed its ports. The eBPF host borrows DPDK's compiler.
MAY_USE_DPDK = ("lib/cc/ebpf", "lib/api/telemetry_socket.cpp", "drivers")


def allowed_in(folder: str) -> set[str]:
    if folder in PUBLIC_HEADERS_ALONE:
        return {folder, "include"}
    return {folder, "include", "lib/base"}.union(*(allowed_in(entry) for entry in MAY_INCLUDE.get(folder, [])))


def is_within(path: Path, places: set[str] | tuple[str, ...]) -> bool:
    return any(path.is_relative_to(ROOT / place) for place in places)


def fault(source: Path, header: str) -> str | None:
    own = next((folder for folder in (*MAY_INCLUDE, *PUBLIC_HEADERS_ALONE) if is_within(source, (folder,))), None)
    if own is None:
        return "its folder has no row in .ci/layers.py" if is_within(source, ("lib",)) else None
    if header.startswith("rte_") and not is_within(source, MAY_USE_DPDK):
        return f"{own} may not use DPDK"
    for folder in (source.parent, ROOT / "include", ROOT / "lib", ROOT):
        if (folder / header).is_file():
            return None if is_within((folder / header).resolve(), allowed_in(own)) else f"{own} may not use {header}"
    return None


def main() -> int:
    faults = [
        f"{source.relative_to(ROOT)}:{number}: {text}"
        for source in (Path(name).resolve() for name in sys.argv[1:])
        for number, line in enumerate(source.read_text().splitlines(), 1)
        if (included := INCLUDE.match(line)) and (text := fault(source, included[1]))
    ]
    for text in faults:
        print(text, file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
