"""A process group that gives Python callers the back end's own Work.

PyTorch wraps what a back end in Python returns, and the wrapper passes on only `wait` and `get_future`. Its
`is_completed` is never true, and it cannot name the sender for a receive from any rank.
"""

from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist

from ._backend import NAME, Backend
from ._work import latest

_CALLS = """
    allreduce allreduce_coalesced reduce broadcast barrier gather scatter alltoall all_to_all_single
    allgather allgather_coalesced all_gather_single all_gather_single_coalesced
    reduce_scatter reduce_scatter_single reduce_scatter_single_coalesced send recv recv_anysource
""".split()


class ProcessGroup(dist.ProcessGroup):
    def __init__(self, store: dist.Store, backend: Backend) -> None:
        super().__init__(store, backend.rank(), backend.size())
        self._backend = backend
        self._set_default_backend(self.BackendType.CUSTOM)
        self._register_backend(torch.device("cpu"), self.BackendType.CUSTOM, backend)

    def getBackendName(self) -> str:
        return NAME

    def gather_single(self, output: torch.Tensor, input: torch.Tensor, opts: Any) -> Any:
        """PyTorch has no way to pass this one to a back end in Python."""
        return self._backend.gather_single(output, input, opts)


def _unwrapping(name: str) -> Callable[..., Any]:
    """The call still passes PyTorch's dispatcher, which hooks, profilers and tensor subclasses rely on."""
    inherited = getattr(dist.ProcessGroup, name)

    def call(self: ProcessGroup, *args: Any, **kwargs: Any) -> Any:
        latest.work = None
        wrapper = inherited(self, *args, **kwargs)
        return wrapper and ((latest.work and latest.work()) or wrapper)

    # By this name pybind11 knows that an override is calling its base, and does not call the override again.
    call.__code__ = call.__code__.replace(co_name=name)
    return call


for _name in _CALLS:
    setattr(ProcessGroup, _name, _unwrapping(_name))
