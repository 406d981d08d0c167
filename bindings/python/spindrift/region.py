"""Memory that peers may reach: our own regions, and those of peers."""

from enum import IntFlag
from typing import Any

from . import _atomics, _native
from ._closing import Closing
from ._codes import ATOMIC, FETCH_ATOMIC, IDEMPOTENT, NOTIFY, ORDERED, PIECES, READ, VECTOR, WRITE, WRITE_NOTIFY
from ._native import Operation
from .errors import _choose

Memory = Any
"""A contiguous buffer, DLPack tensor or DLPack capsule. Before Python 3.12, no type describes a buffer."""


class Rights(IntFlag):
    """What peers may do to a region. Atomics other than loads need READ and WRITE. Notifying reads need NOTIFY."""

    READ = 1
    WRITE = 2
    NOTIFY = 4
    IDEMPOTENT = 8  # the owner accepts that a write may land twice, or late


class Region(Closing):
    """Memory that stays exposed, and alive, until this or its endpoint is closed. Dropping this object does neither.

    `handle` is 40 bytes that give access to whoever holds them. Notifications name the region by `key`.
    """

    def __init__(self, endpoint: _native.Endpoint, memory: Memory, rights: Rights) -> None:
        self._endpoint = endpoint
        self.key, self.handle = endpoint.expose(memory, rights)

    def close(self) -> None:
        """Revokes it. Once this returns, no peer touches the memory again."""
        self._endpoint.revoke(self.key)


class Remote:
    """A peer's region, as one endpoint knows it. Offsets and `length` count bytes."""

    def __init__(self, endpoint: _native.Endpoint, handle: bytes) -> None:
        self._endpoint = endpoint
        self._post = endpoint.poster()
        self.peer, self.key, self.length, rights = endpoint.import_region(handle)
        self.rights = Rights(rights)

    def write(
        self,
        data: Memory,
        offset: int = 0,
        *,
        notify: int | None = None,
        ordered: bool = False,
        idempotent: bool = False,
        timeout: float | None = None,
        traffic_class: int = 0,
    ) -> Operation:
        """With `notify`, the owner gets a notification of that value once every byte is in place."""
        flags = (ORDERED if ordered else 0) | (IDEMPOTENT if idempotent else 0)
        if notify is None:
            return self._post(WRITE, flags, self.peer, data, self.key, offset, 0, timeout, traffic_class)
        return self._post(WRITE_NOTIFY, flags, self.peer, data, self.key, offset, notify, timeout, traffic_class)

    def read(
        self,
        into: Memory,
        offset: int = 0,
        *,
        notify: int | None = None,
        ordered: bool = False,
        idempotent: bool = False,
        timeout: float | None = None,
        traffic_class: int = 0,
    ) -> Operation:
        """Fills `into`. With `notify`, the owner gets a notification of that value once every byte has come."""
        flags = (ORDERED if ordered else 0) | (IDEMPOTENT if idempotent else 0)
        if notify is None:
            return self._post(READ, flags, self.peer, into, self.key, offset, 0, timeout, traffic_class)
        pieces = [(into, self.key, offset)]
        flags |= PIECES | NOTIFY
        return self._post(READ, flags, self.peer, pieces, self.key, 0, notify, timeout, traffic_class)

    def atomic(
        self,
        op: str,
        operand: float,
        offset: int = 0,
        *,
        dtype: str = "uint64",
        compare: float = 0,
        fetch: bool = True,
        ordered: bool = False,
        timeout: float | None = None,
        traffic_class: int = 0,
    ) -> Operation:
        """Updates one number. With `fetch`, the completion's `value` is what it was before."""
        kind = _choose(_atomics.TYPES, dtype, "dtype")
        return self._post(
            FETCH_ATOMIC if fetch else ATOMIC,
            ORDERED if ordered else 0,
            self.peer,
            b"",
            self.key,
            offset,
            kind.bits_of(operand, "operand"),
            timeout,
            traffic_class,
            kind.bits_of(compare, "compare"),
            0,
            0,
            _choose(_atomics.OPERATIONS, op, "op"),
            kind.code,
            *([kind.number_of] if fetch else []),
        )

    def atomic_vector(
        self,
        op: str,
        operands: Memory,
        offset: int = 0,
        *,
        fetch: bool = False,
        ordered: bool = False,
        timeout: float | None = None,
        traffic_class: int = 0,
    ) -> Operation:
        """Updates consecutive numbers of the operands' type, each atomically. With `fetch`, the old ones replace them.

        For an operation that compares, the second half of `operands` holds the compare values.
        """
        verb = FETCH_ATOMIC if fetch else ATOMIC
        flags = VECTOR | (ORDERED if ordered else 0)
        code = _choose(_atomics.OPERATIONS, op, "op")
        return self._post(verb, flags, self.peer, operands, self.key, offset, 0, timeout, traffic_class, 0, 0, 0, code)
