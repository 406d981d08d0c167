#!/usr/bin/env bash
# Usage: sandbox.sh COMMAND...
# Runs a command as root on a throw-away view of this machine, with no network but its own lo, eth0 and eth1.
# What it installs, writes into the source tree or leaves running is gone when it ends.
set -euo pipefail

if (($$ != 1)); then
    ((EUID == 0)) || { echo "sandbox.sh: namespaces and overlays need root" >&2 && exit 2; }
    exec unshare --mount --net --ipc --pid --mount-proc --kill-child "$0" "$@"
fi

root=$(realpath "$(dirname "$0")/../..")
hosts=$(</etc/hosts) # in a container it is a mount of its own, which an overlay would hide
mount -t sysfs -o ro sysfs /sys # hugepages and drivers belong to the real machine
mount -t tmpfs tmpfs /run
mount -t tmpfs tmpfs /dev/shm
for folder in "$root" /etc /tmp /usr /var; do
    # An overlay shows no mounts beneath it, so a tree under /tmp is covered by the one on /tmp.
    [[ $folder != /@(tmp|usr|var)/* ]] || continue
    layer=$(mktemp -d -p /run)
    mkdir "$layer/upper" "$layer/work"
    chmod --reference="$folder" "$layer/upper"
    mount -t overlay overlay -o "lowerdir=$folder,upperdir=$layer/upper,workdir=$layer/work" "$folder"
done
printf '%s\n127.0.1.1 %s\n' "$hosts" "$(uname -n)" >/etc/hosts
cd "$(pwd)"

ip link set lo up
for name in eth0 eth1; do
    ip link add "$name" type veth peer name "$name-cable"
    ip link set "$name" up
    ip link set "$name-cable" up
done
ip address add 192.0.2.1/24 dev eth0

# The commands are written for a user who is not root.
printf '#!/bin/sh\nexec env "$@"\n' >/usr/local/bin/sudo
chmod +x /usr/local/bin/sudo
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
"$@"
