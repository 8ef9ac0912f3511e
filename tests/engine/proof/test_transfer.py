"""Export and restore."""

import json
import os
import random

import pytest

from jobledger import JobSpec, Refused, read_file
from jobledger.adapters.archive import export_file
from jobledger.adapters.client.context import identity
from jobledger.adapters.client.proving import verify_export
from jobledger.engine.proof import messages as m

FIGURES = ("id", "state", "attempt", "cause", "exit_code", "submitted_at", "started_at", "ended_at")
LARGE = random.Random(0).randbytes(2_500_000)


@pytest.fixture
def worked(ledger, workdir):
    """A ledger with a sandbox, a script, output, an array and a job that still waits."""
    (workdir / "zanzibar.in").write_bytes(LARGE)
    (workdir / "zanzibar.sh").write_text("#!/bin/sh\n#SBATCH -J zanzibar\necho zanzibar\n")
    copy = ["cp", "zanzibar.in", "zanzibar.out"]
    ledger.submit(JobSpec(command=copy, inputs=["zanzibar.in"], outputs=["zanzibar.out"]))
    ledger.submit_many(read_file("zanzibar.sh").specs)
    ledger.submit(JobSpec(command=["false"], array="1-3", labels={"zanzibar": "zanzibar"}))
    ledger.submit(JobSpec(command=["cat", "zanzibar.in"], inputs=["zanzibar.in"], hold=True))
    ledger.submit(JobSpec(command=["true"], after=["4"], account="zanzibar"), key="zanzibar")
    ledger.work(until_idle=True)
    return ledger


def check(path, *checkpoints):
    return verify_export(path, checkpoints, (), os.environ["JOBLEDGER_HOME"])


def figures(ledger):
    return [
        (
            [getattr(job, name) for name in FIGURES],
            [
                (a.started_at, a.ended_at, a.cpus, a.outcome.cpu_seconds, a.outcome.peak_memory)
                for a in ledger.port.detail(job.id, ledger.cut()).attempts
            ],
            [(needs.cpus, needs.memory, needs.gpus, needs.walltime) for needs in [row.needs]],
        )
        for job in ledger.jobs()
        for row in ledger.port.jobs([job.id])
    ]


def test_a_restored_ledger_has_the_same_root_and_files_and_goes_on(worked, empty):
    signed = worked.checkpoint()
    assert worked.export("all").root == signed.root
    assert os.stat("all").st_mode & 0o777 == 0o600
    assert check("all", signed).checkpointed == signed.size

    empty.restore("all")
    report = empty.verify(signed)
    assert (report.ok, report.root, report.hashed) == (True, signed.root, signed.size)
    assert list(empty.jobs()) == list(worked.jobs())
    assert empty.port.sandboxes() == worked.port.sandboxes()
    assert empty.output(1, "zanzibar.out") == LARGE

    assert empty.submit(JobSpec(command=["true"])).id == "6"
    empty.release(4)
    empty.work(until_idle=True)
    assert [empty.job(id).state for id in (4, 5, 6)] == ["succeeded"] * 3
    assert empty.verify(signed).ok


def test_an_attempt_that_was_running_is_rescued_after_a_restore(ledger, puppet, submit, empty):
    ledger.set_policy(stall_after=2, lost_after=0, backoff=0)
    id, worker = submit(), puppet(ledger.port)
    worker.claim()
    worker.start(id)
    ledger.export("all")
    empty.restore("all")
    assert empty.job(id).state == "running"
    empty.work(until_idle=True)
    assert [each.cause for each in empty.attempts(id)] == ["lost", None]
    assert empty.job(id).state == "succeeded"


def test_a_new_home_can_be_restored_into_once(worked, cli, workdir):
    cli("export", "all")
    env = {k: v for k, v in os.environ.items() if k != "JOBLEDGER_DB"}
    env["JOBLEDGER_HOME"] = str(workdir / "new")
    assert cli.json("verify", "--export", "all", env=env)[0]["ok"]
    assert not (workdir / "new").exists()
    try:
        [restored] = cli.json("restore", "all", env=env)
        assert cli.json("verify", env=env)[0]["root"] == restored["root"] == worked.verify().root
        assert "a ledger here already" in cli("restore", "all", env=env, status=1).stderr
    finally:
        cli("db", "stop", env=env)


DAMAGE = {
    "cut in a record": lambda lines: [*lines[:299], lines[299][:40]],
    "cut between records": lambda lines: lines[:299],
    "changed": lambda lines: [*lines[:299], lines[299].replace(b"job", b"jib"), *lines[300:]],
    "a line lost": lambda lines: lines[:299] + lines[300:],
    "lines swapped": lambda lines: [*lines[:299], lines[300], lines[299], *lines[301:]],
    "binary noise": lambda lines: [*lines[:299], b"\xff\0" * 99, *lines[300:]],
}


