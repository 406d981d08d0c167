#!/usr/bin/env bash
# Usage: use.sh [--no-provider] [--no-nccl] [--no-python]
# Does what a new user does with the copy of Spindrift that the environment finds, using no file of the source tree.
source "$(dirname "$0")/support.sh"
export LC_ALL=C.UTF-8
cd "$scratch"
share=$(dirname "$(command -v spindrift)")/../share
examples=$share/doc/spindrift/apps/examples

expect RX-packets: spindrift loopback --seconds 0.2
expect RX-packets: spindrift loopback --seconds 0.1 --cc "$share/spindrift/cc/swift.bpf.o"
expect Wrote spindrift cc build "$share/spindrift/cc/nscc.c" --output mine.bpf.o
expect RX-packets: spindrift loopback --seconds 0.1 --cc mine.bpf.o

read -ra flags < <(pkg-config --cflags --libs spindrift)
read -ra static_flags < <(pkg-config --static --cflags --libs spindrift | sed 's/-lspindrift/-l:libspindrift.a/')
strict=(-Wall -Wextra -Wpedantic -Werror)
cc -std=c11 "${strict[@]}" "$examples/counter.c" "${flags[@]}" -o counter
expect 'the counter is 10' ./counter
c++ -std=c++20 "${strict[@]}" "$examples/hello.cpp" "${flags[@]}" -o hello
expect 'ok: Hello over Ultra Ethernet' ./hello

# The whole archive, so that a library missing from the pkg-config file shows whichever part needs it.
cc "$examples/counter.c" -Wl,--whole-archive -l:libspindrift.a -Wl,--no-whole-archive "${static_flags[@]}" -o static
[[ $(readelf --dynamic static) != *libspindrift* ]] || fail "the static program needs the shared library"
expect 'the counter is 10' ./static

for header in "$share"/../include/spindrift/*.h; do
    cc -std=c11 -Wall -Werror -fsyntax-only -x c "$header" "${flags[@]}"
done

expect 'spindrift - ' env MANPATH="$share/man" man spindrift
expect _spindrift bash -c "source '$share/bash-completion/completions/spindrift' && complete -p spindrift"
[[ $* == *--no-provider* ]] || expect 'provider: spindrift' fi_info -p spindrift

python=${PYTHON:-/usr/bin/python3}
[[ $* == *--no-nccl* ]] || expect "b'spindrift'" "$python" -c \
    'import ctypes; print(ctypes.c_char_p.in_dll(ctypes.CDLL("libnccl-net-spindrift.so"), "ncclNetPlugin_v12").value)'
if [[ $* != *--no-python* ]]; then
    expect 'their sum is 524288' "$python" "$examples/tensor.py"
    expect torch_backend "$python" -c 'import importlib.metadata as m; print(m.distribution("spindrift").entry_points)'
fi
