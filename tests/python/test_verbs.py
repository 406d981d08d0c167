import array
import mmap
import pickle
import random

import numpy as np
import pytest
import spindrift
from spindrift import Rights
from support import OnlyDlpack, Tensor, fails


def test_write_and_read(remote, memory):
    data = random.randbytes(50_000)
    assert remote.write(data, 100).wait().length == len(data)
    assert memory == bytes(100) + data + bytes(len(memory) - 50_100)
    back = bytearray(1000)
    remote.read(back, 200).wait()
    assert back == data[100:1100]


@pytest.mark.parametrize(
    "wrap",
    [
        lambda numbers: numbers,
        lambda numbers: numbers.reshape(2, 1, 8),
        lambda numbers: numbers.view([("One", "i4"), ("Other", "f4")]),
        lambda numbers: OnlyDlpack(numbers.reshape(4, 4)),
        lambda numbers: numbers.__dlpack__(),
        memoryview,
        Tensor,
    ],
)
def test_memory_is_used_in_place(remote, wrap):
    source, target = np.arange(16), np.zeros(16, int)
    remote.write(wrap(source)).wait()
    remote.read(wrap(target)).wait()
    assert (target == source).all()


def test_other_buffers_and_empty_ones(alice, bob):
    mapped = mmap.mmap(-1, 4096)
    remote = alice.import_region(bob.expose(mapped).handle)
    remote.write(array.array("B", b"abc")).wait()
    remote.write(Tensor(np.frombuffer(b"..de", "u1"), skip=2), 3).wait()
    assert mapped[:6] == b"abcde\0"
    assert remote.write(b"").wait().length == remote.read(OnlyDlpack(np.zeros((0, 3)))).wait().length == 0


def test_handles_and_results_pickle(alice, bob):
    region = bob.expose(b"constant", Rights.READ)
    remote = alice.import_region(pickle.loads(pickle.dumps(region.handle)))
    assert (remote.key, remote.length, remote.rights) == (region.key, 8, Rights.READ)
    assert alice.peer_address(remote.peer) == bob.address
    done = remote.read(bytearray(8)).wait()
    assert pickle.loads(pickle.dumps(done)) == done
    error = pickle.loads(pickle.dumps(remote.write(b"x").exception()))
    assert error.status is spindrift.Status.NO_RIGHT and "does not allow" in str(error)


def test_failures_carry_their_status(alice, bob, memory):
    with bob.expose(memory) as region:
        remote = alice.import_region(region.handle)
        with fails("BAD_RANGE", "outside the region"):
            remote.write(b"xx", len(memory) - 1).wait()
        with fails("MISALIGNED"):
            remote.atomic("add", 1, 3).wait()
        assert remote.write(b"x").exception() is None
    with fails("BAD_KEY"):
        remote.write(b"x").wait()


def test_notifications(alice, bob, memory):
    region = bob.expose(memory, Rights.READ | Rights.WRITE | Rights.NOTIFY)
    remote = alice.import_region(region.handle)
    early = bob.notification()
    remote.write(b"news", 8, notify=2**64 - 1).wait()
    note = early.wait()
    assert (note.value, note.key, note.offset, note.length) == (2**64 - 1, region.key, 8, 4)
    assert bob.peer_address(note.peer) == alice.address
    back = bytearray(4)
    remote.read(back, 8, notify=0).wait()
    assert (back, bob.notification().wait().value) == (b"news", 0)


def test_a_dropped_or_cancelled_wish_takes_no_notification(bob, remote):
    with pytest.raises(TimeoutError):
        bob.notification().wait(0)
    cancelled = bob.notification()
    cancelled.cancel()
    remote.write(b"", notify=7).wait()
    assert bob.notification().wait().value == 7
    assert cancelled.exception().status is spindrift.Status.CANCELLED


