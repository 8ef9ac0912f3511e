"""What goes into an attempt's directory, and what is kept of it."""

import io
import os
import random
import subprocess
import tarfile
from pathlib import Path

import pytest

from jobledger import JobSpec
from jobledger.adapters.client import context
from jobledger.adapters.executors.local import collection
from tests.adapters.executors.probe import Probe


def test_output_is_kept_byte_for_byte_at_any_size(ledger, run):
    contents = [random.Random(size).randbytes(size) for size in (0, 300, 65536, 65537, 3_000_001)]
    for number, content in enumerate(contents):
        Path(f"in{number}").write_bytes(content)
    ids = run(*({"command": f"cat in{n}; printf {n} >&2"} for n in range(5)), slots=1)
    assert [ledger.logs(id) for id in ids] == contents
    assert b"".join(ledger.logs(id, stream="stderr") for id in ids) == b"01234"


def test_output_can_be_followed_while_the_job_runs(ledger, cli, workdir):
    probe = Probe(workdir)
    job = ledger.submit(JobSpec(command=f"echo early; {probe.wait}; echo late"))
    cli.start("worker", "--until-idle")
    follower = cli.start("logs", "-f", job.id, stdout=subprocess.PIPE)
    assert follower.stdout.readline() == b"early\n"
    assert ledger.job(job.id).state == "running"
    probe.open()
    assert follower.communicate(timeout=60)[0] == b"late\n"


def test_five_attempts_each_keep_their_own_output(ledger, run):
    ledger.set_policy(backoff=0)
    command = "echo try $JOBLEDGER_ATTEMPT | tee out; [ $JOBLEDGER_ATTEMPT = 5 ]"
    [id] = run({"command": command, "retries": 4, "outputs": ["out"]})
    assert [each.state for each in ledger.attempts(id)] == ["failed"] * 4 + ["succeeded"]
    for n in range(1, 6):
        assert ledger.logs(id, attempt=n) == ledger.output(id, "out", attempt=n) == b"try %d\n" % n


def test_a_jobs_own_stream_files_are_read_written_and_kept(ledger, run):
    Path("in").write_text("hello\n")
    [id] = run({"command": "cat", "stdin": "in", "stdout": "{id}.{attempt}.out"})
    assert Path(f"{id}.1.out").read_bytes() == ledger.logs(id) == b"hello\n"


def test_declared_files_may_be_globs_directories_or_missing(ledger, run):
    make = "mkdir -p d/e; echo 1 > a.csv; : > b.csv; echo 2 > d/e/.f; echo 3 > 'x[1]'; mkfifo p"
    [id] = run({"command": make, "outputs": ["*.csv", "a.csv", "d", "x[1]", "p", "gone"]})
    [attempt] = ledger.attempts(id)
    assert attempt.state == "succeeded"
    assert [(file.name, file.size) for file in attempt.files] == [
        *[("a.csv", 2), ("b.csv", 0), ("d/e/.f", 2), ("x[1]", 2), ("p", None), ("gone", None)]
    ]
    assert (ledger.output(id, "d/e/.f"), ledger.output(id, "b.csv")) == (b"2\n", b"")


def test_a_file_whose_name_is_not_unicode_does_not_stop_the_worker(ledger, run):
    command = r"""echo 1 > "$(printf 'caf\351.dat')" """
    kept, data = run(
        {"command": command, "outputs": "*.dat"}, {"command": command, "output_data": "*.dat"}
    )
    assert ledger.output(kept, "caf\ufffd.dat") == b"1\n"
    assert ledger.job(data).is_final


def test_a_sandbox_is_unpacked_as_submitted_in_a_directory_that_then_goes(ledger, workdir):
    Path("data").mkdir()
    Path("data/a").write_text("as submitted\n")
    Path("go").write_text("#!/bin/sh\npwd; ls; cat data/a\n")
    Path("go").chmod(0o755)
    Path("other").touch()
    job = ledger.submit(JobSpec(command=["./go"], inputs=["go", "data"]))
    Path("data/a").write_text("changed\n")
    ledger.work(until_idle=True)
    directory, *rest = ledger.logs(job.id).decode().splitlines()
    assert rest == ["data", "go", "as submitted"]
    assert not os.path.exists(directory)


