"""Files of Kubernetes manifests, in which each TFJob and PyTorchJob is a job."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from jobledger.adapters.formats.source import Format, Reading, Source

if TYPE_CHECKING:
    from jobledger.adapters.formats.kubeflow.node import Node

_VERSION = re.compile(
    r"""(?im)^([ \t-]*|.*[{,]\s*)["']?apiVersion["']?\s*:\s*["']?[\w.]*kubeflow\.org/"""
)
_SCRIPT = re.compile(r"(?m)\A#!|^#(?:PBS|SBATCH)\b")
_LIST = re.compile(r"(?m)\A\s*\{|^kind:[ \t\"']*\w*List\b")
#: They would run something, so leaving them out changes what the file means.
_WORKLOAD = re.compile(r"\w*Job|Pod|Deployment|StatefulSet|Experiment|Workflow")


def recognise(source: Source) -> int:
    """A script or a native job may hold a manifest for kubectl."""
    if "kubeflow.org/" not in source.text.lower() or _SCRIPT.search(source.text):
        return 0
    indents = [found[1] for found in _VERSION.finditer(source.text)]
    return 80 if "" in indents or (indents and _LIST.search(source.text)) else 30 * bool(indents)


def read(source: Source) -> Reading:
    from jobledger.adapters.formats import yaml_tree
    from jobledger.adapters.formats.kubeflow.jobs import KINDS, job
    from jobledger.adapters.formats.kubeflow.node import Node
    from jobledger.adapters.formats.placeholders import as_yaml_value, unfilled

    if found := as_yaml_value(source.text):
        raise source.error(found[0], unfilled(found[1]))
    trees = zip(yaml_tree.load(source, ()), yaml_tree.load(source, ("spec",)), strict=True)
    documents = [Node(source, (number,), *pair) for number, pair in enumerate(trees)]
    specs, warnings = [], list[str]()
    for manifest in _manifests(documents):
        kind = manifest.need("kind")
        if kind.text() in KINDS:
            specs.append(job(manifest, warnings))
        elif _WORKLOAD.fullmatch(kind.text()) or kind.text().lower() in map(str.lower, KINDS):
            remedy = "Jobledger reads the kinds TFJob and PyTorchJob; write it as a native job file"
            raise kind.error(f"{kind.text()} is not read: {remedy}")
        else:
            warnings.append(kind.at(f"this {kind.text()} is not a job: make it with kubectl apply"))
    if not specs:
        found_kinds = ", ".join(repr(each.get("kind").written) for each in _manifests(documents))
        raise source.error(None, f"none of its kinds is TFJob or PyTorchJob: [{found_kinds}]")
    return Reading("kubeflow", specs, warnings)


def _manifests(documents: "list[Node]") -> "Iterator[Node]":
    for document in filter(None, documents):
        is_list = document.need("kind").text().endswith("List")
        yield from document.get("items").each() if is_list else [document]


FORMAT = Format(recognise, read)
