#!/usr/bin/env bash
# Usage: manual.sh TOOL MAN-PAGE BASH-COMPLETION ZSH-COMPLETION
# The page and the scripts know every command and flag that the tool's help lists.
source "$(dirname "$0")/support.sh"
export LC_ALL=C.UTF-8
tool=$(realpath "$1") page=$(realpath "$2") zsh_script=$(realpath "$4")
# shellcheck disable=SC1090 # the build writes it
source "$3"
cd "$scratch"
mkdir folder
touch 'my file.pcap'

# Prints what bash offers for the last of these words.
offers() (
    set +eu
    COMP_WORDS=(spindrift "$@") COMP_CWORD=$#
    _spindrift
    printf '%s\n' "${COMPREPLY[@]}" | sort -u | paste -sd ' '
)

expect_offers() { [[ $(offers "${@:2}") == "$1" ]] || fail "for '${*:2}' bash offers '$(offers "${@:2}")', not '$1'"; }
expect_offers 'loopback' lo
expect_offers 'build check list' cc ''
expect_offers 'send serve' perf se
expect_offers '--peer-timeout' perf write --peer-t
expect_offers 'auto inline worker' perf serve --progress ''
expect_offers 'inline' loopback --progress = i
expect_offers 'nscc nscc+rccc' sim --cc ns
expect_offers 'my file.pcap' decode m
expect_offers 'folder' loopback --stats-dir ''
expect_offers '' perf --depth ''
expect_offers '' nonsense ''

groff -ww -man -Tascii -P-cbou -rLL=500n "$page" >page.txt 2>warnings
[[ ! -s warnings ]] || fail "$(cat warnings)"
zsh -n "$zsh_script"

mapfile -t commands < <("$tool" --help | sed -nE 's/^  +([a-z-]+( [a-z-]+)?)  +[A-Z].*/\1/p')
((${#commands[@]} > 10)) || fail "the help lists only: ${commands[*]}"
for command in "${commands[@]}"; do
    read -ra words <<<"$command"
    grep -qE "^   spindrift $command( [A-Z]|$)" page.txt || fail "the page lacks '$command'"
    flags=$("$tool" "${words[@]}" --help | grep -oE '^  -[^ ]+' | grep -oE -- '--[^,]+' | sort)
    expect_offers "$(paste -sd ' ' <<<"$flags")" "${words[@]}" --
    missing=$(comm -23 - <(grep -oE -- '--[a-z0-9-]+' page.txt | sort -u) <<<"$flags")
    [[ -z $missing ]] || fail "the page lacks these flags of '$command': $missing"
done
