"""What-if on a real ledger, from Python and from the command line."""

import csv
import heapq
import re
from datetime import UTC, datetime
from pathlib import Path

import pytest
from msgspec import json

from jobledger import BadInput, JobSpec, NotFound
from jobledger.adapters.formats.what_if import parse
from jobledger.domain.event import Fact
from jobledger.domain.job import events
from jobledger.domain.job.events import Sighting
from jobledger.domain.quantities import SECOND
from jobledger.domain.simulation.comparison import Comparison
from jobledger.domain.simulation.simulator import Slot
from jobledger.engine.past.what_if import WhatIfQuery

ROOT = Path(__file__).resolve().parents[3]
FCFS = {"order": "fcfs", "backfill": False}


def at(seconds):
    return (1_700_000_000 + seconds) * SECOND


def first_come_first_served(swf, processors):
    """Each job's wait by its id: it starts when it has come, fits, and the one before it has."""
    rows = [line.split() for line in swf.read_text().splitlines() if re.match(r"\s*\d", line)]
    jobs = sorted((int(r[1]), int(r[0]), int(r[3]), int(r[4])) for r in rows if r[3] != "-1")
    waits, running, clock, free = {}, [], 0, processors
    for submitted, id, seconds, wanted in jobs:
        if wanted > processors:
            waits[str(id)] = None
            continue
        clock = max(clock, submitted)
        while free < wanted:
            end, released = heapq.heappop(running)
            clock, free = max(clock, end), free + released
        heapq.heappush(running, (clock + seconds, wanted))
        free -= wanted
        waits[str(id)] = clock - submitted
    return waits


def test_first_come_first_served_equals_a_calculation_straight_from_the_swf_file(ledger, shared):
    swf = shared / "corpus/swf/hpc2n-2002.swf"
    ledger.import_history(swf, site="seth")
    head, native = ledger.port.head(), {job.id: job.native_id for job in ledger.jobs()}
    for cpus in (240, 128, 100):
        found = ledger.what_if({"sites": {"seth": {"cpus": cpus}}, **FCFS}, runs=True)
        waits = {native[run.job]: run.changed and run.changed.wait for run in found.runs}
        assert waits == first_come_first_served(swf, cpus)
        assert len(waits) == 3145 and sum(map(bool, waits.values())) > 1000
        assert len(waits) + len(found.caveats["no-run-time"]) == len(native)
    assert ledger.port.head() == head


@pytest.fixture
def history(scheduler):
    """On one CPU: Ann waited 0 and 100 s, and Bob 190 s."""
    scheduler.ran(at(0), at(0), at(100), owner="ann", cpus=1)
    scheduler.ran(at(0), at(100), at(200), owner="ann", cpus=1)
    scheduler.ran(at(10), at(200), at(260), owner="bob", cpus=1)


def test_a_site_that_had_no_worker_takes_jobs_only_if_the_file_names_it(ledger, cli):
    cli("site", "add", "annex", "--executor", "local", "--cpus", "4")
    ledger.submit(JobSpec(command=["true"]))
    ledger.work(until_idle=True)

    found = ledger.what_if({"order": "fcfs"}, runs=True)
    assert [(run.unchanged.site, run.changed.site) for run in found.runs] == [("local", "local")]
    assert "Site annex had no worker in that time, and is left out." in found.assumptions

    found = ledger.what_if({"sites": {"annex": {}}}, runs=True)
    assert [(run.unchanged.site, run.changed.site) for run in found.runs] == [("local", "annex")]


