#!/bin/sh
# Install the programs that some tests drive. Without one, its tests skip and say so.
set -eu

prefix="$PWD/.venv/tools"
PATH="$PATH:$prefix/usr/sbin:/usr/sbin:/sbin"

# Of these PROGRAM:PACKAGE pairs, the packages whose program is not there.
missing() {
    for pair; do
        command -v "${pair%:*}" >/dev/null || printf '%s ' "${pair#*:}"
    done
}

clients=$(missing bwrap:bubblewrap ip:iproute2 nsenter:util-linux mount:mount ssh:openssh-client openssl:openssl \
    curl:curl chromium:chromium)
daemons=$(missing nginx:nginx pgbouncer:pgbouncer)
[ -z "$clients$daemons" ] && exit 0

[ "$(id -u)" = 0 ] && sudo= || sudo="sudo -n"
apt="$sudo env DEBIAN_FRONTEND=noninteractive apt-get --yes --quiet --no-install-recommends"

# Installing a daemon's package would start it. So it is unpacked, and only its libraries installed.
unpack() (
    mkdir -p "$prefix" && cd "$prefix" && apt-get download --quiet "$1" || exit
    libraries=$(dpkg-deb --field "$1"_*.deb Depends | tr , '\n' | grep '^ *lib' | paste -sd, -)
    $apt satisfy "$libraries" && dpkg-deb --extract "$1"_*.deb . && rm "$1"_*.deb
)

install() {
    command -v apt-get >/dev/null || return
    echo "Installing for the tests, with apt-get: $clients$daemons"
    $apt update || return
    [ -z "$clients" ] || $apt install $clients || return
    for daemon in $daemons; do
        unpack "$daemon" || return
    done
}

install || echo "Some tests will skip, unless you install: $clients$daemons" >&2
