#!/usr/bin/env bash
# Usage: subproject.sh [--set-up-only]
# A C project with Spindrift as its subproject gets the library and nothing else, and keeps its own options.
source "$(dirname "$0")/support.sh"
cd "$scratch"
mkdir subprojects
ln -s "$root" subprojects/spindrift
cp "$root/apps/examples/counter.c" .
cat >meson.build <<'END'
project('parent', 'c')
executable('shared', 'counter.c', dependencies: dependency('spindrift', fallback: 'spindrift'))
executable('static', 'counter.c', dependencies: dependency('spindrift', static: true))
END
expect 'Build targets in project' meson setup --force-fallback-for=spindrift build

holds() { meson introspect build "$1" | jq -e "$2" >/dev/null || fail "$3"; }
holds --targets 'map(select(.type == "executable").name) | sort == ["shared", "static"]' "programs of ours are built"
holds --tests 'length == 0' "our tests are added to the parent's"
holds --buildoptions 'any(.name == "buildtype" and .value == "debug")' "the parent's build type is changed"
flags_of() { jq -r --arg file "$1" 'first(.[] | select(.file | endswith($file))).command' build/compile_commands.json; }
[[ $(flags_of counter.c) != *@(-std=|-march|-Wconversion|-fvisibility|spindrift/lib)* ]] ||
    fail "the parent is compiled with our flags: $(flags_of counter.c)"
[[ $(flags_of engine.cpp) == *-std=c++20* ]] || fail "the library is not compiled as C++20: $(flags_of engine.cpp)"

[[ ${1-} != --set-up-only ]] || exit 0
ninja -C build -j "$(nproc)" >build.log || fail "$(cat build.log)"
expect 'the counter is 10' build/shared
expect 'the counter is 10' build/static
