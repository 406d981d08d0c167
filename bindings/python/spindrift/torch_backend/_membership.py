"""The process's one endpoint, and how the ranks of a group find each other through PyTorch's store."""

import json
import os
from datetime import timedelta
from pathlib import Path

import torch.distributed as dist

from .. import Endpoint, Node

_DEFAULTS = {"port": "udp", "interface": "auto", "telemetry": "off"}


class _Process:
    """The endpoint is open while any group is."""

    def __init__(self) -> None:
        self.endpoint: Endpoint | None = None
        self.groups = 0
        self.unused_id = 0


_process = _Process()
os.register_at_fork(after_in_child=lambda: globals().update(_process=_Process()))


def _network() -> str:
    """Equal for processes that share a loopback interface."""
    return f"{Path('/proc/sys/kernel/random/boot_id').read_text().strip()} {os.readlink('/proc/self/ns/net')}"


def _exchange(store: dist.Store, rank: int, size: int, timeout: timedelta, own: str) -> list[bytes]:
    # A store can outlive a group, as torchrun's does, and the next group of that name must not read this one's keys.
    turn = store.add(f"turns/{rank}", 1)
    keys = [f"{turn}/{each}" for each in range(size)]
    store.set(keys[rank], own)
    store.wait(keys, timeout)
    return list(store.multi_get(keys))


class Membership:
    def __init__(self, store: dist.Store, rank: int, size: int, timeout: timedelta) -> None:
        process = self._process = _process
        self.endpoint = process.endpoint or Node(defaults=_DEFAULTS).open_endpoint()
        own = json.dumps([self.endpoint.address, _network(), process.unused_id])
        addresses, networks, unused_ids = zip(*map(json.loads, _exchange(store, rank, size, timeout, own)))
        for each, address in enumerate(addresses):
            if address.startswith("127.") and len(set(networks)) > 1:
                raise dist.DistBackendError(
                    f"spindrift: rank {each} is at {address}, which other hosts cannot reach: "
                    "set SPINDRIFT_INTERFACE to the interface that leads to them"
                )
        # Ranks have been in different groups, and an endpoint can use each id once.
        self.id: int = max(unused_ids)
        process.unused_id = self.id + 1
        self.group = self.endpoint.open_group(addresses, rank, id=self.id)
        self.peers = [self.endpoint.add_peer(address) for address in addresses]
        process.endpoint = self.endpoint
        process.groups += 1
        self._is_open = True

    def close(self) -> None:
        if not self._is_open:
            return
        self._is_open = False
        self.group.close()
        self._process.groups -= 1
        if self._process.groups == 0:
            self._process.endpoint = None
            self.endpoint.close()
