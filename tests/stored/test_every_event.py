"""A ledger with every event type opens, whole, in this version. Never change a folder here."""

import gzip
import json
import re
from pathlib import Path

import pytest

from jobledger import JobSpec, Ledger, Removed
from jobledger.domain.registry import EVENTS
from tests.stored.answers import answers

FOLDERS = sorted((Path(__file__).parent / "every-event").iterdir())
each_folder = pytest.mark.parametrize("folder", FOLDERS, ids=lambda path: path.name)


def text(folder, name):
    return gzip.decompress((folder / f"{name}.gz").read_bytes()).decode()


def narrowed(now, then):
    """Later versions may give more keys, but not fewer or other values."""
    if isinstance(now, dict) and isinstance(then, dict):
        return {key: narrowed(now[key], then[key]) for key in then if key in now}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return list(map(narrowed, now, then))
    return now


def test_every_event_type_is_in_a_stored_ledger():
    stored = {e["type"] for f in FOLDERS for e in json.loads(text(f, "answers.json"))["events"]}
    assert stored == set(EVENTS), "cause it in every_event.py, and run make_every_event.sh NAME"


@each_folder
def test_it_is_small_and_holds_nothing_of_the_machine_that_made_it(folder):
    assert sum(path.stat().st_size for path in folder.iterdir()) < 200_000
    events = json.loads(text(folder, "answers.json"))["events"]
    assert {event["actor"] for event in events} == {"ann"}
    assert {e["data"]["host"] for e in events if "host" in e["data"]} == {"example", "node1"}
    dump = text(folder, "dump.sql")
    stored = b" ".join(map(bytes.fromhex, re.findall(r"'\\x([0-9a-f]+)'", dump)))
    everything = " ".join([dump, stored.decode(errors="replace"), text(folder, "answers.json")])
    roots = set(re.findall(r"""["' =:](/[a-z]\w+)/""", everything))
    assert roots == {"/srv", "/usr", "/bin", "/dev"}


@each_folder
@pytest.mark.parametrize("source", ["dump.sql", "export"])
def test_it_opens_verifies_rebuilds_reads_back_and_goes_on(folder, source, sql, workdir):
    for name in ("export", "checkpoint.json"):
        (workdir / name).write_text(text(folder, name))
    if source == "dump.sql":
        sql(text(folder, source))
    then = json.loads(text(folder, "answers.json"))
    with Ledger.open() as ledger:
        if source == "export":
            ledger.restore("export")
        assert narrowed(answers(ledger), then) == then
        assert ledger.verify("checkpoint.json").ok
        rebuilt = ledger.rebuild()
        assert (rebuilt.events, rebuilt.differences) == (len(then["events"]), 0)

        # A file that cleaning sees no use for would go, whatever the term. Two were removed.
        sql("UPDATE jobledger.blobs SET wanted_at = NULL")
        found = ledger.clean(dry_run=True, keep_output=10**9)
        assert (found.freed_bytes, found.pending_files) == (len("old input\nfinal metric: 1\n"), 0)

        named = {job.name: job.id for job in ledger.jobs()}
        assert ledger.output(named["copy"], "out.txt") == b"some input\n"
        assert ledger.result(named["sum"]) == 5
        with pytest.raises(Removed, match="the policy that ann set"):
            ledger.logs(named["cleaned"])
        assert all(ledger.why(job["id"]).reasons for job in then["jobs"])
        assert ledger.experiment(2).best().value == 0.25
        sources = ledger.lineage("line", 1).sources
        assert [each.step.name for each in sources] == ["fit", "good", "publish"]
        assert ledger.job("far:7").owner == "dan"

        ledger.set_site("local", allow_owners="*")
        job = ledger.submit(JobSpec(command="echo new"))
        ledger.work(until_idle=True)
        assert ledger.logs(job.id) == b"new\n"
