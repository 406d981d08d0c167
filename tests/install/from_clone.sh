#!/usr/bin/env bash
# Usage: from_clone.sh meson|debian
# Before a release, as root: clones the last commit, installs it one way on a throw-away machine, deletes the sources,
# and uses what was installed.
if [[ ${1-} != @(meson|debian) ]]; then
    echo "Usage: $0 meson|debian" >&2
    exit 2
fi
if [[ ${2-} != --inside ]]; then
    "$(dirname "$0")/../../dev" packages || exit # the throw-away machine has no network
    exec "$(dirname "$0")/sandbox.sh" "$0" "$1" --inside
fi
source "$(dirname "$0")/support.sh"

cd "$scratch"
git clone --quiet "file://$root" spindrift
cp -r spindrift/tests/install checks
cd spindrift
export CCACHE_BASEDIR=$scratch
if [[ $1 == meson ]]; then
    # shellcheck disable=SC2086 # the options are separate words
    meson setup build ${MESON_OPTIONS:-}
    meson compile -C build -j "$(nproc)"
    meson install -C build
    ldconfig
else
    ./dev deb
    mkdir ../packages
    cp build/deb/*spindrift*_* ../packages
    # Container images tell dpkg to leave manuals out.
    apt-get install -y --no-install-recommends -o 'DPkg::Options::=--path-include=*' ./build/deb/*.deb
fi
cd "$scratch"
rm -rf spindrift
mount -t tmpfs tmpfs "$root"
checks/use.sh
[[ $1 == meson ]] || lintian --allow-root --fail-on error,warning packages/*.changes