def test_the_command_shows_the_three_side_by_side(history, ledger, cli, workdir):
    (workdir / "p.yaml").write_text("sites:\n  hpc: {cpus: 2}\nowner_shares: {bib: 2}\n")
    head = ledger.port.head()
    lines = [
        " ".join(line.split()) for line in cli("replay", "--what-if", "p.yaml").stdout.split("\n")
    ]
    assert {
        "RECORDED UNCHANGED CHANGED",
        "mean wait 1m37s 1m23s 30s",
        "makespan 4m20s 4m20s 2m40s",
        "bob 1 3m10s / 3m10s / 3m10s 1m30s / 1m30s / 1m30s 1m30s / 1m30s / 1m30s",
        "hpc unchanged 3 100.0% 4m20s 1 CPU (peak use)",
        "hpc changed 3 81.2% 2m40s 2 CPUs (declared)",
        "- owner_shares names bib, which none of these jobs has.",
    } <= set(lines)
    [found] = cli.json("replay", "--what-if", "p.yaml", "--owner", "ann", "--site", "hpc")
    assert [found[side]["waits"]["max"] for side in ("recorded", "changed")] == [100, 0]
    rows = csv.DictReader(cli("replay", "--what-if", "p.yaml", "--csv").stdout.splitlines())
    assert [float(row["unchanged_wait"]) for row in rows] == [0, 160, 90]
    assert "1m30s" in cli("replay", "--what-if", "p.yaml", "--per-job").stdout.splitlines()[3]
    assert "No job" in cli("replay", "--what-if", "p.yaml", "--since", "2030-01-01").stderr
    (
        cli("replay", "--what-if", "p.yaml", "--rebuild", status=2),
        cli("replay", "--per-job", status=2),
    )
    assert ledger.port.head() == head


def test_the_request_and_the_answer_survive_json(history, ledger):
    changes = {"sites": {"hpc": {"tags": ["a"], "walltime": "1h", "memory": "1gb"}}, **FCFS}
    query = WhatIfQuery(parse(changes), with_runs=True)
    answer = ledger.port.past.what_if(json.decode(json.encode(query), type=WhatIfQuery))
    assert json.decode(json.encode(answer), type=Comparison[Slot]) == answer
    assert answer == ledger.port.past.what_if(query) and len(answer.runs) == 3


def test_what_an_imported_record_lacks_is_stated(scheduler, ledger):
    seen = Sighting(at(0))
    running = [*scheduler.facts(at(0), at(5), cpus=1), Fact(at(65), events.SeenRunning(seen))]
    held = scheduler.facts(at(0), at(50), at(60), cpus=1)
    held += [Fact(at(1), events.Held(sighting=seen)), Fact(at(30), events.Queued(seen))]
    scheduler.deliver(
        {
            1: scheduler.facts(at(0), cpus=1),
            2: scheduler.facts(at(0), at(5), cpus=1),
            3: running,
            4: scheduler.facts(at(0), at(5), at(15)),
            5: scheduler.facts(at(0), at(5), at(99), cpus=1, walltime=10),
            6: scheduler.facts(at(0), at(5), at(15), cpus=1)[1:],
            7: held,
        }
    )
    found = ledger.what_if({}, runs=True)
    assert found.caveats == {
        "never-ran": ["1"], "no-run-time": ["2"], "no-end": ["3"], "no-cpus": ["4", "6"],
        "overran": ["5"], "no-arrival": ["6"],
    }  # fmt: skip
    assert "Left out, for never having run: 1 job (1)." in found.assumptions
    assert [(run.job, run.seconds, run.recorded.wait) for run in found.runs] == [
        ("3", 60, 5), ("4", 10, 5), ("5", 94, 5), ("6", 10, 0), ("7", 10, 20),
    ]  # fmt: skip
    assert found.runs[-1].changed.arrived_at == datetime.fromtimestamp(1_700_000_030, UTC)


def test_the_ledgers_own_jobs_arrive_when_they_became_eligible(ledger, submit, worker, eventually):
    ledger.set_policy(backoff=0.05)
    first, held = submit(retries=1), submit()
    ledger.hold(held)
    dependant = submit(after=f"afterok:{first}")
    assert worker.claim() == [first]
    worker.start(first), worker.end(first, cause="exit-code")
    assert eventually(worker.claim) == [first]
    worker.start(first, 2), worker.end(first, 2), ledger.release(held)
    for id in worker.claim():
        worker.start(id), worker.end(id)

    def when(id, type):
        return next(e for e in ledger.history(id) if e.type == f"job.{type}")

    found = ledger.what_if({}, runs=True)
    retry_at = when(first, "attempt-failed").data["retry_at"]
    assert [run.recorded.arrived_at for run in found.runs] == [
        when(first, "submitted").occurred_at,
        datetime.fromisoformat(retry_at),
        when(held, "released").occurred_at,
        when(dependant, "dependency-met").occurred_at,
    ]
    assert found.unchanged.waits.max == 0
    assert found.unchanged.sites["local"].size.basis["cpus"] == "workers"


