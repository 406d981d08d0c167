"""A QEMU guest with emulated NICs behind an IOMMU. It sees this machine's files, read-only, and no network."""

import os
import select
import shlex
import shutil
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

PATIENCE = 180  # seconds, for any one step
END = "-- ended with "

# For the file system. The checks load the others as a user would.
EARLY_MODULES = ["virtio_pci", "9pnet_virtio", "9p"]

INIT = """#!/bin/busybox sh
/bin/busybox --install -s /bin
mkdir /proc /host
mount -t proc proc /proc
for module in /*.ko*; do insmod $module; done
mount -t 9p -o trans=virtio,ro,cache=loose,msize=262144 host /host
mount -t proc proc /host/proc
mount -t sysfs sys /host/sys
mount -t devtmpfs dev /host/dev
mount -t tmpfs run /host/run
ln -s /proc/self/fd /host/dev/fd
stty -F /host/dev/ttyS1 raw -echo
exec chroot /host /bin/bash -c 'echo ready; cat | /bin/bash' </host/dev/ttyS1 >/host/dev/ttyS1 2>&1
"""


@dataclass(frozen=True)
class Outcome:
    status: int
    text: str


def unpack_machine(root: Path) -> None:
    """From Debian 13, whose QEMU has igb. Nothing is installed."""
    if (root / "whole").exists():
        return
    shutil.rmtree(root, ignore_errors=True)
    subprocess.run(
        ["mmdebstrap", "--quiet", "--variant=extract", "--mode=chrootless", "--skip=check/chrootless"]
        + ["--include=qemu-system-x86,linux-image-amd64,busybox-static", "trixie", str(root)],
        check=True,
    )
    (root / "lib").symlink_to("usr/lib")
    subprocess.run(["/sbin/depmod", "-b", root, kernel_version(root)], check=True)
    (root / "whole").touch()


def kernel_version(root: Path) -> str:
    return next((root / "usr/lib/modules").iterdir()).name


def make_initramfs(root: Path, folder: Path) -> Path:
    tree = folder / "initramfs"
    shutil.rmtree(tree, ignore_errors=True)
    (tree / "bin").mkdir(parents=True)
    shutil.copy(root / "usr/bin/busybox", tree / "bin")
    (tree / "init").write_text(INIT)
    (tree / "init").chmod(0o755)
    asked = ["/sbin/modprobe", "-d", str(root), "-S", kernel_version(root), "--show-depends", "-a", *EARLY_MODULES]
    lines = subprocess.run(asked, check=True, capture_output=True, text=True).stdout.splitlines()
    modules = dict.fromkeys(line.removeprefix("insmod ").strip() for line in lines if line.startswith("insmod "))
    for number, module in enumerate(modules):
        shutil.copy(module, tree / f"{number:02}-{Path(module).name}")
    subprocess.run("find . | cpio --quiet -o -H newc -R 0:0 >../initramfs.cpio", shell=True, cwd=tree, check=True)
    return folder / "initramfs.cpio"


class Guest:
    """Runs commands in one root shell, over a serial line."""

    def __init__(self, folder: Path, devices: list[str]) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        root = folder / "machine"
        unpack_machine(root)
        libraries = root / "usr/lib/x86_64-linux-gnu"
        self.log = folder / "qemu.log"
        self.monitor, theirs = socket.socketpair()
        self.monitor.settimeout(PATIENCE)
        self.qemu = subprocess.Popen(
            [f"{libraries}/ld-linux-x86-64.so.2", "--library-path", str(libraries)]
            + [f"{root}/usr/bin/qemu-system-x86_64", "-L", f"{root}/usr/share/qemu", "-L", f"{root}/usr/share/seabios"]
            + "-nodefaults -display none -no-reboot -machine q35 -accel tcg -cpu max -smp 2 -m 3G".split()
            + ["-device", "intel-iommu,intremap=on,aw-bits=48", *devices]
            + ["-fsdev", "local,id=host,path=/,security_model=none,readonly=on,multidevs=remap"]
            + ["-device", "virtio-9p-pci,fsdev=host,mount_tag=host,bus=pcie.0"]
            + ["-kernel", f"{root}/boot/vmlinuz-{kernel_version(root)}", "-initrd", str(make_initramfs(root, folder))]
            + ["-append", "console=ttyS0 quiet panic=-1 mitigations=off tsc=reliable no_timer_check intel_iommu=on iommu=pt"]
            + ["-serial", f"file:{folder}/console.log", "-serial", "stdio"]
            + ["-chardev", f"socket,id=monitor,fd={theirs.fileno()}", "-mon", "monitor"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self.log.open("w"),
            pass_fds=[theirs.fileno()],
            env={"QEMU_MODULE_DIR": f"{libraries}/qemu"},
            bufsize=0,
        )
        theirs.close()
        try:
            self.read_until("ready\n")
            self.must(f"export PATH=/run/bin:/usr/sbin:/usr/bin MODPROBE_OPTIONS={shlex.quote(f'-d {root}')}")
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self.qemu.kill()
        self.qemu.wait()

    def read_until(self, mark: str) -> str:
        """Through the end of the line that has the mark."""
        assert self.qemu.stdout is not None
        text = ""
        deadline = time.monotonic() + PATIENCE
        while mark not in text or not text.endswith("\n"):
            if not select.select([self.qemu.stdout], [], [], max(deadline - time.monotonic(), 0))[0]:
                raise TimeoutError(f"the guest has not answered, after: {text}")
            more = os.read(self.qemu.stdout.fileno(), 65536)
            if not more:
                raise ChildProcessError("QEMU has ended: see qemu.log and console.log")
            text += more.decode(errors="replace")
        return text

    def run(self, command: str) -> Outcome:
        assert self.qemu.stdin is not None
        self.qemu.stdin.write(f'{{ {command}\n}} </dev/null; echo "{END}$?"\n'.encode())
        text, status = self.read_until(END).rsplit(END, 1)
        return Outcome(int(status.split()[0]), text)

    def must(self, command: str) -> str:
        outcome = self.run(command)
        assert outcome.status == 0, f"`{command}` exited {outcome.status}: {outcome.text}"
        return outcome.text

    def set_link(self, nic: str, up: bool) -> None:
        self.monitor.sendall(f"set_link {nic} {'on' if up else 'off'}\n".encode())

    @contextmanager
    def trace(self, events: str) -> Iterator[list[str]]:
        """Gives a list that has QEMU's lines for the events of that pattern once the block has ended."""
        lines: list[str] = []
        start = self.log.stat().st_size
        self.monitor.sendall(f"trace-event {events} on\n".encode())
        try:
            yield lines
        finally:
            self.monitor.sendall(f"trace-event {events} off\n".encode())
        lines += [line for line in self.log.read_text()[start:].splitlines() if fnmatchcase(line, f"*{events}*")]