def test_notifications_that_nobody_takes_are_bounded(bob, remote):
    idle = bob.receive(bytearray())
    for _ in range(33):
        for write in [remote.write(b"", notify=1) for _ in range(2000)]:
            write.wait()
        for _ in range(2000 // 64 + 2):
            idle.done()
    with fails("LIMIT_REACHED", f"{33 * 2000 - 65536} notifications were dropped"):
        bob.notification()
    assert bob.notification().wait().value == 1


def test_pieces_in_several_regions(alice, bob):
    keys, values = bytearray(8), bytearray(8)
    first, second = (alice.import_region(bob.expose(each).handle) for each in (keys, values))
    assert alice.write_pieces([(b"kk", first, 1), (b"vvv", second, 5)], notify=9).wait().length == 5
    note = bob.notification().wait()
    assert (note.value, note.key, keys, values) == (9, first.key, b"\0kk\0\0\0\0\0", b"\0\0\0\0\0vvv")
    one, other = bytearray(2), bytearray(3)
    alice.read_pieces(iter([(one, first, 1), (other, second, 5)])).wait()
    assert one + other == b"kkvvv"


@pytest.mark.parametrize(
    "dtype, before, op, operand, compare, after",
    [
        ("uint64", 2**64 - 1, "add", 2, 0, 1),
        ("int64", -5, "min", -7, 0, -7),
        ("int32", -5, "max", -7, 0, -5),
        ("uint32", 12, "and", 10, 0, 8),
        ("uint32", 12, "or", 10, 0, 14),
        ("uint32", 12, "xor", 10, 0, 6),
        ("int32", -1, "swap", 4, 0, 4),
        ("int32", -1, "compare_swap", 4, -1, 4),
        ("int32", -1, "compare_swap", 4, 1, -1),
        ("float32", 1.5, "add", 0.25, 0, 1.75),
        ("float64", -1.5, "max", 0.1, 0, 0.1),
        ("int8", -3, "multiply", 5, 0, -15),
        ("uint8", 3, "subtract", 5, 0, 254),
        ("int16", -3, "swap_if_less", 9, -4, 9),
        ("uint16", 3, "logical_xor", 5, 0, 0),
        ("float16", 1.5, "add", 0.25, 0, 1.75),
    ],
)
def test_atomics(alice, bob, dtype, before, op, operand, compare, after):
    numbers = np.array([0, before, before], dtype)
    remote = alice.import_region(bob.expose(numbers).handle)
    size = numbers.itemsize
    assert remote.atomic(op, operand, size, dtype=dtype, compare=compare).wait().value == before
    assert remote.atomic(op, operand, 2 * size, dtype=dtype, compare=compare, fetch=False).wait().value is None
    assert numbers.tolist() == [0, after, after]


@pytest.mark.parametrize("dtype", "i1 u2 i4 u8 f2 f4 f8 g F D G".split())
def test_vectors_of_atomics(alice, bob, dtype):
    numbers = np.array([9, 1, 2, 3], dtype)
    remote = alice.import_region(bob.expose(numbers).handle)
    remote.atomic_vector("add", np.array([10, 20, 30], dtype), numbers.itemsize).wait()
    operands = np.array([[5, 6, 7], [11, 0, 33]], dtype)
    remote.atomic_vector("compare_swap", operands, numbers.itemsize, fetch=True).wait()
    assert (numbers.tolist(), operands[0].tolist()) == ([9, 5, 22, 7], [11, 22, 33])


def test_idempotent_and_ordered_transfers(alice, bob, memory, remote):
    with fails("NO_RIGHT"):
        remote.write(b"x", idempotent=True).wait()
    lenient = alice.import_region(bob.expose(memory, Rights.READ | Rights.WRITE | Rights.IDEMPOTENT).handle)
    back = bytearray(2)
    lenient.write(b"ab", idempotent=True).wait()
    lenient.read(back, idempotent=True).wait()
    assert back == b"ab"
    remote.write(b"cd", 8, ordered=True)
    remote.read(back, 8, ordered=True).wait()
    assert back == b"cd"


def test_datagrams_and_unordered_messages(alice, bob, to_bob):
    into = bytearray(30_000)
    received = bob.receive(into, queue=1)
    alice.send_datagram(to_bob, b"once", value=4, peer_queue=1).wait()
    assert (received.wait().value, into[:4]) == (4, b"once")
    data = random.randbytes(len(into))
    alice.send(to_bob, data, tag=1, unordered=True)
    bob.receive(into, tag=1).wait()
    assert into == data


def test_what_follows_a_failure_is_not_applied(alice, remote, memory):
    remote.write(b"x", len(memory))
    alice.fence(remote.peer)
    with fails("DEPENDENCY_FAILED"):
        remote.write(b"flag").wait()
    remote.write(b"x", len(memory), ordered=True)
    with fails("DEPENDENCY_FAILED"):
        remote.write(b"flag", ordered=True).wait()
    assert not any(memory)


def test_messages_match_by_tag_queue_and_peer(alice, bob, to_bob):
    alice.send(to_bob, b"plain").wait()
    alice.send(to_bob, b"seven", tag=0x107, value=0, queue=2, peer_queue=3).wait()
    into = bytearray(10)
    assert bob.probe(tag=0x107, queue=3).wait().length == 5
    to_alice = bob.add_peer(alice.address)
    done = bob.receive(into, peer=to_alice, tag=0x100, ignore=0xFF, queue=3, peer_queue=2, watch=True).wait()
    assert (into[: done.length], done.tag, done.value, done.peer, done.peer_queue) == (b"seven", 0x107, 0, to_alice, 2)
    done = bob.receive(into).wait()
    assert (into[: done.length], done.value) == (b"plain", None)


def test_large_matched_long_and_discarded_messages(alice, bob, to_bob):
    data, into = random.randbytes(300_000), bytearray(300_000)
    sent = alice.send(to_bob, data)
    bob.receive(into).wait()
    assert sent.wait().length == len(data) and into == data

    sent = alice.send(to_bob, b"too long", matched=True)
    with pytest.raises(TimeoutError):
        sent.wait(0.01)
    with fails("TOO_LONG", "8 bytes"):
        bob.receive(bytearray(2)).wait()
    sent.wait()

    alice.send(to_bob, b"unwanted").wait()
    bob.probe(discard=True).wait()
    with fails("NOT_FOUND"):
        bob.probe().wait()


def test_plain_messages(alice, bob, to_bob):
    into = bytearray(5)
    received = bob.receive_plain(into)
    alice.send_plain(to_bob, b"hello").wait()
    assert received.wait().length == 5 and into == b"hello"


def test_removing_a_peer_ends_its_watch(alice, to_bob):
    watch = alice.watch_peer(to_bob)
    assert not watch.done()
    alice.remove_peer(to_bob)
    with fails("PEER_GONE"):
        watch.wait()


def test_statistics(node, alice, bob, remote):
    for _ in range(200):
        remote.write(bytes(100)).wait()
    assert alice.counters()["operations_completed"] == 200
    assert alice.counters(port=True)["tx_packets"] >= 200
    assert alice.latency_ns(0.5) > 0
    assert {path.peer for path in alice.paths()} == {bob.address}
    assert all(anomaly.times > 0 for anomaly in alice.anomalies())
    assert (node.info().ends, node.info().endpoints) == (2, 4)

    def controller():
        remote.write(b"x").wait()
        (flow,) = alice.flows()
        assert flow.peer == bob.address and flow.bytes >= 200 * 100
        return flow.controller

    default = controller()
    alice.swap_program("cc", "swift")
    assert controller() == "swift"
    alice.roll_back_program("cc")
    assert controller() == default != "swift"
