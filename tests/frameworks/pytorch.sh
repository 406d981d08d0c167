#!/usr/bin/env bash
# Usage, as root: pytorch.sh BUILD_FOLDER [install | test [PYTEST ARGS] | bench [ARGS]]
# Installs PyTorch from conda-forge into the build folder, and this checkout's package beside it. Then runs the tests
# and the benchmark on two hosts of their own. `test` and `bench` use what is installed.
set -euo pipefail

fail() { echo "pytorch.sh: $*" >&2 && exit 2; }

[[ $# -ge 1 && -d $1 ]] || fail "give the build folder"
here=$(dirname "$(realpath "$0")")
folder=$(realpath "$1")/frameworks
prefix=$folder/pytorch
python=$prefix/bin/python
unset "${!SPINDRIFT_@}"

install() {
    if [[ ! -x $python ]]; then
        command -v micromamba >/dev/null || fail "installing PyTorch needs micromamba, from conda-forge"
        micromamba create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge \
            'pytorch=2.14.*=cpu_*' numpy pytest pip pybind11 meson-python
    fi
    PATH=$prefix/bin:$PATH "$python" -m pip install --quiet --root-user-action ignore --force-reinstall \
        --no-index --no-build-isolation --config-settings "build-dir=$folder/pytorch-wheel" \
        --config-settings "compile-args=-j${JOBS:-$(nproc)}" "$here/../.."
}

on_hosts() {
    ((EUID == 0)) || fail "making hosts needs root"
    [[ -x $python ]] || fail "PyTorch is not installed: run './dev frameworks pytorch'"
    "$here/mpi_hosts.sh" env PYTHONDONTWRITEBYTECODE=1 "$python" "$@"
}

run_tests() { on_hosts -m pytest --verbose -rP -p no:cacheprovider --basetemp "$folder/pytorch-tests" "$here/pytorch" "$@"; }
run_benchmark() { on_hosts "$here/pytorch/bench.py" "$@"; }

case ${2:-all} in
all) install && run_tests && run_benchmark ;;
install) install ;;
test) run_tests "${@:3}" ;;
bench) run_benchmark "${@:3}" ;;
*) fail "there is no step '$2'" ;;
esac
