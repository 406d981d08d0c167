#!/usr/bin/env python3
"""Runs the tool on emulated NICs, in one QEMU guest without KVM."""

import argparse
import re
import shlex
import sys
import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path

sys.dont_write_bytecode = True

from guest import Guest
from rig import HUGEPAGES, ONE_CARD, PAIRS, SECOND_RAIL, SERVER, Json, Pair, Rig, devices, qemu_id

MANUAL = Path(__file__).resolve().parents[2] / "docs/nics.md"
WRITES = "write --size 64KiB --depth 4"
READS = "read --size 64KiB --depth 4"


def as_nobody(lockable: str) -> str:
    return f"prlimit --memlock={lockable} setpriv --reuid 65534 --regid 65534 --clear-groups"


def assert_whole_packets(report: Json) -> None:
    counters = report["counters"]
    assert counters.get("payload_mtu_lowered", 0) == counters["drop_oversize"] == counters["drop_truncated"] == 0, counters


def assert_refused(rig: Rig, arguments: str, fix: str, user: str = "") -> None:
    """By `doctor`, and by a server before it serves."""
    doctor = rig.tool(f"doctor {arguments}", user)
    assert doctor.status == 1 and fix in doctor.text, doctor
    server = rig.tool(f"perf serve --seconds 1 --address {SERVER}/24 {arguments}", user)
    assert server.status == 2 and fix in server.text and "Serving" not in server.text, server


def verbs(rig: Rig, model: str) -> None:
    pair = rig.bound(PAIRS[model])
    doctor = rig.tool(f"doctor --port {pair.server}")
    assert doctor.status == 0, doctor
    rig.serve(pair.server)
    for work in [WRITES, READS, "fetch-add --depth 8", "send --size 3000 --depth 4"]:
        rig.client(pair.client, work)
    rig.finish("server", "TERM")


def with_options(rig: Rig, model: str, options: str) -> None:
    pair = rig.bound(PAIRS[model])
    rig.serve(pair.server, options)
    for work in [WRITES, READS]:
        assert_whole_packets(rig.client(pair.client, f"{work} {options}"))
    assert_whole_packets(rig.finish("server", "TERM"))


def workers(rig: Rig, model: str) -> None:
    pair = rig.bound(PAIRS[model])
    count = 2 if model == "e1000" else 3
    rig.serve(pair.server, f"--workers {count}")
    for endpoint in range(1, count):
        rig.client(pair.client, READS, f"{SERVER}#{endpoint}")
    rig.finish("server", "TERM")


def steering(rig: Rig, options: str) -> None:
    pair = rig.bound(PAIRS["igb"])
    rig.serve(pair.server, f"--workers 3 {options}")
    for endpoint in [1, 2]:
        # QEMU's igb uses these too. A frame that finds its queue full was steered all the same, and is "not_written".
        with rig.guest.trace("e1000e_rx_*written_to_guest") as events:
            report = rig.client(pair.client, f"{WRITES} {options}", f"{SERVER}#{endpoint}")
        by_queue = Counter(int(event.split()[-1].rstrip(")")) for event in events)
        # An ACK or a NACK has the source port of the request that it answers, and so names no queue of the server.
        counters = report["counters"]
        sent = counters["tx_packets"] - counters["acks_sent"] - counters["nacks_sent"]
        assert by_queue[endpoint] >= sent > 20 * by_queue[3 - endpoint], f"of {sent} requests, queues got {by_queue}"
    rig.finish("server", "TERM")


def rails(rig: Rig, cut: bool) -> None:
    first = PAIRS["e1000e"]
    pair = rig.bound(Pair(f"{first.server},{SECOND_RAIL.server}", f"{first.client},{SECOND_RAIL.client}"))
    rig.serve(pair.server, "--workers 2")
    rig.start_client(pair.client, f"{WRITES} --workers 2 --seconds 6 --verbose on", f"{SERVER}#1")
    if cut:
        cut_link(rig, SECOND_RAIL.client)
    changes = [rig.finish("client")["counters"]["rail_changes"], rig.finish("server", "TERM")["counters"]["rail_changes"]]
    assert (changes[0] > 0) == cut and changes[1] == 0, f"the two ends counted {changes} rail changes"


