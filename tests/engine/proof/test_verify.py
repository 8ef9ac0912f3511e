"""A superuser changes the log, and `verify` says where."""

import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from jobledger import BadInput, JobSpec, Ledger, Refused
from jobledger.engine.proof import agreement

# After four events of the ledger's own, each job has an odd position and the next.
EDIT = """UPDATE ledger_events SET state = replace(encode(state, 'escape'), '"actor":"',
          '"actor":"not-')::bytea WHERE notification_id = {}"""
TAMPERING = {
    "edit": (EDIT.format(600), 600),
    "deletion": ("DELETE FROM ledger_events WHERE notification_id = 602", 602),
    "deletion with the gap closed": (
        """DELETE FROM ledger_events WHERE notification_id IN (601, 602);
           UPDATE ledger_events SET notification_id = -notification_id WHERE notification_id > 602;
           UPDATE ledger_events SET notification_id = -notification_id - 2
           WHERE notification_id < 0""",
        601,
    ),
    "reordering": (
        """UPDATE ledger_events SET notification_id = notification_id - 1205
           WHERE notification_id IN (602, 603);
           UPDATE ledger_events SET notification_id = -notification_id WHERE notification_id < 0""",
        602,
    ),
    "truncation": ("DELETE FROM ledger_events WHERE notification_id >= 600", 600),
    "truncation at a block's end": ("DELETE FROM ledger_events WHERE notification_id > 512", 513),
}


@pytest.fixture
def checkpoints(ledger, grow):
    """Of 404, 804 and 1,004 events."""
    return [grow(jobs) and ledger.checkpoint() for jobs in (200, 200, 100)]


@pytest.fixture
def rehash(ledger, sql):
    def cover_the_tracks():
        sql("TRUNCATE jobledger.hashes")
        while ledger.port.proof.catch_up():
            pass
        ledger.rebuild()

    return cover_the_tracks


def checks(report):
    return {finding.check for finding in report.findings}


def test_a_sound_log_extends_each_of_its_checkpoints(ledger, checkpoints, grow):
    grow(10)
    report = ledger.verify(*checkpoints)
    assert (report.ok, report.first_bad_position, report.unconfirmed_keys) == (True, None, ())
    assert (report.events, report.hashed, report.checkpointed) == (1024, 1004, 1004)
    assert ledger.verify().hashed == 1024


@pytest.mark.parametrize("kind", TAMPERING)
def test_tampering_is_named_by_its_first_position(ledger, checkpoints, tamper, kind):
    statement, position = TAMPERING[kind]
    tamper(statement)
    for given in (), checkpoints:
        report = ledger.verify(*given)
        assert (report.ok, report.first_bad_position) == (False, position)


@pytest.mark.parametrize("kind", TAMPERING)
def test_with_rewritten_hashes_it_is_placed_between_checkpoints(
    ledger, checkpoints, tamper, rehash, kind
):
    tamper(TAMPERING[kind][0])
    rehash()
    assert ledger.verify().ok == (kind != "deletion")
    report = ledger.verify(*checkpoints)
    assert (report.ok, report.bad_range, report.checkpointed) == (False, (405, 804), 404)
    # Only a gap that was left open still shows where it is.
    assert report.first_bad_position == (602 if kind == "deletion" else 405)


@pytest.mark.parametrize("kind", TAMPERING)
def test_a_damaged_log_is_not_signed_or_exported_or_hashed_anew(
    ledger, checkpoints, tamper, sql, kind
):
    tamper(TAMPERING[kind][0])
    before = sql("SELECT * FROM jobledger.hashes ORDER BY 1")
    for action in ledger.checkpoint, lambda: ledger.export("out"):
        with pytest.raises(Refused, match=f"position {TAMPERING[kind][1]}"):
            action()
    ledger.port.proof.catch_up()
    assert sql("SELECT * FROM jobledger.hashes ORDER BY 1") == before
    assert os.listdir() == []


def test_catching_up_does_not_bless_a_change_in_the_last_block(ledger, checkpoints, tamper, grow):
    tamper(EDIT.format(1000))
    grow(1500)
    assert ledger.port.proof.catch_up() is False
    assert ledger.verify().first_bad_position == 1000


