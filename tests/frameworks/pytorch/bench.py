"""Times all-reduce over Spindrift and over Gloo, in alternating rounds of the same two processes, with a core each."""

import argparse
import json
import os
import statistics
import time

from hosts import bare_ranks, outputs

BACKENDS = ("spindrift", "gloo")
# Bytes, and how many times as fast as Gloo it should be on one host and on two.
TARGETS = {"4 B": (4, 5, 3), "16 MiB": (16 << 20, 2, 1)}


def measure(rounds: int, seconds: float) -> None:
    """One rank. Gives the mean seconds of a call in each round."""
    # Before any thread starts, so that both back ends' threads inherit it.
    os.sched_setaffinity(0, {sorted(os.sched_getaffinity(0))[int(os.environ["RANK"])]})
    import torch
    import torch.distributed as dist

    dist.init_process_group("gloo")
    groups = {backend: dist.new_group(backend=backend) for backend in BACKENDS}

    def mean_time(tensor: torch.Tensor, backend: str, calls: int) -> float:
        group = groups[backend]
        tensor.fill_(dist.get_rank() + 1)
        dist.all_reduce(tensor, group=group)
        assert bool((tensor == 3).all())
        tensor.zero_()
        dist.barrier(group)
        start = time.perf_counter()
        for _ in range(calls):
            dist.all_reduce(tensor, group=group)
        slowest = torch.tensor((time.perf_counter() - start) / calls, dtype=torch.float64)
        dist.all_reduce(slowest, dist.ReduceOp.MAX, group=group)
        return float(slowest)

    times: dict[str, dict[str, list[float]]] = {}
    for work, (size, *_) in TARGETS.items():
        tensor = torch.empty(size // 4)
        times[work] = {backend: [mean_time(tensor, backend, 5)] for backend in BACKENDS}
        for _ in range(rounds):
            for backend, so_far in times[work].items():
                # One stall must not make all later rounds short, nor one quick round make the next endless.
                so_far.append(mean_time(tensor, backend, max(3, int(seconds / statistics.median(so_far)))))
    print(json.dumps({work: {backend: each[1:] for backend, each in both.items()} for work, both in times.items()}))
    dist.destroy_process_group()


def report(rounds: int, seconds: float) -> None:
    print("| All-reduce | Hosts | Spindrift, µs | Gloo, µs | Times as fast | Range | Of the best rounds | Target |")
    print("|---|---|---|---|---|---|---|---|")
    for hosts in (1, 2):
        script = [__file__, "--as-rank", "--rounds", rounds, "--seconds", seconds]
        for work, times in json.loads(outputs(bare_ranks(hosts, 2 // hosts, script))[0]).items():
            ours, theirs = (times[backend] for backend in BACKENDS)
            ratios = [gloo / spindrift for spindrift, gloo in zip(ours, theirs)]
            print(
                f"| {work} | {hosts} | {statistics.median(ours) * 1e6:.1f} | {statistics.median(theirs) * 1e6:.1f} "
                f"| {statistics.median(ratios):.2f} | {min(ratios):.2f} to {max(ratios):.2f} "
                f"| {min(theirs) / min(ours):.2f} | {TARGETS[work][hosts]} |",
                flush=True,
            )


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--rounds", type=int, default=15, help="of each back end; times and the first ratio are medians")
parser.add_argument("--seconds", type=float, default=0.25, help="of one round")
parser.add_argument("--as-rank", action="store_true", help=argparse.SUPPRESS)
arguments = parser.parse_args()
if not arguments.as_rank and len(os.sched_getaffinity(0)) < 2:
    parser.error("it needs two cores")
(measure if arguments.as_rank else report)(arguments.rounds, arguments.seconds)
