#!/bin/sh
# Install PostgreSQL's programs, unless Jobledger finds some already.
set -eu

found() {
    .venv/bin/python -c 'from jobledger.store import programs; programs.find()' 2>/dev/null
}

found && exit 0

for conda in micromamba mamba conda; do
    if command -v "$conda" >/dev/null; then
        echo "PostgreSQL was not found. Installing conda-forge's into .venv/postgresql with $conda."
        "$conda" create --yes --quiet --prefix "$PWD/.venv/postgresql" \
            --override-channels --channel conda-forge postgresql && found && exit 0
    fi
done

if command -v apt-get >/dev/null; then
    [ "$(id -u)" = 0 ] && sudo= || sudo=sudo
    echo "PostgreSQL was not found. Installing this system's package: $sudo apt-get install postgresql"
    $sudo apt-get update --quiet
    $sudo env DEBIAN_FRONTEND=noninteractive apt-get install --yes --quiet postgresql
    found && exit 0
fi

echo "Install PostgreSQL 14 or later, put its initdb on PATH, and run make again." >&2
exit 1
