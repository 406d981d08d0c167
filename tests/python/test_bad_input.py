import mmap

import numpy as np
import pytest
import spindrift
from support import OnlyDlpack, Tensor, fails, refused


def frozen():
    array = np.zeros(8)
    array.flags.writeable = False
    return array


@pytest.mark.parametrize("make", [lambda: bytes(8), frozen, lambda: Tensor(np.zeros(8), code=2, flags=1)])
def test_a_read_only_destination(alice, remote, make):
    group = alice.open_group([alice.address], 0)
    for call in [
        remote.read,
        alice.receive,
        alice.receive_plain,
        alice.expose,
        lambda memory: remote.atomic_vector("add", memory, fetch=True),
        group.all_reduce,
        lambda memory: group.all_gather(np.zeros(8), memory),
        lambda memory: alice.read_pieces([(memory, remote, 0)]),
    ]:
        with refused("is read-only"):
            call(make())
    assert remote.write(make()).wait().length > 0


def test_a_device_tensor(remote):
    class OnGpu:
        def __dlpack_device__(self):
            return 2, 0

        def __dlpack__(self):
            raise AssertionError("exporting it could wait for the device")

    with refused(r"on a device \(CUDA\)"):
        remote.write(OnGpu())
    tensor = Tensor(np.zeros(8), device=10)
    with refused(r"on a device \(ROCm\)"):
        remote.read(tensor)
    assert tensor.loans == 0
    assert remote.write(Tensor(np.zeros(8), device=3)).wait().length == 64  # pinned host memory


@pytest.mark.parametrize(
    "make, cause",
    [
        (lambda: np.zeros(8)[::2], "not contiguous"),
        (lambda: np.zeros((2, 3)).T, "not contiguous"),
        (lambda: OnlyDlpack(np.zeros((4, 4))[:, :2]), "not contiguous"),
        (lambda: np.array([None]), "Python objects"),
        (lambda: np.zeros(1, [("a", "i8"), ("b", "O")]), "Python objects"),
        (lambda: Tensor(np.zeros(1), major=2), "DLPack version 2"),
        (lambda: mmap.mmap(-1, 1 << 32, mmap.MAP_PRIVATE | 0x4000), "less than 4 GiB"),  # MAP_NORESERVE
    ],
)
def test_memory_that_cannot_be_used(remote, make, cause):
    with refused(cause):
        remote.read(make())


def test_a_capsule_serves_once(remote):
    capsule = np.zeros(1).__dlpack__()
    remote.write(capsule).wait()
    with refused("used already"):
        remote.write(capsule)


def test_wrong_types(alice, remote):
    for call, cause in [
        (lambda: remote.write("text"), "a buffer or a DLPack tensor, not str"),
        (lambda: remote.write(None), "not NoneType"),
        (lambda: remote.write(b"", 1.5), "offset must be an integer"),
        (lambda: remote.write(b"", timeout="1s"), "timeout must be seconds"),
        (lambda: alice.send(alice.address, b""), "peer must be an integer"),
        (lambda: alice.add_peer(None), "address must be a str"),
        (lambda: alice.write_pieces([(b"", 1, 0)]), "has a int"),
        (lambda: alice.open_group(alice.address, 0), "not one string"),
        (lambda: spindrift.Node(port=None), "the setting port"),
    ]:
        with pytest.raises(TypeError, match=cause):
            call()


def test_wrong_values(alice, bob, remote):
    for call, cause in [
        (lambda: remote.write(b"", -1), "offset must be from 0"),
        (lambda: remote.write(b"", notify=2**64), "notify must be from 0"),
        (lambda: remote.write(b"", traffic_class=4), "traffic_class must be from 0 to 3"),
        (lambda: remote.write(b"", timeout=float("nan")), "timeout must be zero or more"),
        (lambda: remote.atomic("plus", 1), "op must be one of add"),
        (lambda: remote.atomic("add", -1), "operand is -1"),
        (lambda: remote.atomic("xor", 1, dtype="float32"), "do not go together"),
        (lambda: remote.atomic_vector("add", np.zeros(2, bool)), "atomics do not take bool"),
        (lambda: remote.atomic_vector("add", np.zeros(0)), "operands is empty"),
        (lambda: remote.atomic_vector("compare_swap", np.zeros(3)), "odd number"),
        (lambda: remote.write(b"", ordered=True, idempotent=True), "do not go together"),
        (lambda: alice.send_datagram(remote.peer, bytes(10_000)), "too long"),
        (lambda: alice.send(999, b""), "no peer 999"),
        (lambda: alice.receive(bytearray(), queue=4096), "queue must be from 0 to 4095"),
        (lambda: alice.receive(bytearray(), watch=True), "watch needs a peer"),
        (lambda: alice.add_peer("nowhere"), "not a peer's address"),
        (lambda: alice.add_peer(bob.address + "\0"), "null character"),
        (lambda: alice.import_region(b"short"), "40 bytes, not 5"),
        (lambda: alice.import_region(bytes(40)), "not a region handle"),
        (lambda: alice.expose(bytearray(1), 0), "rights must have"),
        (lambda: alice.write_pieces([]), "no pieces"),
        (lambda: bob.write_pieces([(b"", remote, 0)]), "which this endpoint has imported"),
        (lambda: alice.latency_ns(2), "share must be"),
        (lambda: spindrift.Node(peer_timeot="1s"), "peer-timeout"),
    ]:
        with refused(cause):
            call()
    with pytest.raises(ValueError):
        remote.write(b"", -1)


def test_settings_beat_defaults():
    with spindrift.Node(defaults={"endpoints": 3, "payload-mtu": 512}, endpoints=1, telemetry=False) as node:
        assert (node.info().endpoints, node.info().payload_mtu) == (1, 512)
        with fails("LIMIT_REACHED", "raise the setting endpoints"):
            [node.open_endpoint() for _ in range(3)]
        with refused("does not encrypt"):
            node.load_keys()
    with fails("CLOSED", "the node is closed"):
        node.open_endpoint()
