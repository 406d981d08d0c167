"""Statuses, and the exceptions that carry them."""

from collections.abc import Mapping
from enum import IntEnum
from typing import TypeVar

_Value = TypeVar("_Value")


class Status(IntEnum):
    """As spindrift_status in verbs.h, which says what each means for the target's memory."""

    OK = 0
    TRY_AGAIN = 1
    INVALID_ARGUMENT = 2
    LIMIT_REACHED = 3
    NOT_FOUND = 4
    SYSTEM_ERROR = 5
    BAD_KEY = 16
    BAD_RANGE = 17
    NO_RIGHT = 18
    MISALIGNED = 19
    BAD_JOB = 20
    NO_ENDPOINT = 21
    NO_RECEIVE = 22
    TOO_LONG = 23
    UNSUPPORTED = 24
    REMOTE_ERROR = 25
    RANKS_DISAGREE = 26
    CANCELLED = 32
    TIMED_OUT = 33
    DEPENDENCY_FAILED = 34
    CANCELLED_UNCONFIRMED = 48
    TIMED_OUT_UNCONFIRMED = 49
    PEER_TIMEOUT = 50
    PEER_RESET = 51
    MTU_MISMATCH = 52
    CLOSED = 53
    KEY_MISMATCH = 54
    DOMAIN_STOPPED = 55
    PROFILE_MISMATCH = 56
    PEER_BUSY = 57
    CRC_MISMATCH = 58
    PEER_GONE = 59


class Error(Exception):
    """A call or an operation has failed."""

    def __init__(self, status: Status, message: str) -> None:
        super().__init__(status, message)
        self.status = status

    def __str__(self) -> str:
        return f"{self.status.name}: {self.args[1]}"


class InvalidArgument(Error, ValueError):
    """The call was refused, and nothing was posted."""


def _error_of(status: int, message: bytes) -> Error:
    kind = InvalidArgument if status == Status.INVALID_ARGUMENT else Error
    return kind(Status(status), message.decode(errors="replace"))


def _refusal(message: str) -> InvalidArgument:
    return InvalidArgument(Status.INVALID_ARGUMENT, message)


def _choose(choices: Mapping[str, _Value], given: str, name: str) -> _Value:
    try:
        return choices[given]
    except KeyError:
        raise _refusal(f"{name} must be one of {', '.join(choices)}, not {given!r}") from None