def cut_link(rig: Rig, address: str) -> None:
    rig.guest.must("timeout 60 sh -c 'until grep -q payload client.err; do sleep 0.2; done'; sleep 2")
    rig.guest.set_link(qemu_id(address), False)
    time.sleep(1.5)
    rig.guest.set_link(qemu_id(address), True)


def link_down(rig: Rig, model: str) -> None:
    pair = rig.bound(PAIRS[model])
    rig.serve(pair.server)
    rig.start_client(pair.client, f"{WRITES} --seconds 6 --verbose on")
    cut_link(rig, pair.server)
    report = rig.finish("client")
    assert report["latency_ns"]["max"] > 1e9, f"no operation waited for the link: {report}"
    rig.finish("server", "TERM")


def restart(rig: Rig, model: str) -> None:
    pair = rig.bound(PAIRS[model])
    for _ in range(2):
        rig.serve(pair.server)
        rig.client(pair.client, WRITES)
        rig.clean_up()


def shared(rig: Rig, model: str) -> None:
    pair = rig.bound(PAIRS[model])
    rig.start("owner", f"spindrift share --json --port {pair.server} --address {SERVER}/24", "Sharing")
    for name in ["first", "second"]:
        rig.start(name, "spindrift perf serve --json --port shared", "Serving")
    for peer in [SERVER, f"{SERVER}#64"]:
        rig.client(pair.client, WRITES, peer)
    assert [rig.finish(name, "TERM")["clients"] for name in ["first", "second"]] == [1, 1]
    rig.finish("owner", "TERM")


def uio(rig: Rig) -> None:
    pair = rig.bound(PAIRS["e1000e"], "uio_pci_generic")
    rig.serve(pair.server)
    rig.client(pair.client, WRITES)
    assert_refused(rig, f"--port {pair.server}", "Stop that process")
    rig.client(pair.client, READS)


def uio_behind_iommu(rig: Rig) -> None:
    address = PAIRS["e1000e"].server
    kind = f"/sys/bus/pci/devices/{address}/iommu_group/type"
    rig.bind(address, "")
    try:
        rig.guest.must(f"echo DMA >{kind}")
        rig.bind(address, "uio_pci_generic")
        assert_refused(rig, f"--port {address}", "iommu=pt")
    finally:
        rig.bind(address, "")
        rig.guest.must(f"echo identity >{kind}")


def without_root(rig: Rig) -> None:
    pair = rig.bound(PAIRS["virtio"])
    user = as_nobody("unlimited")
    assert_refused(rig, f"--port {pair.server}", "chown", user)
    rig.guest.must("chown 65534 /dev/vfio/[0-9]*")
    rig.serve(pair.server, user=user)
    rig.client(pair.client, WRITES, user=user)


def short_of_memlock(rig: Rig) -> None:
    pair = rig.bound(PAIRS["virtio"])
    rig.guest.must("chown 65534 /dev/vfio/[0-9]*")
    # The second is enough for the buffers, and not for all that EAL is told to take.
    for mebibytes, options in [(8, ""), (32, "--eal '-m 64'")]:
        assert_refused(rig, f"--port {pair.server} {options}", "ulimit -l", as_nobody(str(mebibytes << 20)))


def short_of_hugepages(rig: Rig) -> None:
    pair = rig.bound(PAIRS["igb"])
    for pages, options in [(64, "--workers 12 --payload-mtu 8192"), (0, "")]:
        rig.guest.must(f"echo {pages} >{HUGEPAGES}")
        assert_refused(rig, f"--port {pair.server} {options}", "nr_hugepages")


def unbound(rig: Rig) -> None:
    address = PAIRS["virtio"].server
    rig.bind(address)
    rig.bind(address, "")
    assert_refused(rig, f"--port {address}", f"--bind=vfio-pci {address}")


def held(rig: Rig) -> None:
    pair = rig.bound(PAIRS["virtio"])
    rig.serve(pair.server)
    assert_refused(rig, f"--port {pair.server}", "Stop that process")


def shared_group(rig: Rig) -> None:
    rig.bind(ONE_CARD.client, "e1000")
    rig.bind(ONE_CARD.server)
    try:
        assert_refused(rig, f"--port {ONE_CARD.server}", f"--bind=vfio-pci {ONE_CARD.client}")
    finally:
        rig.guest.must("rmmod e1000")


