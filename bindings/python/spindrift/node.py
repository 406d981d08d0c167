"""Nodes: the ports, and the threads that poll them."""

import atexit
import os
import weakref
from collections.abc import Mapping
from typing import NamedTuple

from . import _native
from ._closing import Closing
from .endpoint import Endpoint

Setting = str | int | float | os.PathLike[str]

_open: "weakref.WeakSet[_native.Node | _native.Endpoint]" = weakref.WeakSet()


@atexit.register
def _close_all() -> None:
    """Peers hear of the exit, and no thread of ours touches memory that the interpreter then frees."""
    for each in list(_open):
        each.close()


def _texts(settings: Mapping[str, Setting]) -> dict[str, str]:
    def text(value: Setting) -> str:
        if isinstance(value, bool):
            return "on" if value else "off"
        return str(value) if isinstance(value, (int, float)) else os.fspath(value)

    for name, value in settings.items():
        if not isinstance(value, (str, int, float, os.PathLike)):
            raise TypeError(f"the setting {name} must be a string, a number or a path, not {type(value).__name__}")
    return {name: text(value) for name, value in settings.items()}


class NodeInfo(NamedTuple):
    description: str
    ends: int
    endpoints: int
    payload_mtu: int
    link_gbps: float
    base_rtt_ns: int


class Node(Closing):
    """Opens a port. With no settings, both ends of a link are in this process; `port="udp"` reaches other processes.

    The settings beat SPINDRIFT_ variables, which beat the file, which beats `defaults`.
    """

    def __init__(self, *, defaults: Mapping[str, Setting] | None = None, **settings: Setting) -> None:
        self._native = _native.open_node(_texts(settings), _texts(defaults or {}))
        _open.add(self._native)

    def open_endpoint(self) -> Endpoint:
        """The endpoint keeps the node open."""
        endpoint = self._native.open_endpoint()
        _open.add(endpoint)
        return Endpoint(endpoint)

    def info(self) -> NodeInfo:
        return NodeInfo(*self._native.info())

    def load_keys(self, path: str | os.PathLike[str] = "") -> None:
        """Replaces the keys under traffic. Without a path, it reads `key_file` again."""
        self._native.load_keys(os.fspath(path))

    def close(self) -> None:
        """Also closes its endpoints."""
        self._native.close()
