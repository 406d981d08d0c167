"""Starts ranks on the two hosts that mpi_hosts.sh has made."""

import itertools
import os
import shlex
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

HERE = Path(__file__).resolve().parent
HOSTS = ("one", "two")
PATIENCE_SECONDS = 280

_ports = itertools.count(29500)

Launch = tuple[str, Sequence[object]]


@contextmanager
def running(launches: Sequence[Launch]) -> Iterator[list["subprocess.Popen[str]"]]:
    """Runs each command on its host."""
    processes = [
        subprocess.Popen(
            [os.environ["REMOTE_SHELL"], host, shlex.join(["exec", *map(str, command)])],
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        for host, command in launches
    ]
    try:
        yield processes
    finally:
        for process in processes:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGTERM)
                process.wait()


def outputs(launches: Sequence[Launch]) -> list[str]:
    with running(launches) as processes:
        texts = [process.communicate(timeout=PATIENCE_SECONDS)[0] for process in processes]
        if any(process.returncode for process in processes):
            raise RuntimeError(f"the exit statuses are {[process.returncode for process in processes]}: {texts}")
    return texts


def _python(variables: Mapping[str, object]) -> list[object]:
    variables = {"OMP_NUM_THREADS": 1, "PYTHONFAULTHANDLER": 1, **variables}
    return ["env", *(f"{name}={value}" for name, value in variables.items()), sys.executable]


def torchrun(hosts: int, each: int, script: Sequence[object], **variables: object) -> list[Launch]:
    flags = ["--nnodes", hosts, "--nproc-per-node", each, "--master-addr", HOSTS[0], "--master-port", next(_ports)]
    command = [*_python(variables), "-m", "torch.distributed.run", *flags]
    return [(HOSTS[node], [*command, "--node-rank", node, *script]) for node in range(hosts)]


def bare_ranks(hosts: int, each: int, script: Sequence[object], **variables: object) -> list[Launch]:
    """Without torchrun, which ends the other ranks when one dies."""
    variables |= {"MASTER_ADDR": HOSTS[0], "MASTER_PORT": next(_ports), "WORLD_SIZE": hosts * each}
    return [(HOSTS[rank // each], [*_python({**variables, "RANK": rank}), *script]) for rank in range(hosts * each)]
