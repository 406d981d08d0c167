#!/usr/bin/env bash
# Usage: pip.sh [wheel] [git]
# Installs the last commit with pip, from a wheel and from a git URL, each into an environment of its own. Then it
# deletes the clone, and runs the examples. Debian's packages stand in for an index, so it needs no network.
source "$(dirname "$0")/support.sh"
unset PYTHONPATH LD_LIBRARY_PATH
(($#)) || set -- wheel git
export PIP_NO_INDEX=1 PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 TMPDIR=$scratch
# With a build folder of the usual name, ccache has the objects.
building=(--no-build-isolation --config-settings=builddir=build "--config-settings=compile-args=-j${JOBS:-$(nproc)}")
[[ -z ${MESON_OPTIONS:-} ]] || building+=("--config-settings=setup-args=$MESON_OPTIONS")

cd "$scratch"
git clone --quiet "file://$root" clone
cp clone/apps/examples/*.py .
for way in "$@"; do
    [[ $way == @(wheel|git) ]] || fail "there is no way '$way'. The ways are: wheel git"
    /usr/bin/python3 -m venv --system-site-packages --without-pip "$way"
    pip=("$way/bin/python" -m pip)
    if [[ $way == wheel ]]; then
        expect 'Successfully built spindrift' "${pip[@]}" wheel "${building[@]}" --wheel-dir wheels ./clone
        expect 'Successfully installed spindrift' "${pip[@]}" install --ignore-installed wheels/spindrift-*.whl
    else
        expect 'Successfully installed spindrift' "${pip[@]}" install --ignore-installed "${building[@]}" "git+file://$scratch/clone"
    fi
done
rm -rf clone wheels

for way in "$@"; do
    python=$way/bin/python
    expect "$scratch/$way/" "$python" -c 'import spindrift; print(spindrift.__file__)'
    [[ $(readelf --dynamic "$way"/lib/*/site-packages/spindrift/_native.*.so) != *@(libspindrift|RUNPATH)* ]] ||
        fail "the module looks for files outside its package"
    expect spindrift.torch_backend:register "$python" -c \
        'from importlib.metadata import entry_points; print(entry_points(group="torch.distributed.backends"))'
    expect 'their sum is 524288' "$python" tensor.py
    expect 'prompt 3 has 262144 bytes, all right' "$python" kv_pages.py
    expect 'Success' mypy --strict --python-executable "$python" tensor.py
done
