"""The limits on what a step's archives and gzipped records unpack to."""

import gzip
import io
import os
import tarfile

import pytest

from jobledger.adapters.executors.local.unpacking import UnfitError, check_gzip, unpack
from jobledger.adapters.steps import transformer
from jobledger.domain import unpacking as limits
from tests.adapters.steps.runs import TRAIN, pack, texts, transform

MIB = 1 << 20


def member(name, data=b"", size=None, **headers):
    info = tarfile.TarInfo(name)
    info.size, info.pax_headers = len(data) if size is None else size, headers
    return info.tobuf() + data + bytes(-len(data) % 512)


def packed(*members):
    return gzip.compress(b"".join(members) + bytes(1024))


@pytest.fixture
def unpacked(tmp_path):
    def files_of(data):
        (tmp_path / "archive").write_bytes(data)
        with open(tmp_path / "archive", "rb") as archive:
            unpack(archive, f"{tmp_path}/into", "model.tgz")
        return {path.name: path.stat().st_size for path in (tmp_path / "into").iterdir()}

    return files_of


def test_a_member_that_is_too_large_is_refused_by_its_header(unpacked, tmp_path):
    with pytest.raises(UnfitError, match="tgz unpacks to over 4 GiB and over 500 times its size"):
        unpacked(packed(member("weights", size=5 << 30)))
    assert not (tmp_path / "into").exists()


def test_the_limit_is_on_the_whole_and_grows_with_the_archive(unpacked, monkeypatch):
    zeros = [member(f"{n}", bytes(MIB)) for n in range(4)]
    assert len(unpacked(packed(*zeros))) == 4
    monkeypatch.setattr(limits, "SMALL", 3 * MIB)
    holes = member("a", b"x", **{"GNU.sparse.map": "0,1", "GNU.sparse.size": str(4 * MIB)})
    headers = [member("a", comment=" " * (MIB - 100))] * 4
    for members in (zeros, [holes], headers, [member("a"), bytes(4 * MIB)]):
        with pytest.raises(UnfitError, match="500 times"):
            unpacked(packed(*members))
    assert unpacked(packed(*zeros, member("noise", os.urandom(10_000))))["3"] == MIB


def test_members_are_counted(unpacked, monkeypatch):
    monkeypatch.setattr(limits, "MOST_MEMBERS", 3)
    assert len(unpacked(packed(*map(member, "abc")))) == 3
    with pytest.raises(UnfitError, match="holds over 3 files"):
        unpacked(packed(*map(member, "abcd")))


@pytest.mark.parametrize(
    "data",
    [
        b"",
        b"words",
        packed(member("a", b"text" * 1000))[:-30],
        packed(member("a", b"text"))[:-8] + bytes(8),
        packed(member("a"), b"x" * 512, member("b")),
        packed(member("a"), member("b", comment=" " * MIB)),
    ],
    ids=["empty", "text", "cut short", "checksum", "header", "large header"],
)
def test_a_damaged_archive_is_never_taken_for_a_shorter_one(unpacked, data):
    with pytest.raises(UnfitError, match=r"^model.tgz is not a whole tar archive \(.*again$"):
        unpacked(data)


@pytest.mark.parametrize("mode", ["w", "w:gz", "w:bz2", "w:xz"])
def test_any_compression_will_do(unpacked, tmp_path, mode):
    (tmp_path / "é").write_text("text")
    with tarfile.open(fileobj=(data := io.BytesIO()), mode=mode) as tar:
        tar.add(tmp_path / "é", "é")
    assert unpacked(data.getvalue()) == {"é": 4}


def test_a_refused_archive_fails_its_step_at_once_and_leaves_nothing(
    on_host, ledger, workdir, tmp_path
):
    ledger.set_policy(infrastructure_retries=3)
    (workdir / "code.tgz").write_bytes(packed(member("early", b"x"), member("w", size=1 << 40)))
    assert "s3://b/code.tgz unpacks to over 4 GiB" in on_host.failure("Training", TRAIN)
    assert ledger.job(on_host.stage().job).attempt == 1
    assert not list(tmp_path.rglob("early"))


def test_gzipped_records_are_checked_before_the_model_sees_any(on_host, workdir, monkeypatch):
    pack("model.tgz", {"code/infer.py": "model_fn = str\ntransform_fn = lambda _, body, *a: body"})
    request, model = transform({"SAGEMAKER_PROGRAM": "infer.py"})
    request["TransformInput"]["CompressionType"] = "Gzip"
    (workdir / "rows").write_bytes(gzip.compress(b"1\n") + gzip.compress(b"2\n"))
    on_host("Transform", request, model)
    assert texts("out") == {"rows.out": "1\n2\n"}
    monkeypatch.setattr(limits, "SMALL", MIB)
    (workdir / "rows").write_bytes(gzip.compress(b"\n" * 2 * MIB))
    assert "its input rows unpacks to over 1 MiB" in on_host.failure("Transform", request, model)
    (workdir / "rows").write_text("plain")
    with pytest.raises(UnfitError, match="not a whole gzip file"):
        check_gzip("rows", "rows")


@pytest.mark.parametrize("end", [b"\n", b"\r\n", b"\r"])
def test_records_are_read_a_piece_at_a_time(end):
    plan = {"strategy": "SingleRecord", "payload": 1, "splits": True}
    records = [b"x" * (MIB - len(end)) + end, b"y" * (MIB - 9) + end, b"z" * 9 + end, b"last"]
    for first in range(1, 12):
        data = b"".join([b"a" * first + end, *records[1:], end, *records])
        assert list(transformer._batches(io.BytesIO(data), plan)) == data.splitlines(True)
    for splits in (True, False):
        with pytest.raises(SystemExit, match="over MaxPayloadInMB"):
            list(
                transformer._batches(file := io.BytesIO(bytes(9 * MIB)), plan | {"splits": splits})
            )
        assert file.tell() == 2 * MIB