@pytest.mark.parametrize("kind", DAMAGE)
def test_an_exported_log_is_cut_short_or_damaged_and_the_first_bad_record_is_named(
    ledger, grow, empty, workdir, kind
):
    grow(200)
    ledger.export("all")
    lines = (workdir / "all").read_bytes().splitlines(keepends=True)
    (workdir / "bad").write_bytes(b"".join(DAMAGE[kind](lines)))
    report = check("bad")
    assert (report.ok, report.first_bad_record, report.first_bad_position) == (False, 300, 299)
    with pytest.raises(Refused, match="record 300"):
        empty.restore("bad")
    assert empty.port.head() == 0
    assert empty.restore("all").events == 404


def test_no_byte_of_an_export_can_change_or_go_unnoticed(ledger, grow, workdir):
    grow(1)
    ledger.export("all")
    whole = (workdir / "all").read_bytes()
    for at in range(len(whole)):
        flipped = whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]
        for bad in flipped, whole[:at]:
            (workdir / "bad").write_bytes(bad)
            assert check("bad").first_bad_record == whole.count(b"\n", 0, at) + 1
    (workdir / "bad").write_bytes(whole * 2)
    assert check("bad").first_bad_record == whole.count(b"\n") + 1


def rewritten(change):
    with export_file.opened("all") as records, open("bad", "wb") as file:
        export_file.write(file, map(change, records))
    return "bad"


def test_an_export_with_new_checksums_still_fails_its_root_or_digests(worked, empty):
    worked.export("all")

    def edit_event(r):
        is_chosen = isinstance(r, m.EventRecord) and r.position == 5
        return m.EventRecord(5, r.stream, r.version, r.type, r.state + " ") if is_chosen else r

    def edit_file(r):
        return m.Chunk(r.digest, r.chunk, b"forged") if isinstance(r, m.Chunk) else r

    for change, said in (edit_event, "root"), (edit_file, "another digest"):
        assert said in check(rewritten(change)).findings[0].message
        with pytest.raises(Refused, match=said):
            empty.restore("bad")


def test_an_export_of_a_forged_log_fails_the_checkpoint(ledger, grow, tamper):
    grow(2)
    signed = ledger.checkpoint()
    tamper("UPDATE ledger_events SET state = state || ' ' WHERE notification_id = 5")
    tamper("TRUNCATE hashes")
    ledger.export("all")
    assert check("all").ok
    assert check("all", signed).bad_range == (1, 8)


def test_an_export_overwrites_nothing_unasked(cli, grow, workdir):
    grow(1)
    (workdir / "all").write_text("precious")
    assert "--overwrite" in cli("export", "all", status=1).stderr
    assert (workdir / "all").read_text() == "precious"
    cli("export", "all", "--overwrite")
    assert check("all").ok and os.listdir() == ["all"]
    os.mkfifo("pipe")
    assert "regular file" in cli("export", "pipe", "--overwrite", status=1).stderr


def test_private_environments_are_exported_only_on_request(ledger, empty, workdir, monkeypatch):
    monkeypatch.setenv("TOKEN", "hunter2")
    ledger.submit(JobSpec(command=["printenv", "TOKEN"], inherit_env=["TOKEN"]))
    monkeypatch.delenv("TOKEN")
    assert ledger.export("public").environments_left_out == 1
    kinds = {json.loads(line)["record"] for line in (workdir / "public").read_text().splitlines()}
    assert kinds == {"jobledger-export", "event", "end"}
    ledger.export("private", environments=True)
    empty.restore("private")
    empty.work(until_idle=True)
    assert empty.logs(1) == b"hunter2\n"


def test_an_anonymised_ledger_is_a_new_one_with_the_same_figures(worked, empty, workdir):
    end = worked.export("shared", anonymise=True)
    text = (workdir / "shared").read_text()
    for secret in "zanzibar", str(workdir), f'"{identity()[0]}\\"', worked.verify().ledger:
        assert secret not in text
    assert end.files == 0 and check("shared").ok
    empty.restore("shared")
    assert empty.verify().findings == ()
    assert figures(empty) == figures(worked)
    assert empty.job(2).name == empty.job(5).account != "zanzibar"


def test_imported_jobs_keep_their_figures_when_anonymised(ledger, empty, shared, workdir):
    logs = shared / "corpus/pbs-accounting"
    for day in "14", "15":
        ledger.import_history(logs / f"torque-leuven-201606{day}", site="leuven", timezone="CET")
    ledger.retract(logs / "torque-leuven-20160615")
    ledger.export("shared", anonymise=True)
    text = (workdir / "shared").read_text()
    assert "leuven" not in text and "vsc" not in text
    empty.restore("shared")
    assert empty.verify().findings == ()
    assert figures(empty) == figures(ledger) != []
    assert empty.usage("day", timezone="UTC") == ledger.usage("day", timezone="UTC")