def test_catching_up_goes_a_page_at_a_time(ledger, grow):
    assert ledger.port.proof.catch_up() is False
    grow(2500)
    assert [ledger.port.proof.catch_up() for _ in range(4)] == [True, True, False, False]
    assert ledger.verify().hashed == 5004


def test_an_edit_with_a_forged_mark_is_placed_in_its_block(ledger, checkpoints, tamper, sql):
    [(root,)] = sql("SELECT root FROM jobledger.hashes WHERE block = 2")
    tamper(EDIT.format(600) + "; TRUNCATE hashes")
    ledger.port.proof.catch_up()
    sql("UPDATE jobledger.hashes SET root = %s WHERE block = 2", [root])
    assert ledger.verify().bad_range == (513, 768)


def test_a_hole_in_the_stored_hashes_is_found(ledger, checkpoints, tamper):
    tamper("DELETE FROM hashes WHERE block = 1")
    assert ledger.verify().bad_range == (257, 512)


@pytest.mark.parametrize(
    "change",
    [
        "state = '\\xff00'",
        "state = '{}'",
        "topic = 'job.teleported'",
        "topic = 'job.revived'",
        "originator_version = 7",
        "originator_id = 'job-x]'",
    ],
)
def test_an_event_that_cannot_be_read_or_folded_is_a_finding(ledger, grow, tamper, change):
    grow(5)
    tamper(f"UPDATE ledger_events SET {change} WHERE notification_id = 7")
    report = ledger.verify()
    assert not report.ok and report.first_bad_position in (7, 8)
    assert "streams" in checks(report)


@pytest.mark.parametrize(
    "change",
    [
        "UPDATE jobs SET owner = 'mallory' WHERE number = 2",
        "DELETE FROM jobs WHERE number = 2",
        "UPDATE jobs SET number = 9 WHERE number = 2",
        "INSERT INTO dependencies VALUES ('1', 'afterok', '2')",
        "INSERT INTO dependencies VALUES ('1', 'afterok', '99')",
    ],
)
def test_a_changed_projection_is_found_and_left_for_a_rebuild(ledger, grow, tamper, change):
    grow(3)
    tamper(change)
    for _ in range(2):
        report = ledger.verify()
        assert (checks(report), report.first_bad_position) == ({"projections"}, None)
    ledger.rebuild()
    assert ledger.verify().ok


def test_a_long_log_is_folded_by_a_second_process(ledger, grow, tamper, monkeypatch):
    monkeypatch.setattr(agreement, "_WORTH_A_PROCESS", 0)
    monkeypatch.setattr(agreement, "_PARTS", dict.fromkeys(agreement._PARTS))
    grow(3)
    assert ledger.verify().ok
    tamper("DELETE FROM jobs WHERE number = 2")
    assert checks(ledger.verify()) == {"projections"}


@pytest.mark.parametrize("change", ["UPDATE blobs SET data = 'forged'", "DELETE FROM blobs"])
def test_changed_or_deleted_output_is_found(ledger, tamper, change):
    ledger.submit(JobSpec(command=["echo", "hello"]))
    ledger.work(until_idle=True)
    assert ledger.verify().ok
    tamper(change)
    assert checks(ledger.verify()) == {"files"}


def test_there_are_no_false_alarms_while_a_worker_runs(ledger, cli, empty):
    ledger.submit_many(JobSpec(command=["echo", str(n)]) for n in range(600))
    ledger.submit(JobSpec(command=["true"], array="1-50", after=["afterany:600"]))
    worker = cli.start("worker", "--until-idle")

    def hash_meanwhile():
        with Ledger.open() as other:
            while worker.poll() is None:
                other.port.proof.catch_up()

    sizes = set()
    with ThreadPoolExecutor() as pool:
        hashing = pool.submit(hash_meanwhile)
        while worker.poll() is None:
            report = ledger.verify(ledger.checkpoint())
            assert report.findings == ()
            sizes.add(report.events)
            if len(sizes) == 3:
                ledger.export("busy", overwrite=True)
        hashing.result()
    assert len(sizes) > 3
    empty.restore("busy")
    assert empty.verify().findings == ()


def test_a_role_that_can_only_read_can_verify(db, grow, tamper):
    grow(3)
    with Ledger.open(f"{db}&options=-cdefault_transaction_read_only%3Don") as auditor:
        assert [auditor.verify().hashed for _ in range(2)] == [0, 0]
        assert auditor.verify().ok


