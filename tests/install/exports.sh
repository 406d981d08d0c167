#!/usr/bin/env bash
# Usage: exports.sh LIBRARY [PROVIDER]
# What is exported is released for good, so a function is added to exports.txt on purpose and never leaves it.
source "$(dirname "$0")/support.sh"
export LC_ALL=C.UTF-8

exports() { nm --dynamic --defined-only --format=just-symbols "$1" | grep -vx 'SPINDRIFT_[0-9.]*' | sort; }

sort "$here/exports.txt" | diff --label exports.txt --label "$1" -u - <(exports "$1") ||
    fail "the library's exports are not those of tests/install/exports.txt"

if (($# > 1)); then
    [[ $(exports "$2" | sed 's/@.*//') == fi_prov_ini ]] || fail "the provider exports: $(exports "$2")"
fi
