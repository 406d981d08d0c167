#!/usr/bin/env python3
"""Runs the fabric model's scenarios and prints each result beside its target. Exits 1 if one is missed."""

import argparse
import csv
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent


def flows(name: str) -> list[str]:
    return ["--flows", str(HERE / f"{name}.csv")]


SCENARIOS = {
    "single_2MB": flows("single_2MB"),
    "perm_2MB": flows("perm_2MB"),
    "incast8_1MB": flows("incast8_1MB"),
    "incast32_1MB": flows("incast32_1MB"),
    "incast127_1MB": flows("incast127_1MB"),
    "incast127_64KB": flows("incast127_64KB"),
    "perm_2MB_oversub4": [*flows("perm_2MB"), "--spines", "4"],
    "perm_2MB_degraded": [*flows("perm_2MB"), "--degraded-spines", "2"],
    "alltoall32_256KB": flows("alltoall32_256KB"),
}

SMALL = "--hosts 32 --hosts-per-leaf 8"
OTHERS = {
    "400G permutation": f"{SMALL} --spines 8 --link-gbps 400 --pattern permutation --size 4M",
    "25G permutation": f"{SMALL} --spines 8 --link-gbps 25 --pattern permutation --size 1M",
    "short permutation": "--pattern permutation --size 256K",
    "long permutation": f"{SMALL} --spines 8 --pattern permutation --size 8M",
    "5 us links, 2:1": f"{SMALL} --spines 4 --link-latency-ns 5000 --pattern permutation --size 4M",
    "8:1, slow switches": f"{SMALL} --spines 1 --switch-latency-ns 500 --pattern permutation --size 1M",
    "200G, a slow spine": f"{SMALL} --spines 8 --link-gbps 200 --degraded-spines 1 --pattern permutation --size 4M",
    "half the spines slow": f"{SMALL} --spines 8 --degraded-spines 4 --pattern permutation --size 2M",
    "1 KiB packets": f"{SMALL} --spines 8 --payload-mtu 1024 --pattern permutation --size 1M",
    "incast of 2": "--pattern incast --senders 2 --size 1M",
    "incast of 16, short": "--pattern incast --senders 16 --size 128K",
    "incast of 64, 400G": "--link-gbps 400 --pattern incast --senders 64 --size 512K",
    "incast of 48, 10G": "--link-gbps 10 --pattern incast --senders 48 --size 256K",
    "incast of 511": "--hosts 512 --pattern incast --size 64K",
    "incast in one leaf": "--hosts 16 --pattern incast --size 1M",
    "all-to-all, 2:1": "--hosts 16 --hosts-per-leaf 4 --spines 2 --pattern all-to-all --size 256K",
    "all-to-all, short": f"{SMALL} --spines 8 --pattern all-to-all --size 32K",
    "all-to-all, 400G, 4:1": f"{SMALL} --spines 2 --link-gbps 400 --pattern all-to-all --size 128K",
    "three tiers, 2:1": "--hosts 64 --hosts-per-leaf 4 --spines 4 --pods 4 --cores 8 --pattern permutation --size 1M",
}
REFERENCES = {
    True: [("nscc", "reps"), ("nscc", "mixed"), ("rccc", "reps"), ("nscc+rccc", "reps")],
    False: [("nscc", "oblivious")],
}


@dataclass
class Run:
    results: list[dict[str, Any]]
    cpu_seconds: float
    peak_bytes: int

    def mean(self, key: str) -> float:
        return float(statistics.mean(result[key] for result in self.results))


@dataclass
class Bench:
    tool: str
    seeds: int
    folder: Path
    missed: int = 0

    def sim(self, arguments: list[str], seeds: int = 0) -> Run:
        command = [self.tool, "sim", "--json", "--header-bytes", "64", "--seeds", str(seeds or self.seeds), *arguments]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            assert process.stdout
            output = process.stdout.read()
            _, status, usage = os.wait4(process.pid, 0)
        if status != 0:
            sys.exit(f"failed: {' '.join(command)}")
        result = json.loads(output)
        return Run(result.get("runs", [result]), usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024)

    def flow_list(self, rows: Iterable[tuple[int, int, int, float, int]]) -> list[str]:
        with tempfile.NamedTemporaryFile("w", suffix=".csv", dir=self.folder, delete=False) as file:
            csv.writer(file).writerows([("src", "dst", "bytes", "start_us", "class"), *rows])
        return ["--flows", file.name]

    def row(self, check: str, value: float, least: float = 0, most: float = float("inf"), note: str = "") -> None:
        met = least <= value <= most
        self.missed += not met
        bounds = [f"at least {least:g}"] * (least > 0) + [f"at most {most:g}"] * (most < float("inf"))
        verdict = "ok" if met else "MISSED"
        print(f"{check:<58} {value:>7.3f}  {', '.join(bounds):<28} {verdict:<6} {note}".rstrip(), flush=True)


