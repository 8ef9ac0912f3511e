#!/bin/sh
# Install Slurm and sshd for the tests, which start their own. Without them, those tests skip.
set -eu

PATH="$PATH:/usr/sbin"
missing=
want() { command -v "$2" >/dev/null || missing="$missing $1"; }
want munge munged
want slurmctld slurmctld
want slurmd slurmd
want slurm-client sbatch
want openssh-server sshd
want openssh-client ssh
[ -n "$missing" ] || exit 0

if [ "$(id -u)" != 0 ] || ! command -v apt-get >/dev/null; then
    echo "The Slurm tests will skip: they need root, and Debian's$missing." >&2
    exit 0
fi

# Debian starts a package's daemon as it installs it, unless this program says no.
policy=/usr/sbin/policy-rc.d
if [ ! -e "$policy" ]; then
    trap 'rm -f "$policy"' EXIT
    trap 'exit 1' HUP INT TERM
    printf '#!/bin/sh\nexit 101\n' >"$policy"
    chmod +x "$policy"
elif "$policy" slurmd start || [ $? != 101 ]; then
    echo "The Slurm tests will skip: $policy would let daemons start. Install$missing." >&2
    exit 0
fi

echo "Installing for the tests, with no daemon started:$missing"
apt-get update --quiet=2
# shellcheck disable=SC2086
DEBIAN_FRONTEND=noninteractive apt-get install --yes --quiet=2 --no-install-recommends $missing

# Nor may they start at the next boot.
for package in $missing; do
    case "$package" in
    *-client) continue ;;
    openssh-server) package=ssh ;;
    esac
    update-rc.d "$package" disable 2>/dev/null || true
    systemctl disable "$package" 2>/dev/null || true
done
