#!/usr/bin/python3
"""Python and the NCCL plug-in against C, between two processes with a core each.

The contenders take turns, and a ratio is the median of those within each round. The status is 1 if a target is missed.
"""

import argparse
import contextlib
import os
import subprocess
import sys
from pathlib import Path
from statistics import median
from subprocess import PIPE
from typing import NamedTuple

ROUTES = {"Shared memory": "on", "UDP on loopback": "off"}


class Work(NamedTuple):
    means: str
    size: int
    depth: int

    def figure(self, rate: float) -> str:
        return f"{1e6 / rate:.2f} µs" if self.depth == 1 else f"{rate * self.size * 8 / 1e9:.1f} Gb/s"


class Row(NamedTuple):
    title: str
    ours: Work
    in_c: Work
    target: float  # the most time at depth 1, or else the least rate, as a multiple of C's


ROWS = [
    Row("8 B write from Python", Work("python", 8, 1), Work("write", 8, 1), 3),
    Row("1 MiB writes from Python", Work("python", 1 << 20, 8), Work("write", 1 << 20, 8), 0.9),
    Row("1 MiB through the NCCL plug-in", Work("nccl", 1 << 20, 8), Work("write", 1 << 20, 8), 0.9),
]


def rate_of(work: Work, shared_memory: str, build: Path, seconds: float) -> float:
    program = [str(build / "benchmarks/bindings-ends"), work.means]
    if work.means == "python":
        program = [sys.executable, str(Path(__file__).with_name("ends.py"))]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("SPINDRIFT_")} | {
        "SPINDRIFT_PORT": "udp",
        "SPINDRIFT_INTERFACE": "lo",
        "SPINDRIFT_TELEMETRY": "off",
        "SPINDRIFT_SHARED_MEMORY": shared_memory,
        "PYTHONPATH": str(build / "bindings/python"),
        "NUMPY_MADVISE_HUGEPAGE": "0",  # as the memory of the others
    }
    cpus = sorted(os.sched_getaffinity(0))

    def start(cpu: int, *contact: str) -> tuple[subprocess.Popen[str], str]:
        command = ["taskset", "--cpu-list", str(cpu), *program, str(work.size), str(work.depth), str(seconds), *contact]
        end = stack.enter_context(subprocess.Popen(command, env=environment, stdin=PIPE, stdout=PIPE, text=True))
        stack.callback(end.kill)
        assert end.stdout is not None
        return end, end.stdout.readline().strip() or sys.exit(f"an end of '{work.means}' has failed")

    with contextlib.ExitStack() as stack:
        target, contact = start(cpus[0])
        _, rate = start(cpus[-1], contact)
        target.kill()
        target.wait()
    return float(rate)


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev bench bindings", description=__doc__)
    parser.add_argument("build", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--seconds", type=float, default=0.5, help="of each measurement")
    given = parser.parse_args()
    if given.rounds < 1 or given.seconds <= 0:
        parser.error("--rounds and --seconds must be above zero")

    works = list(dict.fromkeys(work for row in ROWS for work in (row.ours, row.in_c)))
    print("| Route | Work | Figure | In C | Ratio | Range | Target | |\n|---|---|---|---|---|---|---|---|")
    all_met = True
    for route, shared_memory in ROUTES.items():
        rates: dict[Work, list[float]] = {work: [] for work in works}
        for number in range(given.rounds):
            for work in works[:: -1 if number % 2 else 1]:
                rates[work].append(rate_of(work, shared_memory, given.build, given.seconds))
        for row in ROWS:
            is_time = row.ours.depth == 1
            ratios = [c / ours if is_time else ours / c for ours, c in zip(rates[row.ours], rates[row.in_c])]
            met = median(ratios) <= row.target if is_time else median(ratios) >= row.target
            all_met &= met
            cells = [route, row.title, *(work.figure(median(rates[work])) for work in (row.ours, row.in_c))]
            cells += [f"{median(ratios):.2f}", f"{min(ratios):.2f} to {max(ratios):.2f}"]
            cells += [f"{'at most' if is_time else 'at least'} {row.target}", "met" if met else "MISSED"]
            print("|", " | ".join(cells), "|", flush=True)
    return 0 if all_met else 1


if __name__ == "__main__":
    sys.exit(main())
