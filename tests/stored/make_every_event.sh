#!/bin/sh
# Store a small ledger that holds every event type, in every-event/NAME: make_every_event.sh NAME
# Use a new NAME when a release adds a type. A folder that has been released is never made again.
set -eu
name=${1:?give the folder a name, such as 1}
repository=$(realpath "$(dirname "$0")/../..")
[ -n "${INSIDE:-}" ] || exec unshare --user --map-root-user --uts --mount env -i INSIDE=1 \
    PATH=/usr/bin:/bin PYTHON="${PYTHON:-$repository/.venv/bin/python}" sh "$0" "$@"

# A host, a user and a home that are nobody's, so that the ledger holds nothing of this machine.
hostname example
mount -t tmpfs tmpfs /srv
mkdir /srv/ann
echo 'ann:x:1000:1000::/srv/ann:/bin/sh' > /srv/passwd
echo 'lab:x:1000:' > /srv/group
mount --bind /srv/passwd /etc/passwd
mount --bind /srv/group /etc/group
cd /srv/ann
export HOME=$PWD JOBLEDGER_HOME=$PWD/home
exec unshare --user --map-user=1000 --map-group=1000 "$PYTHON" -c '
import sys
sys.path.append(sys.argv[1])
from tests.stored.every_event import store
store(sys.argv[2])' "$repository" "$repository/tests/stored/every-event/$name"
