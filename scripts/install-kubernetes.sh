#!/bin/sh
# Install etcd and kube-apiserver for the tests. Without them, the Kubernetes tests skip.
set -eu

prefix="$PWD/.venv/kubernetes"

found() {
    (
        PATH="$prefix/bin:$PATH"
        command -v etcd && command -v kube-apiserver
    ) >/dev/null
}

found && exit 0

for conda in micromamba mamba conda; do
    if command -v "$conda" >/dev/null; then
        echo "Installing conda-forge's etcd and kube-apiserver into .venv/kubernetes with $conda."
        "$conda" create --yes --quiet --prefix "$prefix" --override-channels \
            --channel conda-forge etcd 'kubernetes-server>=1.32' && found && exit 0
    fi
done

echo "The Kubernetes tests will skip: put etcd and kube-apiserver, or micromamba, on PATH." >&2