def test_a_damaged_or_missing_sandbox_is_never_run(ledger, run, sql, workdir):
    ids = []
    for damage in ("UPDATE {} SET data = data || 'x'::bytea", "DELETE FROM {}"):
        Path("input").write_text(damage)
        ids.append(ledger.submit(JobSpec(command=f"touch {workdir}/ran", inputs="input")).id)
        where = " WHERE position(%s::bytea in data) > 0"
        sql(damage.format("jobledger.blobs") + where, [damage.encode()])
    run()
    assert [ledger.job(id).cause for id in ids] == ["staging", "staging"]
    assert "damaged" in ledger.job(ids[0]).message
    assert not Path("ran").exists()


def test_data_comes_from_and_goes_to_the_sites_storage(ledger, run):
    storage = Path(ledger.sites()[0].storage)
    (storage / "vo").mkdir(parents=True)
    (storage / "vo/in.txt").write_text("quiet\n")
    shout = {"command": "tr a-z A-Z < in.txt | tee out.txt > bad.txt", "vo": "vo"}
    good, failed, missing = run(
        shout | {"input_data": "LFN:/vo/in.txt", "output_data": "LFN:/vo/new/out.txt"},
        {"command": "touch bad.txt; false", "output_data": "LFN:/vo/bad.txt", "vo": "vo"},
        shout | {"input_data": "/vo/absent.txt"},
    )
    assert ledger.job(good).state == "succeeded"
    assert (storage / "vo/new/out.txt").read_text() == "QUIET\n"
    assert ledger.job(failed).cause == "exit-code"
    assert not (storage / "vo/bad.txt").exists()
    assert ledger.job(missing).cause == "staging"
    assert "/vo/absent.txt" in ledger.job(missing).message


def test_output_data_never_replaces_a_stored_file(ledger, run):
    write = {"command": "echo $JOBLEDGER_JOB_ID > out", "output_data": "LFN:/vo/out", "vo": "vo"}
    first = ledger.submit(JobSpec(**write)).id
    [second] = run(write | {"after": first})
    assert ledger.job(second).cause == "staging"
    assert Path(ledger.sites()[0].storage, "vo/out").read_text() == f"{first}\n"


def test_output_data_is_stored_all_or_none(ledger, run):
    storage = Path(ledger.sites()[0].storage)
    command = f"touch a b; mkdir -p {storage}/vo; echo theirs > {storage}/vo/b"
    [id] = run({"command": command, "output_data": ["/vo/a", "/vo/b"], "vo": "vo"})
    assert "/vo/b already exists" in ledger.job(id).message
    assert [(path.name, path.read_text()) for path in (storage / "vo").iterdir()] == [
        ("b", "theirs\n")
    ]


def test_too_many_files_of_output_data_fail_the_job_and_none_is_stored(ledger, run, monkeypatch):
    monkeypatch.setattr(collection, "MOST_DATA", 2)
    [id] = run({"command": "touch a.dat b.dat c.dat", "output_data": "*.dat", "vo": "vo"})
    assert "its output data is 3 files, and the limit is 2" in ledger.job(id).message
    assert not list(Path(ledger.sites()[0].storage).rglob("*.dat"))


def test_opening_dev_stderr_does_not_erase_what_a_command_has_said(ledger, run):
    command = "echo a; echo b > /dev/stdout; echo c >&2; echo d > /dev/stderr; echo e >&2"
    [id] = run({"command": command})
    assert (ledger.logs(id), ledger.logs(id, stream="stderr")) == (b"a\nb\n", b"c\nd\ne\n")


def test_the_last_words_of_a_straggler_are_kept(ledger, run):
    Path("straggler.sh").write_text(
        "trap 'head -c 200000 /dev/zero; exit' TERM; touch ready; while :; do sleep 0.05; done"
    )
    [id] = run({"command": "sh straggler.sh & until [ -e ready ]; do sleep 0.01; done"})
    assert ledger.logs(id) == bytes(200_000)


@pytest.mark.parametrize("kind", ["parent", "absolute", "link"])
def test_a_sandbox_cannot_reach_outside_its_directory(ledger, run, workdir, kind):
    names = {"parent": "../outside", "absolute": str(workdir / "outside"), "link": "link"}
    member, archive = tarfile.TarInfo(names[kind]), io.BytesIO()
    if kind == "link":
        member.type, member.linkname = tarfile.SYMTYPE, str(workdir)
    with tarfile.open(fileobj=archive, mode="w") as tar:
        tar.addfile(member)
    archive.seek(0)
    sandbox = ledger.port.put_sandbox(context.identity()[0], archive)
    [id] = run({"command": "true", "inputs": sandbox})
    assert ledger.job(id).cause == "staging"
    assert names[kind] in ledger.job(id).message
    assert not Path("outside").exists()
