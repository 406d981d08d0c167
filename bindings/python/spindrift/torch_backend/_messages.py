"""Sends and receives between the ranks of a group."""

import itertools
import weakref
from datetime import timedelta

import torch.distributed as dist
from torch import Tensor

from .. import Operation
from ._membership import Membership
from ._tensors import cargo, compact, landing
from ._work import Finish, Work


class Message(Work):
    """It may be posted long before it is wanted, so the group's timeout counts from the wait."""

    def __init__(self, operation: Operation, tensor: Tensor, finish: Finish | None, messages: "Messages") -> None:
        super().__init__([operation], [tensor], finish)
        self._messages = messages

    def wait(self, timeout: timedelta | None = None) -> bool:
        if not timeout and not self._ends_within(self._messages.timeout):
            self.cancel(f"a send or receive timed out after {self._messages.timeout:g} s")
        return super().wait(timeout)

    def source_rank(self) -> int:
        self.wait()
        return self._messages.rank_of(self._operations[0].wait().peer)

    _source_rank = source_rank

    def fail_after(self, watches: list[Operation]) -> None:
        """Fails once all of these have, since nobody is then left to send."""
        ended = itertools.count(1)

        def note(watch: Operation) -> None:
            if next(ended) == len(watches) and not self._operations[0].done():
                self.cancel(f"every other rank has gone: {watch.exception()}")

        def stop_watching() -> None:
            for watch in watches:
                watch.cancel()

        for watch in watches:
            watch.add_done_callback(note)
        self.when_completed(stop_watching)


class Messages:
    def __init__(self, membership: Membership, timeout: float) -> None:
        self.timeout = timeout
        self._membership = membership
        self._endpoint = membership.endpoint
        self._posted: weakref.WeakSet[Message] = weakref.WeakSet()

    def send(self, tensor: Tensor, rank: int, tag: int) -> Message:
        operation = self._endpoint.send(self._peer(rank), cargo(compact(tensor)), tag=self._tag(tag))
        return self._note(Message(operation, tensor, None, self))

    def receive(self, tensor: Tensor, rank: int | None, tag: int) -> Message:
        memory, copy_back = landing(tensor)
        peer = None if rank is None else self._peer(rank)
        operation = self._endpoint.receive(cargo(memory), peer=peer, tag=self._tag(tag), watch=rank is not None)

        def finish() -> None:
            length, room = operation.wait().length, memory.nbytes
            if length != room:
                raise dist.DistBackendError(f"spindrift: the message has {length} bytes, and the tensor {room}")
            if copy_back:
                copy_back()

        message = self._note(Message(operation, tensor, finish, self))
        if rank is None:
            own = self._peer(self._membership.group.rank)
            message.fail_after([self._endpoint.watch_peer(each) for each in self._membership.peers if each != own])
        elif copy_back:
            message.when_completed(lambda: None)
        return message

    def rank_of(self, peer: int) -> int:
        return self._membership.peers.index(peer)

    def cancel(self) -> None:
        for message in list(self._posted):
            message.cancel("the process group was destroyed")

    def _note(self, message: Message) -> Message:
        self._posted.add(message)
        return message

    def _peer(self, rank: int) -> int:
        if not 0 <= rank < len(self._membership.peers):
            raise ValueError(f"there is no rank {rank} in a group of {len(self._membership.peers)}")
        return self._membership.peers[rank]

    def _tag(self, tag: int) -> int:
        """Groups share the endpoint."""
        return self._membership.id << 32 | tag & 0xFFFF_FFFF
