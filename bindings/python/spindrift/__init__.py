"""Reliable remote writes, reads, atomics, messages and collectives over Ultra Ethernet Transport."""

from ._native import Completion, Operation
from ._native import version as __version__
from .endpoint import Endpoint
from .errors import Error, InvalidArgument, Status
from .group import Group
from .node import Node, NodeInfo
from .region import Region, Remote, Rights
from .statistics import Anomaly, Flow, Path

__all__ = [
    "Anomaly",
    "Completion",
    "Endpoint",
    "Error",
    "Flow",
    "Group",
    "InvalidArgument",
    "Node",
    "NodeInfo",
    "Operation",
    "Path",
    "Region",
    "Remote",
    "Rights",
    "Status",
    "__version__",
]