def test_the_unchanged_run_has_the_present_limits_and_a_file_can_lift_them(scheduler, ledger):
    scheduler.deliver({n: scheduler.facts(at(0), at(0), at(10), owner="ann") for n in range(3)})
    ledger.set_limits("max_run=[u:ann=1]", "max_queued=[u:ann=1]")
    for changes, most in [
        ({}, 20),
        ({"limits": ["max_run=[u:ann=2]"]}, 10),
        ({"remove_limits": ["max_run"]}, 0),
    ]:
        found = ledger.what_if(changes)
        assert (found.unchanged.waits.max, found.changed.waits.max) == (20, most)
        assert any("max_queued" in line for line in found.assumptions)


def test_an_arrays_throttle_holds(ledger, submit, worker):
    submit(array="1-3%1")
    for _ in range(3):
        [id] = worker.claim()
        worker.start(id), worker.end(id)
    runs = ledger.what_if({}, runs=True).runs
    gaps = [(run.changed.started_at - runs[0].changed.started_at).total_seconds() for run in runs]
    assert gaps == pytest.approx([0, runs[0].seconds, runs[0].seconds + runs[1].seconds])


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("order: fcfs\nbackfil: no", r":2: backfil: .*did you mean 'backfill'"),
        ("sites:\n  hpc:\n    cpu: 4", r":3: sites.hpc.cpu: .*did you mean 'cpus'"),
        ("sites:\n  hpc: {}\n  hcp: {cpus: 1}", r":3: .*no site 'hcp': choose from hpc, local"),
        ("sites:\n  hpc:\n    memory: 4096", r":3: .*a number and a unit"),
        ("sites:\n  hpc:\n    walltime: 60", r":3: .*give its unit"),
        ("sites:\n  hpc:\n    cpus: -1", r":3: sites.hpc.cpus: "),
        ("sites:\n  hpc:\n    resources: {mem: 1}", r":2: .*not a custom resource"),
        ("sites:\n  hpc:\n    takes_from: [far]", r":3: .*no site 'far'"),
        ("sites: [hpc]", r":1: sites: write a mapping"),
        ("add_sites:\n  hpc: {cpus: 1}", r":2: .*already"),
        ("add_sites:\n  new: {gpus: 1}", r":2: .*needs its cpus"),
        ("remove_sites:\n- hpc\n- far", r":3: .*no site 'far'"),
        ("limits:\n- max_run=[u:a=1]\n- max_run=4", r":3: .*not a limit's rule"),
        ("limits:\n- max_run_res.mem=[u:a=4096]", r":2: .*unit"),
        ("limits:\n- max_queued=[u:a=1]", r":2: .*use max_run"),
        ("limits:\n- max_run_res.idl=[u:a=1]", r":2: .*no site has the resource idl"),
        ("limits:\n  max_run: 4", r":1: .*a list of texts"),
        ("remove_limits: [max_run]", r":1: .*no limit max_run is set"),
        ("\nhalf_life: 1m", r":2: half_life: must be from 1h to 90d"),
        ("order: lifo", r":1: .*fair-share or fcfs"),
        ("owner_shares:\n  ann: 0", r":2: .*above 0"),
        ("- a", r":1: write a mapping"),
        ("order: fcfs\n---\norder: fcfs", r":3: write one document"),
    ],
)
def test_a_fault_in_the_file_is_named_with_its_line(history, ledger, workdir, text, said):
    (workdir / "p.yaml").write_text(text)
    with pytest.raises(BadInput, match=f"^p.yaml{said}"):
        ledger.what_if("p.yaml")


def test_windows_line_ends_and_capitals_in_values_change_nothing(history, ledger, workdir):
    (workdir / "p.yaml").write_bytes(b"\xef\xbb\xbforder: FCFS\r\n\r\nbackfill: No\r\n")
    assert ledger.what_if("p.yaml") == ledger.what_if(FCFS) != ledger.what_if({})


def test_an_unknown_site_among_the_filters_is_refused(history, ledger):
    with pytest.raises(NotFound, match="no site 'far'"):
        ledger.what_if({}, site="far")


def test_the_example_and_the_manuals_files_are_read(history, ledger, workdir):
    manual = re.findall(r"(?ms)^```yaml\n(.*?)^```$", (ROOT / "docs/what-if.md").read_text())
    assert manual
    for text in [*manual, (ROOT / "examples/what-if.yaml").read_text()]:
        (workdir / "p.yaml").write_text(text)
        assert ledger.what_if("p.yaml").changed.waits.runs == 3
