#!/usr/bin/env bash
# Usage, as root: mpi_hosts.sh COMMAND...
# Runs a command on the first of two hosts that last as long as it does: `one` at 198.18.1.101, and `two` at .102.
# In it, `$REMOTE_SHELL HOST COMMAND` stands in for ssh.
set -euo pipefail

self=$(realpath "$0")

# The first process of a PID namespace takes all others with it when it ends.
[[ -n ${REMOTE_SHELL:-} && $$ == 1 ]] ||
    REMOTE_SHELL=/run/hosts/remote-shell exec unshare --pid --fork --kill-child --mount-proc --net "$self" "$@"

mount -t tmpfs tmpfs /run
mkdir /run/hosts
printf '127.0.0.1 localhost\n198.18.1.101 one\n198.18.1.102 two\n' >/run/hosts/names
mount --bind /run/hosts/names /etc/hosts

cat >"$REMOTE_SHELL" <<'END'
#!/bin/sh
while [ "${1#-}" != "$1" ]; do shift; done
host=$1
shift
TMPDIR=/run/hosts/$host exec nsenter --target "$(cat "/run/hosts/$host/pid")" --net --uts --ipc --mount --wd="$PWD" sh -c "$*"
END
chmod +x "$REMOTE_SHELL"

for host in one two; do
    mkdir "/run/hosts/$host"
    read -r pid < <(unshare --net --uts --ipc --mount sh -ec "hostname $host; ip link set lo up
        mount -t sysfs sysfs /sys; mount -t tmpfs tmpfs /dev/shm; echo \$\$; exec sleep infinity")
    echo "$pid" >"/run/hosts/$host/pid"
done
ip link add eth0 netns "$(</run/hosts/one/pid)" type veth peer name eth0 netns "$(</run/hosts/two/pid)"
"$REMOTE_SHELL" one 'ip address add 198.18.1.101/24 dev eth0 && ip link set eth0 up'
"$REMOTE_SHELL" two 'ip address add 198.18.1.102/24 dev eth0 && ip link set eth0 up'
for host in one two; do
    "$REMOTE_SHELL" $host 'until grep -qx up /sys/class/net/eth0/operstate; do sleep 0.1; done'
done

"$REMOTE_SHELL" one "${@@Q}"
