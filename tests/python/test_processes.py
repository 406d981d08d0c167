import spindrift
from support import PATIENCE, output_of, start


def test_another_process_is_reached_until_it_is_killed():
    program = """
        region = node.open_endpoint().expose(bytearray(b"far away"))
        print(region.handle.hex(), flush=True)
        sys.stdin.read()
    """
    with start(program) as owner, spindrift.Node(port="udp", telemetry=False) as node:
        endpoint = node.open_endpoint()
        remote = endpoint.import_region(bytes.fromhex(owner.stdout.readline()))
        back = bytearray(8)
        remote.read(back).wait()
        assert back == b"far away"
        while endpoint.counters()["shared_memory_rx_packets"] == 0:
            remote.read(back).wait()
        watch = endpoint.watch_peer(remote.peer)
        owner.kill()
        assert watch.exception(PATIENCE).status is spindrift.Status.PEER_GONE


def test_a_forked_child_is_refused_and_harmless():
    program = """
        import gc, warnings
        warnings.simplefilter("ignore", DeprecationWarning)  # of fork with threads
        endpoint = node.open_endpoint()
        memory = bytearray(2)
        region = endpoint.expose(memory)
        remote = endpoint.import_region(region.handle)
        group = endpoint.open_group([endpoint.address], 0)
        received = endpoint.receive(bytearray(1))
        received.add_done_callback(id)
        if os.fork() == 0:
            for call in [received.wait, group.barrier, lambda: remote.write(b"no"), node.open_endpoint, spindrift.Node]:
                try:
                    call()
                except spindrift.Error as error:
                    print("forked" in str(error), end=" ")
            for each in [region, group, node]:
                each.close()
            del endpoint, region, remote, group, received, node
            gc.collect()
            sys.exit()
        status = os.wait()[1]
        remote.write(b"ok").wait()
        group.barrier().wait()
        print(status, memory.decode())
    """
    assert output_of(start(program)) == "True " * 5 + "0 ok\n"


def test_an_exit_with_everything_under_way():
    program = """
        import threading
        endpoint = node.open_endpoint()
        remote = endpoint.import_region(endpoint.expose(bytearray(1 << 20)).handle)
        endpoint.receive(bytearray(1)).add_done_callback(lambda ended: print(ended.exception().status.name))
        busy = threading.Event()
        def work():
            try:
                while remote.read(bytearray(1 << 20)).wait():
                    busy.set()
            except spindrift.Error:
                pass
        threading.Thread(target=work, daemon=True).start()
        threading.Thread(target=endpoint.notification().exception, daemon=True).start()
        busy.wait()
    """
    assert output_of(start(program)) == "CLOSED\n"


def test_importing_brings_in_no_framework():
    assert output_of(start("print({'torch', 'numpy', 'asyncio'} & set(sys.modules))")) == "set()\n"
