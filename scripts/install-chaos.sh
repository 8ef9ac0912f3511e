#!/bin/sh
# Install what the fault campaign needs: namespaces, a small disk, and a compiler for its clock.
set -eu

packages=
for pair in unshare:util-linux mount:mount cc:gcc; do
    command -v "${pair%:*}" >/dev/null || packages="$packages ${pair#*:}"
done
echo '#include <time.h>' | cc -E - >/dev/null 2>&1 || packages="$packages libc6-dev"
[ -z "$packages" ] && exit 0

if command -v apt-get >/dev/null; then
    [ "$(id -u)" = 0 ] && sudo= || sudo=sudo
    echo "Installing for the fault campaign: $sudo apt-get install$packages"
    $sudo apt-get update --quiet
    $sudo env DEBIAN_FRONTEND=noninteractive apt-get install --yes --quiet $packages && exit 0
fi

echo "Install these, or your system's like, and run make again:$packages" >&2
exit 1
