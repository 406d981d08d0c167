#!/usr/bin/env python3
"""Checks that each folder includes only from those that the root meson.build enters before it."""

import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
LAYERS = ["include", *re.findall(r"\bsubdir\('([^']+)'\)", (ROOT / "meson.build").read_text())]
INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')

# The protocol does no I/O, and the runtime is handed its ports. Only the eBPF host borrows DPDK's compiler.
MAY_USE_DPDK = ("lib/cc/ebpf", "drivers", "apps", "tests", "benchmarks")


def layer_of(path: Path) -> str | None:
    around = [layer for layer in LAYERS if path.is_relative_to(ROOT / layer)]
    return max(around, key=len) if around else None


def fault(source: Path, header: str) -> str | None:
    own = layer_of(source)
    if own is None:
        return None
    if header.startswith("rte_") and not any(source.is_relative_to(ROOT / folder) for folder in MAY_USE_DPDK):
        return f"{own} may not use DPDK"
    for folder in (source.parent, ROOT / "include", ROOT / "lib", ROOT):
        if (folder / header).is_file():
            used = layer_of((folder / header).resolve())
            if used is not None and LAYERS.index(used) > LAYERS.index(own):
                return f"{own} may not use {used}, which is built on top of it"
            break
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
