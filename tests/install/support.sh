# shellcheck shell=bash
# Sourced by the scripts beside it. Gives each a scratch folder, and the same result whatever the caller has set.
set -euo pipefail
unset "${!SPINDRIFT_@}"

here=$(dirname "$(realpath "${BASH_SOURCE[0]}")")
# shellcheck disable=SC2034 # for the scripts
root=$(realpath "$here/../..")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

fail() {
    echo "FAILED: $*" >&2
    exit 1
}

# Takes a text, and a command that must succeed and print it.
expect() {
    local text=$1 output
    shift
    output=$("$@" 2>&1) || fail "$* ended with status $?:"$'\n'"$output"
    [[ $output == *"$text"* ]] || fail "$* did not print '$text':"$'\n'"$output"
    echo "ok: $*"
}
