"""One rank of a job whose last rank is killed. Each prints when it died, or when and how it failed."""

import json
import os
import signal
import sys
import time

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel


def die(*_: object) -> None:
    print(json.dumps({"at": time.monotonic()}), flush=True)
    os.kill(os.getpid(), signal.SIGKILL)


def train(is_victim: bool) -> None:
    layers = torch.nn.Sequential(*(torch.nn.Linear(512, 512) for _ in range(6)))
    model = DistributedDataParallel(layers, bucket_cap_mb=1)
    for step in range(5):
        if is_victim and step == 3:
            # By then, the later layers' gradients are on their way.
            layers[1].weight.register_hook(die)
        model(torch.ones(4, 512)).sum().backward()


def exchange(is_victim: bool, call: str) -> None:
    tensor = torch.zeros(1 << 20)
    dist.barrier()
    if is_victim:
        time.sleep(0.5)
        die()
    elif call == "send":
        dist.send(tensor, 1)
    else:
        dist.recv(tensor, None if call == "any" else 1)


dist.init_process_group("spindrift")
is_last = dist.get_rank() == dist.get_world_size() - 1
try:
    train(is_last) if sys.argv[1] == "train" else exchange(is_last, sys.argv[1])
except RuntimeError as error:
    print(json.dumps({"at": time.monotonic(), "error": str(error).splitlines()[0]}))
dist.destroy_process_group()