def test_a_dropped_ledger_does_not_pass(cli, grow, tamper):
    grow(1)
    tamper("DROP SCHEMA jobledger CASCADE")
    assert "holds no ledger" in cli("verify", status=1).stderr


def test_another_ledgers_checkpoint_does_not_pass(ledger, grow, empty):
    grow(1)
    empty.submit(JobSpec(command=["true"]))
    [finding] = ledger.verify(empty.checkpoint()).findings
    assert "is of the ledger" in finding.message


def test_the_commands_say_what_is_proved_and_where_it_is_not(cli, grow, tamper, workdir):
    grow(2)
    (workdir / "signed").write_text(cli("checkpoint").stdout)
    assert (workdir.parent / "home/checkpoint.key").stat().st_mode & 0o777 == 0o600
    grow(1)
    done = cli("verify", "--checkpoint", "signed")
    assert "1 to 8: unchanged" in done.stdout and "9 to 10: not hashed before" in done.stdout
    assert done.stderr == ""
    tamper(EDIT.format(9))
    [report] = cli.json("verify", status=1)
    assert (report["ok"], report["events"], report["first_bad_position"]) == (False, 10, 9)
    assert "The first bad position is 9." in cli("verify", status=1).stdout


def test_a_key_that_only_the_checkpoint_carries_is_not_silently_trusted(cli, ledger, grow, workdir):
    grow(1)
    ours = ledger.checkpoint().public_key
    with Ledger.open(home=workdir / "forger") as forger:
        forged = forger.checkpoint()
    (workdir / "signed").write_text(forged.to_json())
    assert forged.public_key in cli("verify", "--checkpoint", "signed").stderr
    done = cli("verify", "--checkpoint", "signed", "--public-key", ours, status=1)
    assert "signed by another key" in done.stdout
    assert ledger.verify(forged, public_keys=[forged.public_key]).unconfirmed_keys == ()


def test_keys_made_by_openssl_sign_and_verify(ledger, grow):
    grow(1)
    subprocess.run(["openssl", "genpkey", "-algorithm", "ed25519", "-out", "key"], check=True)
    subprocess.run(["openssl", "pkey", "-in", "key", "-pubout", "-out", "public"], check=True)
    assert ledger.verify(ledger.checkpoint("key"), public_keys=["public"]).checkpointed == 6
    for name, said in ("public", "not a readable Ed25519"), ("absent", "absent: No such file"):
        with pytest.raises(BadInput, match=said):
            ledger.checkpoint(name)


@pytest.mark.parametrize("field", ["ledger", "size", "root", "time", "public_key", "signature"])
def test_a_changed_checkpoint_fails_its_signature(ledger, grow, workdir, field):
    grow(1)
    fields = json.loads(ledger.checkpoint().to_json())
    (workdir / "signed").write_text(json.dumps(fields | {field: 4 if field == "size" else "00"}))
    report = ledger.verify("signed")
    assert (report.ok, report.checkpointed) == (False, 0)
    assert "does not match its signature" in report.findings[0].message


@pytest.mark.parametrize("text", ["", "hello", "{}"])
def test_a_file_that_is_no_checkpoint_is_bad_input(ledger, grow, workdir, text):
    grow(1)
    (workdir / "signed").write_text(text)
    with pytest.raises(BadInput, match="signed"):
        ledger.verify("signed")


@pytest.mark.parametrize(
    "change",
    [
        "UPDATE attempts SET owner = 'mallory' WHERE number = 2",
        "DELETE FROM attempts WHERE number = 2",
        "INSERT INTO attempts SELECT * FROM attempts WHERE number = 2",
        "UPDATE timeline SET last_at = 0 WHERE number = 2",
        "DELETE FROM timeline WHERE number = 2",
        "INSERT INTO timeline SELECT * FROM timeline WHERE number = 2",
    ],
)
def test_a_changed_timeline_or_attempt_is_found_and_mended(ledger, grow, tamper, change):
    grow(3)
    assert ledger.port.past.catch_up(wait=True).is_done
    tamper(change)
    [finding] = ledger.verify().findings
    assert finding.check == "projections" and "timeline or attempts" in finding.message
    ledger.rebuild()
    assert ledger.verify().ok
