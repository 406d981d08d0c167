#!/usr/bin/env bash
# Usage: staged.sh BUILD-FOLDER PREFIX LIBDIR [ARGUMENTS OF use.sh]
# Installs a finished build into a temporary folder, and uses it there.
source "$(dirname "$0")/support.sh"

# Meson's log of the last install is what `ninja uninstall` removes, so the user's own is put back.
log=$1/meson-logs/install-log.txt
[[ ! -f $log ]] || cp "$log" "$scratch/log"
meson install -C "$1" --no-rebuild --quiet --destdir "$scratch/root"
if [[ -f $scratch/log ]]; then cp "$scratch/log" "$log"; else rm "$log"; fi

prefix=$scratch/root$2
libraries=$(cd "$prefix" && realpath "$3")
packages=$(find "$scratch/root" -type d -name spindrift.dist-info -printf %h)
PYTHONPATH=$packages PATH=$prefix/bin:$PATH LD_LIBRARY_PATH=$libraries FI_PROVIDER_PATH=$libraries/libfabric \
    PKG_CONFIG_PATH=$libraries/pkgconfig PKG_CONFIG_SYSROOT_DIR=$scratch/root "$here/use.sh" "${@:4}"
