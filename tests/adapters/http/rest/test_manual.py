"""docs/http.md: its examples run, and it names every route."""

import os
import shutil

from tests.conftest import lacking
from tests.test_docs import DOCS, blocks, shell

PAGE = DOCS / "http.md"


def test_the_examples_run(served, ledger, monkeypatch):
    if not shutil.which("curl"):
        lacking("curl is not installed")
    monkeypatch.setattr(os, "environ", served.env() | {"no_proxy": "127.0.0.1"})
    printed = shell("set -e\n" + "".join(blocks(PAGE, "sh")))
    assert "3\n3\n" in printed and '"next":"2[2]"' in printed
    assert '"cancelled":50' in printed and '\ndata: {"position":' in printed
    assert ledger.experiment(1).best().value == 0.25
    assert [each.approval for each in ledger.models()] == ["Approved"]


def test_every_resource_route_is_named(ann):
    lines = [
        f"`{method.upper()} {path.removeprefix('/v1')}`"
        for path, operations in ann.document["paths"].items()
        for method, operation in operations.items()
        if operation["tags"][0] not in ("port", "webhooks", "monitoring")
    ]
    assert lines and [line for line in lines if line not in PAGE.read_text()] == []
