#!/usr/bin/env bash
# Usage: run.sh FOLDER [debian13] [arm64]
# Builds and tests in roots of Debian 13 that it keeps in FOLDER: natively, and across for arm64 under qemu-user.
set -uo pipefail

source=$(realpath "$(dirname "$0")/../..")
folder=$1
shift
(($#)) || set -- debian13 arm64
if ((EUID != 0)); then
    echo "dev: platforms needs root, to enter the roots that it makes" >&2
    exit 2
fi

protocol_tests=(base wire pds engine tss messages local collective)
quick_tests=(base wire pds tss cc runtime dpdk nic libfabric)
passed=0
failed=0

# Takes a name and a command, whose output is shown only if it fails.
check() {
    local started=$SECONDS
    if "${@:2}" >"$folder/$platform.log" 2>&1; then
        echo "ok      $platform: $1 ($((SECONDS - started)) s)"
        passed=$((passed + 1))
    else
        tail -n 60 "$folder/$platform.log"
        echo "FAILED  $platform: $1"
        failed=$((failed + 1))
        return 1
    fi
}

# Takes options for mmdebstrap.
make_root() {
    [[ -f $folder/$platform/whole ]] && return
    rm -rf --one-file-system "${folder:?}/$platform"
    mmdebstrap --variant=apt --skip=cleanup/apt/lists --dpkgopt=force-unsafe-io "$@" trixie "$folder/$platform" &&
        touch "$folder/$platform/whole"
}

# Runs a command in the root, from a read-only view of the sources. The mounts end with it.
inside() {
    # shellcheck disable=SC2016 # for the inner shell
    unshare --mount sh -ec '
        root=$1
        mount --bind "$root" "$root"
        mkdir -p "$root/spindrift"
        mount --bind -o ro "$2" "$root/spindrift"
        for part in dev proc sys; do mount --rbind "/$part" "$root/$part"; done
        shift 2
        exec chroot "$root" env -i -C /spindrift PATH=/usr/sbin:/usr/bin HOME=/root BUILD_DIR=/build \
            MESON_OPTIONS="-Dwerror=true -Doptimization=0" "$@"' - "$folder/$platform" "$source" "$@"
}

# To save time, only the packages are optimised.
debian13() {
    check "a root" make_root --include=iproute2 || return
    check "./dev run" inside ./dev run || return
    check "./dev build" inside ./dev build
    for name in "${quick_tests[@]}"; do
        check "$name" inside meson test -C /build --print-errorlogs "$name"
    done
    check "./dev deb" inside ./dev deb
}

arm64() {
    local libraries=(bpf csv dpdk edit elf fabric fmt gtest icu isal pcap ssl tomlplusplus xdp)
    local packages=(clang crossbuild-essential-arm64 libcli11-dev meson nlohmann-json3-dev pkgconf:arm64 prometheus-cpp-dev:arm64 qemu-user)
    for name in "${libraries[@]}"; do packages+=("lib$name-dev:arm64"); done
    check "a root" make_root --architectures=amd64,arm64 --include="${packages[*]}" || return
    check "set-up" inside meson setup --reconfigure --cross-file tests/platforms/arm64.ini -Dwerror=true -Dtests=enabled \
        -Doptimization=1 /build || return
    check "the product" inside ninja -C /build -j "$(nproc)" product || return
    check "a loopback" inside qemu-aarch64 /build/spindrift perf write --size 1MiB --verify --seconds 1
    # qemu-user ignores the advice that keeps keys out of core dumps.
    for name in "${protocol_tests[@]}"; do
        check "$name" inside GTEST_FILTER='-KeyMemory.*' meson test -C /build --print-errorlogs \
            --timeout-multiplier 3 "$name"
    done
}

mkdir -p "$folder"
for platform in "$@"; do
    case $platform in
    debian13) debian13 ;;
    arm64) arm64 ;;
    *) echo "dev: there is no platform '$platform'. The platforms are: debian13 arm64" >&2 && exit 2 ;;
    esac
done
echo "$passed passed, $failed failed"
((failed == 0))