def reference(scenario: str, controller: str, paths: str, column: str) -> float:
    with open(HERE / "reference.csv", encoding="utf-8") as file:
        rows = {(r["scenario"], r["cc"], r["path_policy"], r["trimming"]): r for r in csv.DictReader(file)}
    return float(rows[scenario, controller, paths, "1"][column])


def fidelity(bench: Bench) -> None:
    for controller in ("nscc", "rccc"):
        for name, arguments in SCENARIOS.items():
            slowest = bench.sim([*arguments, "--cc", controller, "--paths", "reps"]).mean("max_fct_us")
            ratio = slowest / reference(name, controller, "reps", "max_fct_us")
            bench.row(f"{controller} reps, {name}: slowest / uet-htsim's", ratio, most=1.07, note=f"{slowest:.1f} us")
    mean = bench.sim([*SCENARIOS["perm_2MB"], "--cc", "nscc", "--paths", "ecmp"]).mean("mean_fct_us")
    ratio = mean / reference("perm_2MB", "nscc", "ecmp", "mean_fct_us")
    bench.row("nscc ecmp, perm_2MB: mean / uet-htsim's", ratio, 0.85, 1.15, f"{mean:.1f} us")


def default(bench: Bench) -> None:
    for mode, flags, most in (("trimming", "", 1.08), ("no trimming", "--no-trimming", 1.10)):
        for name, arguments in SCENARIOS.items():
            run = bench.sim([*arguments, *flags.split()])
            note = f"{run.mean('makespan_us'):.1f} us"
            bench.row(f"{name}, {mode}: time / ideal", run.mean("ratio_to_ideal"), most=most, note=note)


def sharing(bench: Bench) -> None:
    def times(arguments: list[str], chosen: slice) -> float:
        runs = bench.sim([*arguments, "--per-flow"]).results
        return float(statistics.mean(flow["fct_us"] for run in runs for flow in run["per_flow"][chosen]))

    def percent_resent(arguments: list[str]) -> float:
        run = bench.sim(arguments)
        return 100 * run.mean("retransmits") / run.mean("data_packets")

    fabric = "--hosts 16 --hosts-per-leaf 4 --spines 4".split()
    late = [*fabric, *flows("latecomer")]
    unmarked = "--queue-bytes 2MiB --ecn-min-bytes 2MiB --ecn-max-bytes 2MiB".split()
    small = [*fabric, *flows("small_beside_bulk"), *unmarked]
    fast = "--link-gbps 400 --pattern permutation --size 1MiB".split()
    checks: list[tuple[str, Callable[[list[str]], float], float]] = [
        ("latecomer: the late flow, us", lambda cc: times([*late, *cc], slice(4, 5)), 200),
        ("the same into 25 Gb/s: percent resent", lambda cc: percent_resent([*late, "--link", "host0=25gbps", *cc]), 5),
        ("small_beside_bulk, never marked: the small flows, us", lambda cc: times([*small, *cc], slice(2, None)), 27),
        ("incast127_1MB: percent resent", lambda cc: percent_resent([*SCENARIOS["incast127_1MB"], *cc]), 15),
        ("1 MiB permutation at 400 Gb/s: time / ideal", lambda cc: bench.sim([*fast, *cc]).mean("ratio_to_ideal"), 1.08),
    ]
    for check, measure, most in checks:
        bench.row(check, measure([]), most=most, note=f"nscc reps: {measure(['--cc', 'nscc', '--paths', 'reps']):.3f}")


