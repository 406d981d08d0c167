#!/usr/bin/env bash
# Usage: run.sh FOLDER [debian13] [arm64]
# Builds and tests in roots that it keeps in FOLDER: on Debian 13, and from Debian 12 for arm64 under qemu-user.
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

# Takes a name and a command, whose output is shown only if it fails.
check() {
    local started=$SECONDS
    if "${@:2}" >"$folder/$platform.log" 2>&1; then
        echo "ok      $platform: $1 ($((SECONDS - started)) s)"
    else
        grep -vE '^\[( RUN|  +OK|-+\]|[0-9]+/)' "$folder/$platform.log" | tail -n 100
        echo "FAILED  $platform: $1"
        return 1
    fi
}

# Takes the suite, and options for mmdebstrap.
make_root() {
    [[ -f $folder/$platform/whole ]] && return
    rm -rf --one-file-system "${folder:?}/$platform"
    mmdebstrap --variant=apt --skip=cleanup/apt/lists --dpkgopt=force-unsafe-io "${@:2}" "$1" "$folder/$platform" &&
        touch "$folder/$platform/whole"
}

# Runs a command in the root, from a read-only view of the sources. The mounts end with it.
# A chroot would not do for tests that enter a mount namespace.
inside() {
    # shellcheck disable=SC2016 # for the inner shell
    unshare --mount sh -ec '
        root=$1
        mount --bind "$root" "$root"
        mkdir -p "$root/spindrift"
        mount --bind -o ro "$2" "$root/spindrift"
        for part in dev proc sys; do mount --rbind "/$part" "$root/$part"; done
        shift 2
        cd "$root"
        pivot_root . mnt
        exec env -i -C /spindrift PATH=/usr/sbin:/usr/bin HOME=/root BUILD_DIR=/build "$@"' - "$folder/$platform" "$source" "$@"
}

# To compile only once, all that follows the packages uses their build folder.
debian13() {
    local built=(env -C /build/deb/spindrift BUILD_DIR=build-debian)
    check "a root" make_root trixie --include=iproute2 || return
    check "./dev deb" inside DEB_CXXFLAGS_APPEND=-Werror DEB_CXXFLAGS_STRIP=-g ./dev deb || return
    check "./dev run" inside "${built[@]}" ./dev run
    check "set-up" inside "${built[@]}" meson configure build-debian -Dtests=enabled || return
    for name in "${quick_tests[@]}"; do
        check "$name" inside "${built[@]}" meson test -C build-debian --print-errorlogs "$name"
    done
}

arm64() {
    local libraries=(bpf csv dpdk edit elf fabric fmt gtest icu isal pcap ssl tomlplusplus xdp)
    local packages=(clang crossbuild-essential-arm64 libcli11-dev meson nlohmann-json3-dev pkgconf:arm64 prometheus-cpp-dev:arm64 qemu-user)
    for name in "${libraries[@]}"; do packages+=("lib$name-dev:arm64"); done
    check "a root" make_root bookworm --architectures=amd64,arm64 --include="${packages[*]}" || return
    check "set-up" inside meson setup --cross-file tests/platforms/arm64.ini -Dwerror=true -Dtests=enabled \
        -Doptimization=1 /build || return
    check "the product" inside ninja -C /build -j "$(nproc)" product || return
    check "a loopback" inside qemu-aarch64 /build/spindrift perf write --size 1MiB --verify --seconds 1
    # qemu-user ignores the advice that keeps keys out of core dumps.
    for name in "${protocol_tests[@]}"; do
        check "$name" inside GTEST_FILTER='-KeyMemory.*' meson test -C /build --print-errorlogs \
            --timeout-multiplier 3 "$name"
    done
}

for platform in "$@"; do
    [[ $platform == @(debian13|arm64) ]] && continue
    echo "dev: there is no platform '$platform'. The platforms are: debian13 arm64" >&2
    exit 2
done
mkdir -p "$folder"
# Side by side, so that each has the cores while the other installs or waits.
for platform in "$@"; do
    case $platform in
    debian13) debian13 & ;;
    arm64) arm64 & ;;
    esac
done | tee "$folder/results.log"
passed=$(grep -cE '^ok      (debian13|arm64): ' "$folder/results.log")
failed=$(grep -cE '^FAILED  (debian13|arm64): ' "$folder/results.log")
echo "$passed passed, $failed failed"
((passed > 0 && failed == 0))
