"""Collectives among a group of endpoints."""

from collections.abc import Sequence

from . import _codes, _native
from ._closing import Closing
from ._native import Operation
from .errors import _choose, _refusal
from .region import Memory

_REDUCTIONS = {"sum": 0, "product": 9, "average": 32, "min": 1, "max": 2, "and": 3, "or": 4, "xor": 5}
_ALGORITHMS = {"any": 0, "direct": 1, "ring": 2, "in_network": 3, "hosts_first": 4}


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

    def reduce(
        self,
        data: Memory,
        out: Memory = None,
        *,
        root: int = 0,
        op: str = "sum",
        algorithm: str = "any",
        timeout: float | None = None,
    ) -> Operation:
        """Only the root gets the result: in `out`, or else in place of `data`."""
        return self._post(_codes.REDUCE, data, out, timeout, op, algorithm, root)

    def reduce_scatter(
        self, data: Memory, out: Memory, *, op: str = "sum", algorithm: str = "any", timeout: float | None = None
    ) -> Operation:
        """`data` has one block for each rank, and `out` gets the reduction of this rank's."""
        return self._post(_codes.REDUCE_SCATTER, data, out, timeout, op, algorithm)

    def gather(self, data: Memory, out: Memory = None, *, root: int = 0, timeout: float | None = None) -> Operation:
        """The root's `out` gets each rank's `data`, in the order of ranks. The others need none."""
        return self._post(_codes.GATHER, data, out, timeout, root=root)

    def scatter(self, data: Memory, out: Memory, *, root: int = 0, timeout: float | None = None) -> Operation:
        """Block i of the root's `data` goes to the `out` of rank i. The others give None for `data`."""
        return self._post(_codes.SCATTER, data, out, timeout, root=root)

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

    def all_to_all(
        self,
        data: Memory,
        out: Memory,
        *,
        send_counts: Sequence[int] | None = None,
        receive_counts: Sequence[int] | None = None,
        timeout: float | None = None,
    ) -> Operation:
        """Block i of `data` goes to rank i, and block i of `out` comes from it.

        The blocks are equal, unless every rank gives their numbers of elements.
        """
        if send_counts is None and receive_counts is None:
            return self._post(_codes.ALL_TO_ALL, data, out, timeout)
        if send_counts is None or receive_counts is None:
            raise _refusal("give both send_counts and receive_counts, or neither")
        return self._post(_codes.ALL_TO_ALL_V, data, out, timeout, counts=(send_counts, receive_counts))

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
        counts: tuple[Sequence[int], Sequence[int]] = ((), ()),
    ) -> Operation:
        reduction = _choose(_REDUCTIONS, op, "op")
        method = _choose(_ALGORITHMS, algorithm, "algorithm")
        return self._endpoint.post_collective(*self._member, kind, reduction, method, data, out, root, timeout, *counts)
