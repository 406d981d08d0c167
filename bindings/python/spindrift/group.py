"""Collectives among a group of endpoints."""

from . import _codes, _native
from ._closing import Closing
from ._native import Operation
from .errors import _choose
from .region import Memory

_REDUCTIONS = {"sum": 0, "min": 1, "max": 2}
_ALGORITHMS = {"any": 0, "direct": 1, "ring": 2, "in_network": 3}


class Group(Closing):
    """Made by Endpoint.open_group. It stays open until this or its endpoint is closed.

    All ranks post the same collectives in the same order. One that fails, or is cancelled, fails the group. The type of
    the elements is that of the memory, whose shape does not matter.
    """

    def __init__(self, endpoint: _native.Endpoint, id: int, rank: int, size: int) -> None:
        self._endpoint = endpoint
        self._member = (id, rank, size)

    @property
    def rank(self) -> int:
        return self._member[1]

    @property
    def size(self) -> int:
        return self._member[2]

    def close(self) -> None:
        """Cancels the collectives under way."""
        self._endpoint.close_group(self._member[0])

    def describe(self) -> str:
        """Whether the network reduces and why not, or why the group has failed."""
        return self._endpoint.describe_group(self._member[0])

    def all_reduce(
        self, data: Memory, out: Memory = None, *, op: str = "sum", algorithm: str = "any", timeout: float | None = None
    ) -> Operation:
        """Without `out`, the result replaces `data`."""
        return self._post(_codes.ALL_REDUCE, data, out, timeout, op, algorithm)

    def reduce_scatter(self, data: Memory, out: Memory, *, op: str = "sum", timeout: float | None = None) -> Operation:
        """`data` has one block for each rank, and `out` gets the reduction of this rank's."""
        return self._post(_codes.REDUCE_SCATTER, data, out, timeout, op)

    def all_gather(
        self, data: Memory, out: Memory, *, algorithm: str = "any", timeout: float | None = None
    ) -> Operation:
        """`out` gets each rank's `data`, in the order of ranks."""
        return self._post(_codes.ALL_GATHER, data, out, timeout, algorithm=algorithm)

    def broadcast(
        self, data: Memory, root: int = 0, *, algorithm: str = "any", timeout: float | None = None
    ) -> Operation:
        """The root's `data` replaces that of the others."""
        return self._post(_codes.BROADCAST, data, None, timeout, algorithm=algorithm, root=root)

    def all_to_all(self, data: Memory, out: Memory, *, timeout: float | None = None) -> Operation:
        """Block i of `data` goes to rank i, and block i of `out` comes from it."""
        return self._post(_codes.ALL_TO_ALL, data, out, timeout)

    def barrier(self, *, timeout: float | None = None) -> Operation:
        return self._post(_codes.BARRIER, None, None, timeout)

    def _post(
        self,
        kind: int,
        data: Memory,
        out: Memory,
        timeout: float | None,
        op: str = "sum",
        algorithm: str = "any",
        root: int = 0,
    ) -> Operation:
        reduction = _choose(_REDUCTIONS, op, "op")
        method = _choose(_ALGORITHMS, algorithm, "algorithm")
        return self._endpoint.post_collective(*self._member, kind, reduction, method, data, out, root, timeout)