def stress(bench: Bench) -> None:
    for mode, flags in (("trimming", ""), ("no trimming", "--no-trimming")):
        run = bench.sim([*SCENARIOS["perm_2MB"], "--fail-spine", "3@80us", *flags.split()])
        bench.row(f"perm_2MB, a spine dies at 80 us, {mode}: time / ideal", run.mean("ratio_to_ideal"), most=1.5)
    run = bench.sim("--pattern incast --senders 32 --size 16000000".split())
    bench.row("32 flows of 16 MB into one host: Jain's index", run.mean("fairness"), least=0.98)

    for rtt_us in (5, 50, 500):
        size = 100 * 12_500 * rtt_us
        latency_ns = (rtt_us * 1000 - 1352) // 8  # the rest of the round trip is serialisation
        run = bench.sim([*bench.flow_list([(0, 16, size, 0, 0)]), "--link-latency-ns", str(latency_ns)])
        share = size / 12_500 / run.mean("max_fct_us")
        bench.row(f"100 BDP at a round trip of {rtt_us} us: payload / line rate", share, least=0.9)

    small = [(16, 0, 8, 20 + 2.5 * index, 1) for index in range(400)]
    bulk = [(16, 0, 8_000_000, 0.0, 0), (32, 0, 8_000_000, 0.0, 0)]
    unloaded = bench.sim(bench.flow_list(small[:1])).mean("max_fct_us")
    p99 = bench.sim(bench.flow_list(small + bulk)).mean("p99_fct_us")
    bench.row("8 B writes beside bulk in a lower class: p99 / unloaded", p99 / unloaded, most=3, note=f"{p99:.1f} us")


def speed(bench: Bench) -> None:
    def best(hosts: int, rounds: int) -> Run:
        arguments = f"--hosts {hosts} --pattern permutation --size 1000000".split()
        return min((bench.sim(arguments, seeds=1) for _ in range(rounds)), key=lambda run: run.cpu_seconds)

    small, large = best(128, 5), best(1024, 2)
    small_rate, large_rate = (run.mean("data_packets") / run.cpu_seconds for run in (small, large))
    bench.row("128 hosts: million data packets per CPU second", small_rate / 1e6, least=0.4)
    bench.row("1,024 hosts: cost per packet / that at 128", small_rate / large_rate, most=2)
    bench.row("1,024 hosts: peak memory, GiB", large.peak_bytes / 2**30, most=4)
    tree = bench.sim("--hosts 8192 --pods 32 --cores 256 --pattern permutation --size 1000000".split(), seeds=1)
    bench.row("8,192 hosts in three tiers: peak memory, GiB", tree.peak_bytes / 2**30, most=8, note=f"{tree.cpu_seconds:.0f} s")


def other_scenarios(bench: Bench) -> dict[str, list[str]]:
    draw = random.Random(1)
    pairs = [draw.sample(range(32), 2) for _ in range(300)]
    arrivals = [(a, b, int(4000 * 500 ** draw.random()), draw.uniform(0, 400), 0) for a, b in pairs]
    joining = [(8 + index, 0, 2_000_000, 100.0 * index, 0) for index in range(8)]
    crossing = [(8 + index, 0, 500_000, 0.0, 0) for index in range(12)]
    crossing += [(host, 1 + (host + 7) % 31, 4_000_000, 0.0, 0) for host in range(1, 32)]
    lists = {"random arrivals": arrivals, "flows that join in turn": joining, "incast across a permutation": crossing}
    scenarios = {name: arguments.split() for name, arguments in OTHERS.items()}
    return scenarios | {name: [*SMALL.split(), "--spines", "8", *bench.flow_list(rows)] for name, rows in lists.items()}


def others(bench: Bench) -> None:
    for trimming, configurations in REFERENCES.items():
        for name, arguments in other_scenarios(bench).items():
            flags = arguments if trimming else [*arguments, "--no-trimming"]
            best, controller, paths = min(
                (bench.sim([*flags, "--cc", c, "--paths", p]).mean("makespan_us"), c, p) for c, p in configurations
            )
            run = bench.sim(flags)
            check = f"{name}{'' if trimming else ', no trimming'}: time / best"
            note = f"{controller} {paths}; {run.mean('ratio_to_ideal'):.3f} of ideal"
            bench.row(check, run.mean("makespan_us") / best, most=1.03, note=note)


PARTS: dict[str, Callable[[Bench], None]] = {
    part.__name__: part for part in (fidelity, default, sharing, stress, speed, others)
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tool", help="the path of spindrift")
    parser.add_argument("--only", action="append", choices=PARTS, help="run this part alone")
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(options.tool, options.seeds, Path(folder))
        for name in options.only or PARTS:
            print(f"\n{name}")
            PARTS[name](bench)
    return 1 if bench.missed else 0


if __name__ == "__main__":
    sys.exit(main())
