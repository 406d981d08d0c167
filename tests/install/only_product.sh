#!/usr/bin/env bash
# A plain `meson setup` leaves nothing for `meson install` to build but the product.
source "$(dirname "$0")/support.sh"
expect 'Build targets in project' meson setup "$scratch/build" "$root"
others=$(jq -r '.[].output | select(test("^(tests|benchmarks)/"))' "$scratch/build/compile_commands.json")
[[ -z $others ]] || fail "it also builds: $others"
