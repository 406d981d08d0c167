import copy
import gc
import pickle
import random
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import spindrift
from support import PATIENCE, OnlyDlpack, Tensor, fails


@pytest.mark.parametrize("wrap", [lambda array: array, OnlyDlpack])
def test_exposed_memory_lives_until_it_is_revoked(alice, bob, wrap):
    array = np.arange(1000)
    alive = weakref.ref(array)
    region = bob.expose(wrap(array))
    del array
    back = np.zeros(1000, int)
    alice.import_region(region.handle).read(back).wait()
    assert alive() is not None and back[999] == 999
    region.close()
    assert alive() is None


def test_memory_lives_while_a_dropped_operation_has_it(alice, bob, to_bob):
    array = np.zeros(100_000, "u1")
    alive = weakref.ref(array)
    bob.receive(array)
    del array
    gc.collect()
    assert alive() is not None
    alice.send(to_bob, bytes(100_000)).wait()
    bob.probe().exception()
    assert alive() is None


def test_a_lent_bytearray_cannot_be_resized(bob):
    into = bytearray(10)
    received = bob.receive(into)
    with pytest.raises(BufferError):
        into.clear()
    received.cancel()
    received.exception()
    into.clear()


def test_a_tensor_is_released_once(bob, remote):
    tensor = Tensor(np.zeros(8, "u1"))
    bob.expose(tensor)
    written = remote.write(tensor)
    assert tensor.loans == 2
    written.wait()
    with fails("INVALID_ARGUMENT"):
        bob.send(12345, tensor)
    assert tensor.loans == 1
    bob.close()
    assert tensor.loans == 0


def test_what_an_endpoint_has_made_keeps_it_open():
    node = spindrift.Node(telemetry=False, linger="1ms")
    array = np.zeros(1, "u1")
    alive = weakref.ref(array)
    region = node.open_endpoint().expose(array)
    written = node.open_endpoint().import_region(region.handle).write(b"\7")
    del node, array
    gc.collect()
    written.wait()
    assert alive()[0] == 7
    del region
    assert alive() is None


def test_closing_ends_every_wait():
    node = spindrift.Node(telemetry=False)
    endpoint = node.open_endpoint()
    operations = [endpoint.receive(bytearray(1)), endpoint.receive(bytearray(1)), endpoint.notification()]
    called = threading.Event()
    operations[0].add_done_callback(lambda _: called.set())
    with ThreadPoolExecutor(3) as pool:
        errors = pool.map(lambda each: each.exception(PATIENCE), operations)
        node.close()
        assert {error.status for error in errors} == {spindrift.Status.CLOSED}
    assert called.is_set()


def test_calls_after_a_close(node, alice, bob, remote):
    group = alice.open_group([alice.address], 0)
    region = alice.expose(bytearray(1))
    alice.close()
    for call in [alice.counters, alice.flows, alice.notification, group.barrier, lambda: remote.write(b"")]:
        with fails("CLOSED", "the endpoint is closed"):
            call()
    for each in [region, group, alice]:
        each.close()


@pytest.mark.parametrize("hook", ["__index__", "__dlpack__"])
def test_an_argument_may_close_the_endpoint(alice, remote, hook):
    def close(self, **_):
        alice.close()
        return 0 if hook == "__index__" else np.zeros(1).__dlpack__()

    argument = type("Closer", (), {hook: close})()
    with fails("CLOSED"):
        remote.write(b"x", argument) if hook == "__index__" else remote.write(argument)


def test_a_buffer_may_close_the_endpoint_as_it_is_given_back(alice, remote):
    class Closer(bytearray):
        def __del__(self):
            alice.close()

    assert remote.write(Closer(8)).wait().length == 8
    with fails("CLOSED"):
        remote.write(b"")


def test_no_operation_can_be_made_from_outside(bob):
    operation = bob.notification()
    for call in [
        spindrift.Operation,
        lambda: spindrift.Operation.__new__(spindrift.Operation),
        lambda: spindrift.Operation.__base__.__new__(spindrift.Operation),
        lambda: spindrift.Operation.wait(None),
        lambda: type("Heir", (spindrift.Operation,), {}),
        lambda: setattr(operation, "__class__", type(bob._native)),
        lambda: copy.copy(operation),
        lambda: pickle.loads(pickle.dumps(operation, 0)),
        lambda: pickle.dumps(bob, 0),
        lambda: copy.deepcopy(bob),
    ]:
        with pytest.raises(TypeError):
            call()


@pytest.mark.parametrize("seed", range(2))
def test_random_calls_and_drops_in_three_threads(seed):
    """Under AddressSanitizer this finds any use of freed memory. Without, a success must have moved the right bytes."""
    things = []
    handles = [b""]
    checked = []

    def pick(chance, kind):
        return chance.choice([each for each in things if isinstance(each, kind)][-3:])

    def pattern(chance):
        array = np.full(chance.choice([8, 3000, 40_000]), 0x5A, "u1")
        return chance.choice([array, OnlyDlpack(array), bytearray(array)])

    def expose(chance):
        region = pick(chance, spindrift.Endpoint).expose(np.full(40_000, 0x5A, "u1"))
        handles.append(region.handle)
        return region

    def read_and_check(chance):
        into = bytearray(3000)
        pick(chance, spindrift.Remote).read(into).wait(0.005)
        checked.append(into == b"\x5a" * 3000)

    def send(chance):
        endpoint = pick(chance, spindrift.Endpoint)
        return endpoint.send(endpoint.add_peer(pick(chance, spindrift.Endpoint).address), pattern(chance))

    def open_group(chance):
        endpoint = pick(chance, spindrift.Endpoint)
        return endpoint.open_group([endpoint.address], 0, id=chance.randrange(1000))

    def step_in_a_callback(chance):
        operation, later = pick(chance, spindrift.Operation), random.Random(chance.random())
        operation.add_done_callback(lambda _: step(later))
        operation.cancel()  # or it might keep its endpoint open for good

    def close(chance):
        pick(chance, chance.choice([spindrift.Endpoint, spindrift.Region, spindrift.Group])).close()

    steps = [
        lambda _: node.open_endpoint(),
        expose,
        lambda chance: pick(chance, spindrift.Endpoint).import_region(chance.choice(handles[-3:])),
        lambda chance: pick(chance, spindrift.Remote).write(pattern(chance), notify=1),
        lambda chance: pick(chance, spindrift.Remote).read(pattern(chance)),
        read_and_check,
        send,
        lambda chance: pick(chance, spindrift.Endpoint).receive(pattern(chance)),
        lambda chance: pick(chance, spindrift.Endpoint).notification(),
        open_group,
        lambda chance: pick(chance, spindrift.Group).all_reduce(np.ones(5000)),
        lambda chance: pick(chance, spindrift.Operation).wait(0.0002),
        lambda chance: pick(chance, spindrift.Operation).cancel(),
        step_in_a_callback,
        lambda chance: close(chance) if chance.random() < 0.2 else gc.collect(0),
    ] + [lambda chance: things.pop(chance.randrange(30)) and None] * 8

    def step(chance):
        try:
            if made := chance.choice(steps)(chance):
                things.append(made)
        except (spindrift.Error, TimeoutError, IndexError):
            pass

    def run(number):
        chance = random.Random(seed * 10 + number)
        for _ in range(500):
            step(chance)

    with spindrift.Node(endpoints=24, telemetry=False, linger="100us", max_operations=2048) as node:
        with ThreadPoolExecutor(3) as pool:
            list(pool.map(run, range(3)))
    assert all(checked)
    assert all(each.done() for each in things if isinstance(each, spindrift.Operation))
