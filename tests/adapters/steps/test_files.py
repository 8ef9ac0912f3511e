"""Inputs from S3 and from manifests, outputs stored all or none, and names that lead elsewhere."""

import os
import re
import shutil

import pytest
from msgspec import json

from jobledger.adapters.steps import buckets
from jobledger.adapters.storage.server import Unwanted
from jobledger.domain.errors import BadInput
from jobledger.domain.job.work import PropertyFile
from tests.adapters.steps.runs import TRAIN, pack, processing, texts, transform

OUT = "/opt/ml/processing/out"


def manifest(prefix, *names):
    return json.encode([{"prefix": prefix}, *names])


def test_an_input_that_is_not_mapped_comes_from_s3(on_host, s3, workdir):
    for name in ("/in/a", "/in/deep/é b*", "/in-2/c", "/in/folder/", "/other"):
        s3.write(name, name.encode())
    request = processing(source=f"{s3.url}/in")
    on_host("Processing", request)
    assert texts("out") == {"a": "/in/a", "deep/é b*": "/in/deep/é b*", "in-2/c": "/in-2/c"}
    assert on_host("Processing", request).cached
    s3.write("/in/a", b"other")
    assert not on_host("Processing", request).cached
    assert (workdir / "out/a").read_text() == "other"

    before = s3.contents()
    with pytest.raises(BadInput, match="only a run on SageMaker writes to S3"):
        on_host("Processing", processing(source=f"{s3.url}/in", sink=f"{s3.url}/out"))
    assert s3.contents() == before


def test_what_s3_cannot_give_is_named(on_host, s3, monkeypatch):
    s3.write("/in/../../x", b"")
    for uri, words in [
        (f"{s3.url}/in/", "has . or .. in its key"),
        (f"{s3.url}/no", "has no file"),
    ]:
        assert words in on_host.failure("Processing", processing(source=uri))
    reason = on_host.failure("Processing", processing(source="s3://absent/x"))
    assert re.search("there is no bucket absent.*--map s3://absent=DIR", reason)
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    assert "has no keys" in on_host.failure("Processing", processing(source=s3.url))


def test_a_manifest_names_its_files_in_a_directory_or_in_s3(on_host, s3, workdir):
    request = processing(source="s3://b/list", S3DataType="ManifestFile")
    (workdir / "in/x").mkdir(parents=True)
    for name in ("x/a", "x/unlisted"):
        (workdir / "in" / name).write_text("mapped")
    (workdir / "list").write_bytes(b"\xef\xbb\xbf" + manifest("s3://b/in/", "x/a") + b"\r\n")
    on_host("Processing", request)
    assert texts("out") == {"x/a": "mapped"}
    s3.write("/x/a", b"from S3")
    (workdir / "list").write_bytes(manifest(f"{s3.url}/", "x/a"))
    on_host("Processing", request)
    assert texts("out") == {"x/a": "from S3"}
    for text, words in [
        (manifest("s3://b/in/", "../list"), "in the manifest s3://b/list"),
        (manifest(f"{s3.url}/", "absent"), "S3 has no"),
        (b'["x/a"]', "is not a manifest"),
    ]:
        (workdir / "list").write_bytes(text)
        assert words in on_host.failure("Processing", request)


def test_a_step_that_fails_or_leaves_a_stray_link_stores_nothing(on_host, workdir):
    (workdir / "in").write_text("x")
    for line, words in [
        ("exit 3", "status 3"),
        (f"ln -s {workdir}/in {OUT}/link", "link leads out of its directory"),
        (f"ln -s /opt/ml/processing/in/in {OUT}/link", "link leads to no file here"),
        (f"rm -r {OUT}; ln -s {workdir} {OUT}", "out of /opt/ml"),
    ]:
        assert words in on_host.failure("Processing", processing(f"echo > {OUT}/half; {line}"))
    assert os.listdir(workdir) == ["in"]


def test_links_and_archives_cannot_lead_out_of_their_directories(on_host, workdir, tmp_path):
    (workdir / "in").write_text("x")
    (workdir / "out").symlink_to(tmp_path)
    assert "a symbolic link leads s3://b/out" in on_host.failure("Processing", processing())
    (workdir / "out").unlink()
    pack("code.tgz", {"../../../../escaped": ""})
    assert "in s3://b/code.tgz, '../../../../escaped' is not" in on_host.failure("Training", TRAIN)
    assert not list(tmp_path.rglob("escaped"))


def test_what_cannot_work_is_refused_before_anything_runs(ledger, on_host):
    def with_output(name):
        request = processing()
        request["ProcessingOutputConfig"]["Outputs"][0]["OutputName"] = name
        return request

    for arguments, options, words in [
        ([processing(sink="s3://b/../x")], {}, "has . or .. in its key"),
        ([processing(LocalPath="/opt/ml/../x")], {}, "must be inside /opt/ml"),
        ([processing()], {"files": (PropertyFile("p", "../p", "out"),)}, "inside its output"),
        ([with_output("..")], {"files": (PropertyFile("p", "p", ".."),)}, "inside its output"),
        ([processing()], {"images": {"old": "--privileged"}}, "cannot name an image"),
        ([processing(S3InputMode="Pipe")], {}, "the input mode Pipe needs SageMaker"),
        ([processing(S3DataType="AugmentedManifestFile")], {}, "AugmentedManifestFile needs"),
        (transform(), {}, "--on-host cannot run it"),
        (transform(isolated=True), {"on_host": False}, "with EnableNetworkIsolation"),
    ]:
        with pytest.raises(BadInput, match=re.escape(words)):
            on_host.start("Transform" if arguments[1:] else "Processing", *arguments, **options)
    assert ledger.pipelines() == []


@pytest.mark.parametrize("fault", ["a full disk", "a directory in the way", "a cancel"])
def test_outputs_are_stored_all_or_none(workdir, monkeypatch, fault):
    (workdir / "out/last").mkdir(parents=True)
    (workdir / "out/kept").write_text("old")
    (workdir / "made").write_text("new")
    sources = {f"{workdir}/out/{name}": "made" for name in ("kept", "new/deep/file", "last")}
    copy, copies = shutil.copyfile, []

    def copy_until_full(source, target):
        copies.append(copy(source, target))
        if fault == "a full disk" and len(copies) == 3:
            raise OSError("No space left on device")

    monkeypatch.setattr(shutil, "copyfile", copy_until_full)
    error = {"a full disk": OSError, "a cancel": Unwanted}.get(fault, BadInput)
    with pytest.raises(error):
        buckets.publish(sources, lambda: fault != "a cancel" or len(copies) < 3)
    assert (sorted(os.listdir("out")), texts("out")) == (["kept", "last"], {"kept": "old"})


def test_what_a_killed_worker_left_half_stored_is_no_input(workdir):
    for name in ("whole", ".jobledger-0a1b.partial", ".jobledger-0a1b.partial.old"):
        (workdir / name).touch()
    assert list(buckets.files(str(workdir))) == ["whole"]
