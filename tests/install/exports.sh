#!/usr/bin/env bash
# Usage: exports.sh LIBRARY [PLUG-IN...]
# exports.txt has a bare name on each line. What is exported is released for good, so a name never leaves it.
source "$(dirname "$0")/support.sh"
export LC_ALL=C.UTF-8

exports() { nm --dynamic --defined-only --format=just-symbols "$1" | grep -vx 'SPINDRIFT_[0-9.]*' | sort; }
declared() { cat "$root"/include/spindrift/*.h | grep -zoP '\nSPINDRIFT_API[^(]*\K\bspindrift_\w+(?=\()' | tr '\0' '\n' | sort; }

sed 's/$/@@SPINDRIFT_0/' "$here/exports.txt" | sort | diff -u --label exports.txt --label "$1" - <(exports "$1") ||
    fail "the library's exports are not those of tests/install/exports.txt"
sort "$here/exports.txt" | diff -u --label exports.txt --label headers - <(declared) ||
    fail "the headers declare other functions than tests/install/exports.txt lists"
while read -r name; do
    grep -q "^|.*\`$name\`" "$root/docs/reference.md" || fail "docs/reference.md has no row for $name"
done <"$here/exports.txt"

for plugin in "${@:2}"; do
    expected=fi_prov_ini
    [[ $plugin != *libnccl-net* ]] || expected=$(printf 'ncclNetPlugin_v%s\n' {8..12} | sort)
    [[ $(exports "$plugin" | sed 's/@.*//') == "$expected" ]] || fail "$plugin exports: $(exports "$plugin")"
done
