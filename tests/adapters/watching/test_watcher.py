"""A watch of a scripted PBS, for what a real scheduler cannot be made to do on cue."""

import threading
import time
from datetime import UTC, datetime

import pytest

from jobledger.domain.errors import Unreachable
from tests.conftest import both_ways

NOW = int(time.time())
NODES = "n1\n     Mom = n1\n     state = {}\n     resources_available.ncpus = 8\n"
PROGRAMS = {
    "qstat": """case "$*" in --version) echo 'pbs_version = 23.06';; *-x*) cat "$d/history";;
                *) [ ! -e "$d/down" ] || { echo 'cannot connect' >&2; exit 255; }
                   cat "$d/queue";; esac""",
    "qselect": """[ -e "$d/history" ] && sed -n 's/^Job Id: //p' "$d/history" ||
                  echo 'qselect: PBS is not configured to maintain job history' >&2""",
    "pbsnodes": 'cat "$d/nodes"',
}


def stamp(ago):
    return datetime.fromtimestamp(NOW - ago, UTC).strftime("%a %b %d %H:%M:%S %Y")


def listed(id, state, used=0, **more):
    job = {"Job_Name": "fit", "Job_Owner": "ann@login", "job_state": state, "queue": "workq"}
    job |= {"ctime": stamp(900), "mtime": stamp(800 - used), "Resource_List.ncpus": 2}
    if state in "RFX":
        job |= {"stime": stamp(800), "exec_host": "n1/0*2", "run_count": 1}
        job |= {"resources_used.walltime": used, "resources_used.cput": 2 * used}
    lines = (f"    {key} = {value}\n" for key, value in (job | more).items() if value is not None)
    return f"Job Id: {id}.server\n{''.join(lines)}\n"


def finished(id, status):
    return listed(id, "F", 500, Exit_status=status, obittime=stamp(300))


class Cluster:
    def __init__(self, ledger, directory):
        self.ledger, self.directory = ledger, directory
        for name, code in PROGRAMS.items():
            (directory / name).write_text(f'#!/bin/sh\nd="{directory}"\n{code}\n')
            (directory / name).chmod(0o755)
        self.set(queue="", nodes=NODES.format("free"))

    def set(self, **files):
        for name, text in files.items():
            if text is None:
                (self.directory / name).unlink()
            else:
                (self.directory / name).write_text(text)

    def watch(self, *polls, after=lambda: None):
        """One poll for each change of the files. Gives each one's events, or its problem."""
        script, results, stop = iter(polls), [], threading.Event()

        def advance(result):
            results.append(result)
            after()
            if (change := next(script, None)) is None:
                stop.set()
            else:
                self.set(**change)

        self.set(**next(script))
        self.ledger.watch_site(
            "hpc", interval=0.01, scheduler="pbs", stop=stop,
            options={"bin": str(self.directory), "lost_after": "0.001s"},
            on_poll=lambda poll: advance(poll.events), on_problem=advance,
        )  # fmt: skip
        return results


@pytest.fixture
def cluster(ledger, workdir):
    return Cluster(ledger, workdir)


@both_ways
def test_times_counters_and_busy_nodes_are_no_news(cluster, ledger):
    running = [{"queue": listed(7, "R", used)} for used in (10, 20, 30)]
    events = cluster.watch(
        {"queue": listed(7, "Q")}, {}, running[0], running[1], {"nodes": NODES.format("job-busy")},
        {"nodes": NODES.format("offline")},
    )  # fmt: skip
    assert [bool(count) for count in events] == [True, False, True, False, False, True]
    assert cluster.watch(running[2]) == [0]
    assert ledger.job("hpc:7").state == "running"
    assert [node.state for node in ledger.site("hpc").nodes] == ["offline"]


def test_missing_polls_and_an_outage_change_nothing(cluster, ledger):
    there, gone = {"queue": listed(7, "R")}, {"queue": ""}
    _, *rest = cluster.watch(there, gone, there, gone, {"down": ""}, {"down": None}, there, gone)
    assert "cannot connect" in rest.pop(3)
    assert set(rest) == {0} and ledger.job("hpc:7").state == "running"


def test_jobs_that_end_between_polls_get_their_true_ends(cluster, ledger):
    cluster.watch(
        {"queue": listed(7, "R")}, {"queue": "", "history": finished(7, 3) + finished(8, 0)}
    )
    job = ledger.job("hpc:7")
    assert (job.state, job.exit_code, job.ended_at.timestamp()) == ("failed", 3, NOW - 300)
    assert ledger.job("hpc:8").state == "succeeded"
    assert cluster.watch({}) == [0]


@pytest.mark.parametrize("is_restarted", [False, True])
def test_a_job_that_is_gone_for_good_has_an_unknown_end_until_an_import_tells_it(
    cluster, ledger, workdir, is_restarted
):
    there, gone = {"queue": listed(7, "R")}, [{"queue": ""}] * 3
    states = []

    def after():
        states.append(ledger.job("hpc:7").state)
        time.sleep(0.6)

    if is_restarted:
        cluster.watch(there)
    cluster.watch(*[there][is_restarted:], *gone, after=after)
    assert states[-3:] == ["running", "running", "failed"]
    job = ledger.job("hpc:7")
    assert (job.cause, job.ended_at) == ("unknown", None) and "left the queue" in job.message

    when = datetime.fromtimestamp(NOW - 300, UTC).strftime("%m/%d/%Y %H:%M:%S")
    fields = f"user=ann ctime={NOW - 900} start={NOW - 800} end={NOW - 300} Exit_status=0"
    (workdir / "log").write_text(f"{when};E;7.server;{fields}\n")
    ledger.import_history("log", site="hpc")
    [job] = ledger.jobs()
    assert (job.state, job.ended_at.timestamp()) == ("succeeded", NOW - 300)
    assert [each.state for each in ledger.attempts(job.id)] == ["succeeded"]


def test_a_hold_and_its_release_are_both_seen(cluster, ledger):
    states = []

    def after():
        states.append(ledger.job("hpc:7").state)
        time.sleep(1)

    cluster.watch(*({"queue": listed(7, letter)} for letter in "QHQ"), after=after)
    assert states == ["waiting", "held", "waiting"]


def test_an_element_does_not_take_its_arrays_outcome(cluster, ledger):
    copy = listed("7[1]", "X", comment="Subjob finished", run_count=None, Exit_status=0)
    cluster.watch({"queue": listed("7[1]", "R")}, {"queue": copy})
    assert ledger.job("hpc:7[1]").state == "running"


def test_what_was_seen_while_the_ledger_was_away_is_sent_later(cluster, ledger, monkeypatch):
    deliver, calls = ledger.port.imports.deliver, []

    def flaky(delivery):
        calls.append(delivery)
        if len(calls) == 1:
            raise Unreachable("the ledger is away")
        return deliver(delivery)

    monkeypatch.setattr(ledger.port.imports, "deliver", flaky)
    assert "away" in cluster.watch({"queue": finished(7, 3)}, {"queue": ""})[0]
    assert ledger.job("hpc:7").exit_code == 3


def test_a_watch_can_be_retracted(cluster, ledger):
    cluster.watch({"queue": listed(7, "Q")}, {"queue": listed(7, "R")})
    ledger.retract(ledger.imports()[0].id)
    assert not ledger.count() and not ledger.site("hpc").nodes
