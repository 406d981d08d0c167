"""The guest's NICs, in cabled pairs, and the tool on them."""

import json
import shlex
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from guest import PATIENCE, Guest, Outcome

Json = dict[str, Any]

SERVER = "198.18.1.1"
HUGEPAGES = "/sys/kernel/mm/hugepages/hugepages-2048kB/nr_hugepages"
PLUG_INS = "bus_pci bus_vdev mempool_ring mempool_stack net_e1000 net_ring net_virtio net_vmxnet3".split()


@dataclass(frozen=True)
class Pair:
    """The PCI addresses of two NICs, or of two lists of rails."""

    server: str
    client: str


PAIRS = {
    "virtio": Pair("0000:00:08.0", "0000:00:09.0"),
    "e1000e": Pair("0000:00:0a.0", "0000:00:0b.0"),
    "vmxnet3": Pair("0000:00:0c.0", "0000:00:0d.0"),
    "igb": Pair("0000:3b:00.0", "0000:3c:00.0"),  # the manual names the first
    "e1000": Pair("0000:00:0e.0", "0000:00:0f.0"),
}
SECOND_RAIL = Pair("0000:00:10.0", "0000:00:11.0")
ONE_CARD = Pair("0000:00:12.0", "0000:00:12.1")  # and so one IOMMU group


def qemu_id(address: str) -> str:
    return "nic-" + address.replace(":", "-")


def devices() -> list[str]:
    words = ["-device", "pxb-pcie,id=bridge,bus_nr=0x3a,addr=7"]
    cables = [*PAIRS.items(), ("e1000e", SECOND_RAIL), ("e1000", ONE_CARD)]
    for hub, (model, pair) in enumerate(cables):
        for number, address in enumerate([pair.server, pair.client]):
            name = qemu_id(address)
            place = f"bus=pcie.0,addr={address[8:]},multifunction={'on' if pair == ONE_CARD else 'off'}"
            if model == "igb":
                words += ["-device", f"pcie-root-port,id=port{number},bus=bridge,chassis={number + 1}"]
                place = f"bus=port{number}"
            device = "virtio-net-pci,disable-legacy=on,iommu_platform=on" if model == "virtio" else model
            words += ["-netdev", f"hubport,id=to-{name},hubid={hub}"]
            words += ["-device", f"{device},id={name},netdev=to-{name},romfile=,{place}"]
    return words


class Rig:
    def __init__(self, guest: Guest, tool: Path) -> None:
        self.guest = guest
        asked = ["pkg-config", "--variable=libdir", "libdpdk"]
        libraries = Path(subprocess.run(asked, check=True, capture_output=True, text=True).stdout.strip())
        self.plug_in_folder = max(libraries.glob("dpdk/pmds-*"))
        # Loading all of DPDK's drivers would take most of the time.
        wanted = " ".join(f"{self.plug_in_folder}/librte_{name}.so*" for name in PLUG_INS)
        guest.must(f"mkdir -m 1777 /run/bin /run/pmds /run/work && cd /run/work && cp {shlex.quote(str(tool))} /run/bin/spindrift")
        guest.must(f"cp -P {wanted} /run/pmds && chmod 755 /run/pmds && mount --bind /run/pmds {self.plug_in_folder}")
        guest.must("export SPINDRIFT_PEER_TIMEOUT=30s SPINDRIFT_TELEMETRY=off && spindrift keygen key")

    def clean_up(self) -> None:
        self.guest.run("kill -9 $(jobs -p) 2>/dev/null; wait 2>/dev/null")

    def bind(self, addresses: str, driver: str = "vfio-pci") -> None:
        """With no driver, unbinds."""
        script = [f"echo 128 >{HUGEPAGES}", f"modprobe {driver}" if driver else "true"]
        for address in addresses.split(","):
            path = f"/sys/bus/pci/devices/{address}"
            script += [f"{{ [ ! -e {path}/driver ] || echo {address} >{path}/driver/unbind; }}"]
            script += [f"echo {driver} >{path}/driver_override", f"echo {address} >/sys/bus/pci/drivers_probe"]
        self.guest.must(" && ".join(script))

    def bound(self, pair: Pair, driver: str = "vfio-pci") -> Pair:
        self.bind(f"{pair.server},{pair.client}", driver)
        return pair

    def start(self, name: str, command: str, awaited: str | None = None) -> str:
        """Gives what it has printed by the time that the awaited text appears."""
        self.guest.must(f": >{name}.err; {command} >{name}.out 2>{name}.err & {name}=$!")
        if awaited is None:
            return ""
        self.guest.run(f"for _ in {{1..{PATIENCE}}}; do grep -q '{awaited}' {name}.err && break; kill -0 ${name} || break; sleep 0.5; done")
        text = self.guest.must(f"cat {name}.err")
        assert awaited in text, f"`{command}` printed: {text}"
        return text

    def finish(self, name: str, signal: str | None = None) -> Json:
        """Gives the JSON of a command that has succeeded."""
        if signal is not None:
            self.guest.must(f"kill -{signal} ${name}")
        status = self.guest.run(f"wait ${name}").status
        assert status == 0, f"the {name} exited {status}: {self.guest.must(f'cat {name}.err {name}.out')}"
        report: Json = json.loads(self.guest.must(f"cat {name}.out"))
        assert report.get("errors", 0) == report.get("mismatches", 0) == 0, f"the {name} reported {report}"
        return report

    def serve(self, port: str, options: str = "", user: str = "") -> str:
        return self.start("server", f"{user} spindrift perf serve --json --port {port} --address {SERVER}/24 {options}", "Serving")

    def start_client(self, port: str, work: str, peer: str = SERVER, user: str = "") -> None:
        seconds = "" if "--seconds" in work else "--seconds 0.5"
        self.start("client", f"{user} timeout --foreground 90 spindrift perf {work} {seconds} --verify --json --port {port} "
                   f"--address 198.18.1.2/24 --peer '{peer}'")

    def client(self, port: str, work: str, peer: str = SERVER, user: str = "") -> Json:
        self.start_client(port, work, peer, user)
        report = self.finish("client")
        assert report["verified"] and report["count"] > 0, f"the client reported {report}"
        return report

    def tool(self, arguments: str, user: str = "") -> Outcome:
        return self.guest.run(f"{user} timeout --foreground 90 spindrift {arguments}")
