#!/usr/bin/env bash
# Usage, as root: mpi.sh BUILD_FOLDER
# Installs MPICH 5 and Open MPI 5 from conda-forge into the build folder, and runs mpi_check.c over each with the
# manual's command: on two hosts with two ranks each, and no setting of Spindrift's.
set -euo pipefail

fail() { echo "mpi.sh: $*" >&2 && exit "${status:-1}"; }

[[ $# == 1 && -f $1/libspindrift-fi.so ]] || status=2 fail "give the folder that './dev build' made"
((EUID == 0)) || status=2 fail "making hosts needs root"
here=$(dirname "$(realpath "$0")")
build=$(realpath "$1")
folder=$build/frameworks
unset "${!SPINDRIFT_@}" "${!FI_@}"

install() {
    [[ -x $folder/$1/bin/mpiexec ]] && return
    command -v micromamba >/dev/null || status=2 fail "installing $1 needs micromamba, from conda-forge"
    micromamba create --quiet --yes --prefix "$folder/$1" --override-channels --channel conda-forge "$1=5"
}

# Takes the MPI's package, and the arguments of its mpiexec.
run() {
    local prefix=$folder/$1 stats=$folder/$1-stats output
    install "$1"
    cc -O1 -I"$prefix/include" "$here/mpi_check.c" -L"$prefix/lib" -Wl,-rpath,"$prefix/lib" -lmpi -o "$prefix/bin/mpi_check"
    rm -rf "$stats"
    output=$(FI_PROVIDER_PATH=$build SPINDRIFT_STATS_DIR=$stats timeout --signal=KILL 600 \
        "$here/mpi_hosts.sh" "$prefix/bin/mpiexec" "${@:2}" -n 4 "$prefix/bin/mpi_check") || fail "$1 failed: $output"
    [[ $output == *passed* ]] || fail "$1 did not finish: $output"

    # An MPI can pass without touching the provider, so each rank must have sent packets to the other host.
    jq --exit-status --slurp 'length == 4 and all(.counters | .tx_packets - .shared_memory_tx_packets > 1000)' \
        "$stats"/*.json >/dev/null || fail "$1 did not use Spindrift: see $stats"
    echo "$(basename "$prefix/conda-meta/$1"-5*.json .json): passed"
}

mkdir -p "$folder"
remote_shell=/run/hosts/remote-shell

run mpich -launcher rsh -launcher-exec $remote_shell -hosts one:2,two:2 \
    -genv MPIR_CVAR_CH4_NETMOD ofi -genv FI_PROVIDER spindrift

run openmpi --allow-run-as-root --mca plm_ssh_agent $remote_shell --host one:2,two:2 --bind-to none \
    --mca mpi_yield_when_idle 1 -x FI_PROVIDER_PATH -x SPINDRIFT_STATS_DIR \
    --mca pml cm --mca mtl ofi --mca opal_common_ofi_provider_include spindrift --mca btl self,ofi --mca osc rdma
