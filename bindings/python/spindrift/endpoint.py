"""Endpoints: an address, its peers and its messages."""

from collections.abc import Iterable

from . import _codes, _native
from ._closing import Closing
from ._native import Operation
from .errors import _choose, _refusal
from .group import Group
from .region import Memory, Region, Remote, Rights
from .statistics import Anomaly, Flow, Path

Piece = tuple[Memory, Remote, int]
"""Local memory, a peer's region, and the offset in that."""

_IS_PATH_POLICY = {"cc": False, "paths": True}


class Endpoint(Closing):
    """Made by Node.open_endpoint. Any thread may use it. It closes once nothing that it has made is left.

    A call that gives an Operation borrows its memory until that has ended. `timeout` is the operation's deadline in
    seconds. If too many operations are under way, the call waits for room.
    """

    def __init__(self, native: _native.Endpoint) -> None:
        self._native = native
        self._post = native.poster()
        self.address = native.address()

    def close(self) -> None:
        """Revokes its regions, closes its groups, and ends its operations with CLOSED."""
        self._native.close()

    def add_peer(self, address: str) -> int:
        """Gives the number by which this endpoint knows that one. It sends nothing."""
        return self._native.add_peer(address)

    def remove_peer(self, peer: int) -> None:
        """Ends its operations with PEER_GONE."""
        self._native.remove_peer(peer)

    def peer_address(self, peer: int) -> str:
        return self._native.peer_address(peer)

    def watch_peer(self, peer: int) -> Operation:
        """Fails, with the cause, within twice `peer_timeout` after the peer dies or restarts."""
        return self._post(_codes.WATCH_PEER, 0, peer, b"", 0, 0, 0, None, 0)

    def fence(self, peer: int) -> Operation:
        """Later operations to the peer start once all earlier ones have ended, or fail with them."""
        return self._post(_codes.FENCE, 0, peer, b"", 0, 0, 0, None, 0)

    def expose(self, memory: Memory, rights: Rights = Rights.READ | Rights.WRITE) -> Region:
        return Region(self._native, memory, Rights(rights))

    def import_region(self, handle: bytes) -> Remote:
        """Also adds the region's owner as a peer."""
        return Remote(self._native, handle)

    def notification(self) -> Operation:
        """Ends with the next notification of a peer's write or read. If it is dropped before that, it takes none."""
        return self._native.notification()

    def write_pieces(
        self,
        pieces: Iterable[Piece],
        *,
        notify: int | None = None,
        timeout: float | None = None,
        traffic_class: int = 0,
    ) -> Operation:
        """One operation over any regions of one peer. It notifies only if all succeed, and names the first region."""
        verb = _codes.WRITE if notify is None else _codes.WRITE_NOTIFY
        return self._post_pieces(verb, 0, pieces, notify, timeout, traffic_class)

    def read_pieces(
        self,
        pieces: Iterable[Piece],
        *,
        notify: int | None = None,
        timeout: float | None = None,
        traffic_class: int = 0,
    ) -> Operation:
        """As write_pieces, the other way."""
        flags = 0 if notify is None else _codes.NOTIFY
        return self._post_pieces(_codes.READ, flags, pieces, notify, timeout, traffic_class)

    def _post_pieces(
        self,
        verb: int,
        flags: int,
        pieces: Iterable[Piece],
        value: int | None,
        timeout: float | None,
        traffic_class: int,
    ) -> Operation:
        pieces = list(pieces)
        if not pieces:
            raise _refusal("there are no pieces")
        first = pieces[0][1]
        for _, remote, _ in pieces:
            if not isinstance(remote, Remote):
                raise TypeError(f"a piece is (memory, Remote, offset), and this one has a {type(remote).__name__}")
            if remote._endpoint is not self._native or remote.peer != first.peer:
                raise _refusal("the pieces must lie in regions of one peer, which this endpoint has imported")
        keyed = [(memory, remote.key, offset) for memory, remote, offset in pieces]
        flags |= _codes.PIECES
        return self._post(verb, flags, first.peer, keyed, first.key, 0, value or 0, timeout, traffic_class)

    def send(
        self,
        peer: int,
        data: Memory,
        *,
        tag: int | None = None,
        value: int | None = None,
        queue: int = 0,
        peer_queue: int = 0,
        matched: bool = False,
        unordered: bool = False,
        timeout: float | None = None,
        traffic_class: int = 0,
    ) -> Operation:
        """Sends a message, which keeps its order and waits at the peer for a receive.

        With `matched`, even a small one ends only once it is in a receive's buffer. With `unordered`, it is sprayed
        and may overtake others.
        """
        flags = (
            (0 if tag is None else _codes.TAGGED)
            | (0 if value is None else _codes.HAS_VALUE)
            | (_codes.MATCHED if matched else 0)
            | (_codes.UNORDERED if unordered else 0)
        )
        verb = _codes.MESSAGE_SEND
        return self._post(
            verb, flags, peer, data, tag or 0, 0, value or 0, timeout, traffic_class, 0, queue, peer_queue
        )

    def send_datagram(
        self,
        peer: int,
        data: Memory,
        *,
        value: int | None = None,
        queue: int = 0,
        peer_queue: int = 0,
        traffic_class: int = 0,
    ) -> Operation:
        """Sends one packet, once. It may be lost, and is dropped unless a receive without a tag is waiting."""
        verb, flags = _codes.DATAGRAM_SEND, 0 if value is None else _codes.HAS_VALUE
        return self._post(verb, flags, peer, data, 0, 0, value or 0, None, traffic_class, 0, queue, peer_queue)

    def receive(
        self,
        into: Memory,
        *,
        peer: int | None = None,
        tag: int | None = None,
        ignore: int = 0,
        queue: int = 0,
        peer_queue: int = 0,
        watch: bool = False,
        timeout: float | None = None,
    ) -> Operation:
        """Takes the oldest message on `queue` whose tag equals `tag` outside the bits of `ignore`.

        Without `tag` it takes only untagged messages. With `peer` it takes only those from `peer_queue` there, and
        with `watch` too it fails if that peer dies.
        """
        if watch and peer is None:
            raise _refusal("watch needs a peer")
        return self._receive(_codes.WATCH if watch else 0, into, peer, tag, ignore, queue, peer_queue, timeout)

    def probe(
        self,
        *,
        peer: int | None = None,
        tag: int | None = None,
        ignore: int = 0,
        queue: int = 0,
        peer_queue: int = 0,
        discard: bool = False,
    ) -> Operation:
        """Describes the waiting message that such a receive would take, or fails with NOT_FOUND."""
        flags = _codes.PEEK | (_codes.DISCARD if discard else 0)
        return self._receive(flags, bytearray(), peer, tag, ignore, queue, peer_queue, None)

    def _receive(
        self,
        flags: int,
        into: Memory,
        peer: int | None,
        tag: int | None,
        ignore: int,
        queue: int,
        peer_queue: int,
        timeout: float | None,
    ) -> Operation:
        flags |= (0 if tag is None else _codes.TAGGED) | (0 if peer is None else _codes.FROM_PEER)
        return self._post(
            _codes.MESSAGE_RECEIVE, flags, peer or 0, into, tag or 0, 0, 0, timeout, 0, ignore, queue, peer_queue
        )

    def send_plain(self, peer: int, data: Memory, *, timeout: float | None = None, traffic_class: int = 0) -> Operation:
        """Sends to the peer's oldest receive_plain, and tries again until there is one."""
        return self._post(_codes.SEND, 0, peer, data, 0, 0, 0, timeout, traffic_class)

    def receive_plain(self, into: Memory, *, timeout: float | None = None) -> Operation:
        return self._post(_codes.RECEIVE, 0, 0, into, 0, 0, 0, timeout, 0)

    def open_group(
        self,
        addresses: Iterable[str],
        rank: int,
        *,
        id: int = 0,
        traffic_class: int = 0,
        reducer: str | None = None,
        reducer_timeout: float | None = None,
    ) -> Group:
        """Returns at once. Every rank gives the same, but for `rank`. An endpoint can use each `id` once."""
        if isinstance(addresses, str):
            raise TypeError("addresses must be a list of strings, not one string")
        members = tuple(addresses)
        self._native.open_group(members, rank, id, traffic_class, reducer, reducer_timeout)
        return Group(self._native, id, rank, len(members))

    def counters(self, *, port: bool = False) -> dict[str, int]:
        """All read at one moment. With `port`, the sums over the endpoints of this one's port."""
        return self._native.counters(bool(port))

    def latency_ns(self, share: float) -> int:
        """The time from post to completion that this share of the successful operations did not exceed."""
        if not 0 <= share <= 1:
            raise _refusal(f"share must be from 0 to 1, not {share}")
        return self._native.latency_ns(share)

    def flows(self) -> list[Flow]:
        """The slowest first."""
        return [Flow(**row) for row in self._native.flows()]

    def paths(self) -> list[Path]:
        """The worst first."""
        return [Path(**row) for row in self._native.paths()]

    def anomalies(self) -> list[Anomaly]:
        """The latest first."""
        return [Anomaly(**row) for row in self._native.anomalies()]

    def swap_program(self, kind: str, choice: str, peers: str = "") -> None:
        """Changes the setting "cc" or "paths" under traffic, for the peers in a prefix or for all."""
        self._native.swap_program(_choose(_IS_PATH_POLICY, kind, "kind"), choice, peers)

    def roll_back_program(self, kind: str) -> None:
        """Undoes the latest swap of "cc" or "paths"."""
        self._native.roll_back_program(_choose(_IS_PATH_POLICY, kind, "kind"))
