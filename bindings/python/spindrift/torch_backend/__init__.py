"""The back end of torch.distributed. PyTorch finds `register` by its entry point; docs/pytorch.md is the guide."""

from typing import Any

import torch.distributed as dist

from ._backend import NAME, Backend
from ._process_group import ProcessGroup

__all__ = ["register"]


def register() -> None:
    """Makes init_process_group("spindrift") work, also where the package is on the path without its metadata."""
    if not hasattr(dist.ProcessGroup, "all_gather_single"):
        raise RuntimeError("the back end 'spindrift' needs PyTorch 2.14 or later")
    dist.Backend.register_backend(NAME, _create, extended_api=True, devices=["cpu"])


def _create(options: Any, _: object) -> Backend | ProcessGroup:
    backend = Backend(options.store, options.group_rank, options.group_size, options.timeout)
    # A group of our own takes the place of PyTorch's, which in "cpu:spindrift,cuda:nccl" has to hold the other too.
    if options.process_group.name() != "custom":
        return backend
    return ProcessGroup(options.process_group.get_group_store(), backend)