def missing_plug_in(rig: Rig) -> None:
    pair = rig.bound(PAIRS["vmxnet3"])
    rig.guest.must("mv /run/pmds/*vmxnet3* .")
    try:
        assert_refused(rig, f"--port {pair.server}", "librte-meta-allpmds")
    finally:
        rig.guest.must("mv ./*vmxnet3* /run/pmds")


def manual(rig: Rig, page: Path) -> None:
    """On a machine where nothing has been prepared. The last step serves."""
    block = re.search(r"# Needs hardware: a NIC that DPDK drives\n(.*?)\n```", page.read_text(), re.DOTALL)
    assert block is not None
    *steps, serve = block[1].splitlines()
    rig.guest.must(f'sudo() {{ "$@"; }}; modprobe -r vfio-pci; echo 0 >{HUGEPAGES}')
    for step in steps:
        rig.guest.must(step)
    rig.start("server", shlex.join(shlex.split(serve)[1:]), "Serving")
    rig.bind(PAIRS["igb"].client)
    rig.client(PAIRS["igb"].client, f"{WRITES} --payload-mtu 4096")


def all_checks(page: Path) -> dict[str, Callable[[Rig], None]]:
    checks: dict[str, Callable[[Rig], None]] = {"manual": partial(manual, page=page)}
    for model in PAIRS:
        checks[f"{model}-verbs"] = partial(verbs, model=model)
        checks[f"{model}-jumbo"] = partial(with_options, model=model, options="--payload-mtu 4096")
        checks[f"{model}-key"] = partial(with_options, model=model, options="--key-file key")
        checks[f"{model}-workers"] = partial(workers, model=model)
        checks[f"{model}-link-down"] = partial(link_down, model=model)
        checks[f"{model}-restart"] = partial(restart, model=model)
    checks["csig"] = partial(with_options, model="igb", options="--csig wide")  # the others pass a frame that is a little too long
    checks["vlan"] = partial(with_options, model="igb", options="--vlan 7")
    checks["steering"] = partial(steering, options="")
    checks["steering-key"] = partial(steering, options="--key-file key")
    checks["rails"] = partial(rails, cut=False)
    checks["rail-down"] = partial(rails, cut=True)
    checks["two-processes"] = partial(shared, model="virtio")
    for check in [uio, uio_behind_iommu, without_root, short_of_memlock, short_of_hugepages, unbound, held, shared_group, missing_plug_in]:
        checks[check.__name__.replace("_", "-")] = check
    return checks


QUICK = ["virtio-verbs", "e1000e-jumbo", "steering-key", "short-of-memlock"]


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev nics", description=__doc__, epilog="Checks: " + " ".join(all_checks(MANUAL)))
    parser.add_argument("checks", nargs="*", metavar="CHECK", help="run only these")
    parser.add_argument("--quick", action="store_true", help="run only " + ", ".join(QUICK))
    parser.add_argument("--tool", type=Path, required=True, help="the spindrift program to test")
    parser.add_argument("--manual", type=Path, default=MANUAL, help="the page whose steps to follow")
    parser.add_argument("--folder", type=Path, required=True, help="for QEMU, the kernel and their logs")
    arguments = parser.parse_args()
    checks = all_checks(arguments.manual)
    names = QUICK if arguments.quick else arguments.checks or list(checks)
    if unknown := set(names) - set(checks):
        parser.error(f"there is no check {', '.join(unknown)}; --help lists them")

    passed = 0
    guest = Guest(arguments.folder.resolve(), devices())
    try:
        rig = Rig(guest, arguments.tool.resolve())
        for name in sorted(names, key=list(checks).index):
            started = time.monotonic()
            try:
                checks[name](rig)
                print(f"ok      {name} ({time.monotonic() - started:.0f} s)", flush=True)
                passed += 1
            except AssertionError as error:
                print(f"FAILED  {name}: {error}", flush=True)
            rig.clean_up()
    except OSError as error:
        print(f"FAILED  the rest: {error}")
    finally:
        guest.close()
    print(f"{passed} passed, {len(names) - passed} failed")
    return 0 if passed == len(names) else 1


if __name__ == "__main__":
    sys.exit(main())
