"""What a released version stored opens, whole, in this one. Never change a folder here."""

import json
from collections import Counter
from pathlib import Path

import pytest

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/dump.sql"))


@pytest.fixture(params=RELEASES, ids=lambda path: path.name)
def release(request):
    return request.param


@pytest.fixture(params=["database", "export"])
def opened(request, release, cli, sql):
    if request.param == "database":
        sql((release / "dump.sql").read_text())
    else:
        cli("restore", release / "export")
    return release


def same(now, stored):
    """Later versions may print more keys, but not fewer or other values."""
    then = [json.loads(line) for line in stored.read_text().splitlines()]
    assert [{key: new[key] for key in old} for new, old in zip(now, then, strict=True)] == then
    return then


def test_there_is_a_stored_ledger():
    assert RELEASES


def test_a_stored_ledger_opens_replays_and_goes_on_working(opened, cli):
    jobs = same(cli.json("list"), opened / "jobs.jsonl")
    events = same(cli.json("audit"), opened / "events.jsonl")
    [replay] = cli.json("replay", "--rebuild")
    assert replay["jobs"] == Counter(job["state"] for job in jobs)
    assert (replay["events"], replay["differences"]) == (len(events), 0)
    assert cli.json("verify", "--checkpoint", opened / "checkpoint.json")[0]["ok"]

    assert cli("outputs", 1, "out.txt").stdout == "some input\n"
    assert cli("logs", 3, "--attempt", 2).stdout == "attempt 2\n"
    assert cli.json("show", 6)[0]["result"] == 5
    [far] = cli.json("usage", "--by", "site", "--site", "far")
    assert far["allocated_core_hours"] == pytest.approx(4 / 6)

    cli("site", "set", "local", "--allow-owner", "*")
    cli("release", 8)
    cli("rerun", 7)
    assert cli.json("submit", "--", "true")[0]["id"] == "12"
    # Its jobs were submitted from a directory that is gone, so each is tried and cannot start.
    cli("policy", "set", "infrastructure_retries=0")
    cli("worker", "--until-idle")
    assert [cli.json("show", id)[0]["cause"] for id in (7, 8, 9, 12)] == [
        "staging", "staging", "dependency", None,
    ]  # fmt: skip
