#!/usr/bin/env python3
"""Counts instructions per operation for two engines back to back, and fails on a rise of over 5 %."""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from pathlib import Path

ALLOWED_RISE = 0.05


@dataclass
class Counts:
    build: str
    instructions_per_operation: dict[str, float]


def count_one(program: Path, workload: str, profiles: Path) -> tuple[str, float]:
    """Gives the build's description and the count, and leaves a profile in `profiles` under the workload's name."""
    valgrind = shutil.which("valgrind")
    if valgrind is None:
        sys.exit("instructions: valgrind is missing. Install Debian's package of that name.")
    profile = profiles / workload
    callgrind = ["--quiet", "--tool=callgrind", "--toggle-collect=counted_part", f"--callgrind-out-file={profile}"]
    # Valgrind shows the program the same made-up CPU on every host with AVX2, so the C library, ISA-L and Spindrift
    # choose the same vector code everywhere. No variable gets through, since GLIBC_TUNABLES could change that choice.
    bare: dict[str, str] = {}
    run = subprocess.run(
        [valgrind, *callgrind, program, workload], env=bare, capture_output=True, text=True, timeout=300, check=False
    )
    if run.returncode != 0:
        sys.exit(f"instructions: {workload} failed\n{run.stderr}")
    total = re.search(r"^totals: ([1-9]\d*)", profile.read_text(), re.MULTILINE)
    if total is None:
        sys.exit(f"instructions: callgrind counted nothing in {profile}")
    operations, build = run.stdout.strip().split(maxsplit=1)
    return build, round(int(total[1]) / int(operations), 1)


def count(program: Path, workloads: list[str], profiles: Path) -> Counts:
    profiles.mkdir(exist_ok=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        builds, figures = zip(*pool.map(lambda workload: count_one(program, workload, profiles), workloads))
    return Counts(builds[0], dict(zip(workloads, figures)))


def compare(now: Counts, baseline: Counts, whole: bool) -> bool:
    """Prints a table, and gives whether all is well. With `whole`, no workload of the baseline may be absent."""
    new, old = now.instructions_per_operation, baseline.instructions_per_operation
    print(f"{'Instructions per operation':<28}{'Now':>12}{'Baseline':>12}{'Change':>10}")
    sound = True
    for name in new | (old if whole else {}):
        if name in new and name in old:
            change = new[name] / old[name] - 1
            rose = change > ALLOWED_RISE
            print(f"{name:<28}{new[name]:>12.1f}{old[name]:>12.1f}{change * 100:>+8.1f} %{'  ROSE' if rose else ''}")
            sound = sound and not rose
        else:
            print(f"{name:<28}{new.get(name, '-'):>12}{old.get(name, '-'):>12}{'':>10}  UNMATCHED")
            sound = False
    if now.build != baseline.build:
        print(f"This build:     {now.build}\nThe baseline's: {baseline.build}")
    return sound


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev bench instructions", description=__doc__)
    parser.add_argument("program", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help="count only these")
    parser.add_argument("--record", action="store_true", help="make these counts the baseline")
    parser.add_argument("--baseline", type=Path, default=Path(__file__).with_name("baseline.json"), metavar="FILE")
    options = parser.parse_intermixed_args()
    if options.record and options.workloads:
        parser.error("--record takes every workload, so name none")

    program = options.program.resolve()
    profiles = program.with_name("profiles")
    known = subprocess.check_output([program], text=True).split()
    for name in set(options.workloads) - set(known):
        parser.error(f"there is no workload '{name}'. The workloads are: {' '.join(known)}")
    now = count(program, options.workloads or known, profiles)
    if options.record:
        options.baseline.write_text(json.dumps(asdict(now), indent=2) + "\n")
    try:
        baseline = Counts(**json.loads(options.baseline.read_text()))
    except (OSError, ValueError, TypeError) as error:
        parser.error(f"{options.baseline} is no baseline ({error}); --record writes one")

    sound = compare(now, baseline, whole=not options.workloads)
    print(f"To see where they go: callgrind_annotate {profiles}/WORKLOAD")
    if not sound:
        print(
            f"instructions: a count rose by over {ALLOWED_RISE:.0%} or has no match. If that is meant, run "
            "`./dev bench instructions --record` and say why in the commit.",
            file=sys.stderr,
        )
    return 0 if sound else 1


if __name__ == "__main__":
    sys.exit(main())
