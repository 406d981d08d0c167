import asyncio
import os
import queue
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import spindrift
from support import PATIENCE, fails


def test_a_wait_that_times_out_leaves_the_operation(alice, bob, to_bob):
    received = bob.receive(bytearray(1))
    with pytest.raises(TimeoutError):
        received.wait(0.001)
    alice.send(to_bob, b"x")
    assert received.wait() == received.wait(0)


def test_deadline_and_cancel(bob):
    with fails("TIMED_OUT"):
        bob.receive(bytearray(1), timeout=0.001).wait()
    received = bob.receive(bytearray(1))
    received.cancel()
    with fails("CANCELLED"):
        received.wait()


def test_a_wait_lets_other_threads_run(alice, bob, to_bob):
    received = bob.receive(bytearray(1))
    threading.Timer(0.01, alice.send, (to_bob, b"x")).start()
    assert received.wait(PATIENCE).length == 1


@pytest.mark.parametrize("another_thread_polls", [False, True])
def test_ctrl_c_ends_a_wait(bob, another_thread_polls):
    if another_thread_polls:
        bob.receive(bytearray(1)).add_done_callback(lambda _: None)
    received = bob.receive(bytearray(1))
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.02, os.kill, (os.getpid(), signal.SIGINT)).start()
        received.wait(PATIENCE)
    signal.signal(signal.SIGINT, before)
    assert not received.done()


@pytest.mark.parametrize("progress", ["auto", "worker"])
def test_threads_share_an_endpoint_with_little_room(progress):
    with spindrift.Node(progress=progress, max_operations=64, telemetry=False, linger="1ms") as node:
        alice, bob = node.open_endpoint(), node.open_endpoint()
        remote = alice.import_region(bob.expose(np.zeros(1, "u8")).handle)

        def add(_):
            return [each.wait().value for each in [remote.atomic("add", 1) for _ in range(300)]]

        with ThreadPoolExecutor(4) as pool:
            assert sorted(sum(pool.map(add, range(4)), [])) == list(range(1200))


def test_a_post_waits_for_room_until_its_deadline():
    with spindrift.Node(max_operations=64, telemetry=False) as node:
        endpoint = node.open_endpoint()
        for _ in range(64):
            endpoint.receive(bytearray(1))
        with fails("TRY_AGAIN", "too many operations"):
            for _ in range(10_000):
                endpoint.receive(bytearray(1), timeout=0)


def test_callbacks_run_while_nobody_waits(remote):
    ended = queue.Queue()
    written = remote.write(b"x")
    written.add_done_callback(lambda _: remote.read(bytearray(2)).add_done_callback(ended.put))
    assert ended.get(timeout=PATIENCE).wait().length == 2
    written.add_done_callback(ended.put)
    assert ended.get_nowait() is written


def test_a_failing_callback_is_reported_and_the_next_runs(bob, monkeypatch):
    seen = queue.Queue()
    monkeypatch.setattr(sys, "unraisablehook", lambda report: seen.put(report.exc_type))
    received = bob.receive(bytearray(1))
    received.add_done_callback(lambda _: 1 / 0)
    received.add_done_callback(lambda operation: seen.put(operation.exception().status))
    received.cancel()
    assert [seen.get(timeout=PATIENCE) for _ in range(2)] == [ZeroDivisionError, spindrift.Status.CANCELLED]


def test_await(alice, bob, to_bob, remote):
    async def echo(tag):
        into = bytearray(1)
        received = bob.receive(into, tag=tag)
        await asyncio.sleep(0)
        await alice.send(to_bob, bytes([tag]), tag=tag)
        await received
        return into[0]

    async def main():
        assert await asyncio.gather(*map(echo, range(100))) == list(range(100))
        note, _ = await asyncio.gather(bob.notification(), remote.write(b"x", notify=3))
        assert note.value == 3
        with fails("BAD_RANGE"):
            await remote.write(b"x", remote.length)

    asyncio.run(main())


def test_cancelling_a_task_cancels_its_operation(bob):
    received = bob.receive(bytearray(1))

    async def main():
        await asyncio.wait_for(received, 0.01)

    with pytest.raises(asyncio.TimeoutError):
        asyncio.run(main())
    with fails("CANCELLED"):
        received.wait()
