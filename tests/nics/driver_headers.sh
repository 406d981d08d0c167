#!/usr/bin/env bash
# Usage: driver_headers.sh FOLDER
# Debian has the headers that a DPDK driver needs only in DPDK's source package. This unpacks them, without root.
set -euo pipefail

folder=$(realpath "$1")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
mkdir -p lists/partial
# shellcheck disable=SC2016 # apt fills these in
apt-get indextargets --format 'deb-src $(REPO_URI) $(RELEASE) main' 'Origin: Debian' | sort -u >sources.list
apt=(apt-get -qq -o "Dir::Etc::SourceList=$scratch/sources.list" -o Dir::Etc::SourceParts=-
    -o "Dir::State::Lists=$scratch/lists" -o "Dir::Cache=$scratch" -o "APT::Sandbox::User=$(id -un)")
"${apt[@]}" update
# Their layout holds for all of a stable release.
"${apt[@]}" source --download-only dpdk >/dev/null
tar -xmf dpdk_*.orig.tar.xz -C "$folder" --transform 's|.*/||' --wildcards '*/lib/ethdev/ethdev_driver.h' \
    '*/lib/eal/include/bus_driver.h' '*/lib/eal/include/dev_driver.h'
