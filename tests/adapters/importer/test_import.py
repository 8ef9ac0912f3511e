"""`jobledger import`, on logs written here and on real ones."""

import gzip
import itertools
import random
import subprocess
import time
from contextlib import closing

import psycopg
import pytest

from jobledger import BadInput, JobSpec, Ledger, NotFound, Refused
from jobledger.adapters.commands import catching_up
from jobledger.adapters.importer import importer
from jobledger.engine.imports import retraction
from tests.conftest import Served

T = 1_700_000_000
DAY = 86400


def line(at, kind, id, text=""):
    return f"{time.strftime('%m/%d/%Y %H:%M:%S', time.gmtime(at))};{kind};{id}.server;{text}\n"


def facts(submit, start, user="ann"):
    return (
        f"user={user} group=lab jobname=fit queue=short ctime={submit} qtime={submit} "
        f"start={start} owner={user}@login exec_host=n1/0-3 Resource_List.nodes=1:ppn=4 "
        "Resource_List.walltime=01:00:00 Resource_List.mem=8gb"
    )


def life(id, submit, status=0, user="ann"):
    """Queued, started a minute later, and ended after ten."""
    said = facts(submit, submit + 60, user)
    used = "resources_used.cput=00:20:00 resources_used.mem=2097152kb"
    return [
        line(submit, "Q", id, "queue=short"),
        line(submit + 60, "S", id, said),
        line(submit + 660, "E", id, f"{said} end={submit + 660} Exit_status={status} {used}"),
    ]


def deleted_in_queue(id, submit, status):
    return [
        line(submit, "Q", id, "queue=short"),
        line(submit + 30, "D", id, "requestor=bob@login"),
        line(submit + 30, "E", id, f"{facts(submit, 0)} end={submit + 30} Exit_status={status}"),
    ]


@pytest.fixture
def load(ledger, workdir):
    names = (f"log{n}" for n in itertools.count())

    def run(lines, site="far"):
        (path := workdir / next(names)).write_text("".join(lines))
        return ledger.import_history(path, site=site, timezone="UTC")

    return run


def stories(ledger, site="far"):
    """Everything about a site's jobs but the ledger's own numbers."""
    return sorted(
        repr(
            [getattr(job, name) for name in job.__struct_fields__ if name not in ("id", "site")]
            + [(a.state, a.started_at, a.ended_at, a.cpu_seconds) for a in ledger.attempts(job.id)]
        )
        for job in ledger.jobs(site=site)
    )


def test_an_imported_job_has_its_story_and_each_event_its_source(ledger, load):
    [id] = load(life(7, T, status=3)).imports
    job = ledger.job("far:7.server")
    assert (job.state, job.cause, job.exit_code, job.owner) == ("failed", "exit-code", 3, "ann")
    assert (job.native_id, job.cpus, job.memory_bytes, job.queue) == ("7", 4, 8 << 30, "short")
    assert [t.timestamp() for t in (job.submitted_at, job.started_at, job.ended_at)] == [
        T,
        T + 60,
        T + 660,
    ]
    assert {e.type: e.caused_by for e in ledger.history(job.id)[1:]} == {
        "job.submitted": f"{id}:2",
        "job.queued": f"{id}:1",
        "job.started": f"{id}:2",
        "job.failed": f"{id}:3",
    }


def test_an_end_record_alone_tells_the_whole_life(ledger, load):
    before = ledger.port.now()
    load(life(7, T)[-1:])
    job = ledger.job("far:7")
    assert ledger.job(job.id, as_of=job.submitted_at).state == "waiting"
    assert ledger.job(job.id, as_of=job.started_at).state == "running"
    assert ledger.job(job.id, as_of="2020-01-01") is None
    assert ledger.job(job.id, known_at=job.ended_at) is None
    assert ledger.history(job.id)[-1].recorded_at.timestamp() * 1e6 >= before - 1


def test_what_the_source_does_not_say_stays_unknown(ledger, load):
    load([line(T, "D", 7, "requestor=bob@login")])
    job = ledger.job("far:7")
    assert job.state == "cancelled"
    assert (job.owner, job.submitted_at, job.started_at, job.cpus) == (None,) * 4


@pytest.mark.parametrize("status", [0, 1, 271, -1])
def test_a_job_deleted_before_it_started_is_cancelled_whatever_its_status(ledger, load, status):
    load(deleted_in_queue(7, T, status))
    assert ledger.job("far:7").state == "cancelled"
    [reason] = ledger.why("far:7").reasons
    assert "bob@login" in reason.message and "before it started" in reason.message


@pytest.mark.parametrize(
    ("status", "state"), [(271, "cancelled"), (-3, "cancelled"), (0, "succeeded")]
)
def test_a_deletion_decides_only_if_it_is_what_ended_the_job(ledger, load, status, state):
    load([*life(7, T, status), line(T + 655, "D", 7, "requestor=bob@login")])
    assert ledger.job("far:7").state == state


def test_why_sets_what_was_asked_against_what_was_used(ledger, load):
    load(life(7, T, status=1))
    used = ledger.why("far:7").reasons[-1].message
    assert "10m00s of the 1h00m" in used and "2 GiB of 8 GiB" in used and "50% of its 4" in used


def test_a_job_that_is_routed_within_a_second_is_in_the_last_queue(ledger, load):
    load([line(T, "Q", 7, "queue=route"), line(T, "Q", 7, "queue=batch")])
    assert ledger.job("far:7").queue == "batch"


@pytest.mark.parametrize("cause", ["NODE_FAIL", "PREEMPTED", "REQUEUED"])
def test_a_slurm_job_that_is_requeued_stays_one_job(ledger, load, cause):
    header = "JobID|Submit|Start|End|State\n"
    first = f"7|2024-01-01T10:00:00|2024-01-01T10:01:00|2024-01-01T11:00:00|{cause}\n"
    load([header, first, "7|2024-01-01T11:00:00|Unknown|Unknown|PENDING\n"])
    assert ledger.job("far:7").state == "waiting"
    load([header, "7|2024-01-01T11:00:00|2024-01-01T11:05:00|2024-01-01T12:00:00|COMPLETED\n"])
    job = ledger.job("far:7")
    assert (job.state, job.attempt, job.submitted_at.hour) == ("succeeded", 2, 10)


def test_attempts_are_numbered_by_their_start_times(ledger, load):
    second = facts(T, T + 900)
    load([line(T + 1000, "E", 7, f"{second} end={T + 1000} Exit_status=0")])
    load([line(T + 60, "S", 7, facts(T, T + 60)), line(T + 120, "R", 7)])
    assert [(a.number, a.state, a.started_at.timestamp()) for a in ledger.attempts("far:7")] == [
        (1, "failed", T + 60),
        (2, "succeeded", T + 900),
    ]
    assert ledger.job("far:7").state == "succeeded"


def test_a_repeat_or_an_overlap_adds_only_what_is_new(ledger, load):
    load(life(1, T) + life(2, T + 5))
    head = ledger.port.head()
    again = load(life(1, T) + life(2, T + 5))
    assert (again.events, again.duplicates, again.imports) == (0, 6, [])
    assert ledger.port.head() == head
    assert load(life(2, T + 5) + life(3, T + 9)).duplicates == 3
    assert ledger.count() == 3


def test_an_id_that_is_reused_is_another_job(ledger, load):
    load(life(7, T) + life(7, T + 30 * DAY, status=1, user="bob"))
    assert [(job.owner, job.state) for job in ledger.jobs()] == [
        ("ann", "succeeded"),
        ("bob", "failed"),
    ]
    with pytest.raises(Refused, match=r"1 \(of ann.*2 \(of bob"):
        ledger.job("far:7")


def test_records_in_any_order_and_any_files_give_the_same_jobs(ledger, load):
    lines = [
        *life(7, T)[:2],
        *deleted_in_queue(7, T + 3 * DAY, 0),
        *life(7, T + 9 * DAY, status=271),
        line(T + 9 * DAY + 650, "D", 7, "requestor=bob@login"),
        line(T + 20 * DAY, "Q", 7, "queue=long"),
        *life(8, T, status=-3),
        line(T + 700, "S", 8, facts(T, T + 700)),
    ]
    load(lines, "whole")
    expected = stories(ledger, "whole")
    assert len(expected) == 5
    for seed in range(12):
        for each in random.Random(seed).sample(lines, len(lines)):
            load([each], f"s{seed}")
        assert stories(ledger, f"s{seed}") == expected
    assert ledger.rebuild().differences == 0


def test_the_five_leuven_days_give_the_same_jobs_in_any_order(ledger, shared):
    days = sorted((shared / "corpus/pbs-accounting").glob("torque-leuven-2016061?"))
    orders = [days, days[::-1], *(random.Random(seed).sample(days, 5) for seed in range(2))]
    for number, order in enumerate(orders):
        for day in order:
            assert not ledger.import_history(day, site=f"s{number}").rejected
    expected = stories(ledger, "s0")
    ids = {row.split(";")[2] for day in days for row in day.read_text().splitlines()}
    assert len(days) == 5 and len(expected) == len({id for id in ids if "[]" not in id})
    for number in range(1, len(orders)):
        assert stories(ledger, f"s{number}") == expected


def test_an_interrupted_import_is_completed_by_a_repeat(ledger, workdir, monkeypatch):
    monkeypatch.setattr(importer, "_BATCH", 50)
    (workdir / "log").write_text("".join(row for n in range(100) for row in life(n, T + n)))
    ledger.import_history("log", site="whole", timezone="UTC")

    def interrupt(_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        ledger.import_history("log", site="far", timezone="UTC", on_progress=interrupt)
    assert 0 < ledger.count(site="far") < 100
    known = len(
        {event.caused_by for job in ledger.jobs(site="far") for event in ledger.history(job.id)}
    )
    assert ledger.import_history("log", site="far", timezone="UTC").duplicates == known
    assert stories(ledger) == stories(ledger, "whole")


def test_a_retraction_voids_one_import_and_leaves_the_rest(ledger, load):
    load(life(1, T)[:2])
    before = stories(ledger)
    [mistake] = load(life(1, T)[2:] + life(2, T)).imports
    position = ledger.port.head()
    assert ledger.retract(mistake, reason="wrong cluster") == {mistake: 2}
    assert stories(ledger) == before
    assert [each.state for each in ledger.imports()] == ["finished", "retracted"]
    assert ledger.job(1, position=position).state == "succeeded"
    assert ledger.job(1, as_of="now").state == "running"
    with pytest.raises(NotFound, match="retracted"):
        ledger.job(2)
    assert ledger.why(2).reasons[0].code == "retracted"
    assert ledger.retract(mistake) == {mistake: 0}
    assert ledger.submit(JobSpec(command=["true"])).id == "3"
    assert ledger.rebuild().differences == 0
    load(life(2, T))
    assert ledger.job("far:2").id == "2"


@pytest.mark.parametrize("seed", range(4))
def test_retractions_leave_just_what_the_other_files_hold(ledger, load, monkeypatch, seed):
    monkeypatch.setattr(importer, "_BATCH", 50)
    lines = [row for n in range(20) for row in life(n % 14, T + n * DAY)]
    chance = random.Random(seed)
    files = [lines, lines[10:40], lines[2::3], *(chance.sample(lines, 30) for _ in range(2))]
    chance.shuffle(files)
    standing = {load(each).imports[0]: each for each in files}
    for id in chance.sample(list(standing), len(files)):
        ledger.retract(id)
        del standing[id]
        for each in standing.values():
            load(each, id)
        assert stories(ledger) == stories(ledger, id)
        assert not any(load(each).events for each in standing.values())
    assert ledger.count(site="far") == 0 and ledger.verify().ok


def test_two_imports_that_are_retracted_at_once_leave_nothing(ledger, load, monkeypatch):
    [first], [second] = load(life(1, T)).imports, load(life(1, T)[1:]).imports
    touched = retraction._Retraction.touched

    def meanwhile(self):
        yield from touched(self)
        monkeypatch.undo()
        ledger.retract(second)

    monkeypatch.setattr(retraction._Retraction, "touched", meanwhile)
    ledger.retract(first)
    assert ledger.count() == 0


def test_nodes_and_the_dialect_stay_while_any_import_has_them(ledger, workdir):
    def listed(name, **cpus):
        rows = (f"{n}\n     state = free\n     np = {np}\n\n" for n, np in cpus.items())
        (workdir / name).write_text("".join(rows))
        ledger.import_history(name, site="far", dialect="torque")

    def after_retracting(name):
        ledger.retract(name)
        [far] = [site for site in ledger.sites() if site.name == "far"]
        return {node.name: node.cpus for node in far.nodes}, far.dialect

    listed("a", n1=1, n2=2, n3=3)
    listed("b", n2=2, n3=3)
    listed("c", n3=30, n4=4)
    assert after_retracting("a") == ({"n2": 2, "n3": 30, "n4": 4}, "torque")
    assert after_retracting("c") == ({"n2": 2, "n3": 3}, "torque")
    assert after_retracting("b") == ({}, None)


def test_a_retraction_names_an_import_whose_repeats_are_unknown(cli, ledger, load, workdir):
    [first], [second] = load(life(1, T)).imports, load(life(2, T)).imports
    whole = gzip.compress("".join(row for n in range(2000) for row in life(n, T)).encode())
    (workdir / "cut.gz").write_bytes(whole[: len(whole) // 2])
    assert ledger.import_history("cut.gz", site="far").rejected
    said = cli("import", "--retract", first).stderr
    assert "cut.gz" in said and "import it again" in said and second not in said


def test_an_imported_job_is_never_run_or_changed(ledger, load):
    load([line(T, "Q", 1, "queue=short"), *life(2, T, status=1), life(3, T)[1]])
    head = ledger.port.head()
    assert "only observed" in ledger.cancel("far:1")[0].error
    assert "only observed" in ledger.rerun("far:2")[0].error
    assert ledger.cancel(site="far") == []
    assert ledger.port.head() == head
    ledger.work(until_idle=True)
    assert ledger.counts() == {"waiting": 1, "running": 1, "failed": 1}
    assert ledger.submit(JobSpec(command=["true"], after="1")).cause == "sanity"
    with pytest.raises(Refused, match="runs nothing"):
        ledger.work(until_idle=True, site="far")
    with pytest.raises(Refused, match="runs jobs of its own"):
        load(life(4, T), "local")


def test_an_unreadable_record_is_named_and_the_rest_go_on(cli, workdir):
    future = life(3, int(time.time()) + DAY)[-1]
    (workdir / "log").write_text("".join([*life(1, T), "not a record\n", future, *life(2, T)]))
    done = cli("import", "log", "--site", "far", "--timezone", "UTC", status=1)
    assert "log:4:" in done.stderr and "log:5:" in done.stderr and "future" in done.stderr
    assert [job["state"] for job in cli.json("list")] == ["succeeded"] * 2


def test_folders_gzip_and_stdin_are_read(cli, workdir):
    (workdir / "logs/old").mkdir(parents=True)
    (workdir / "logs/a").write_text("".join(life(1, T)))
    (workdir / "logs/old/b").write_bytes(gzip.compress("".join(life(2, T)).encode()))
    (workdir / "logs/README").write_text("These are the logs.\n")
    [result] = cli.json("import", "logs", "-", "--site", "far", input="".join(life(3, T)), status=1)
    assert (result["records"], result["duplicates"], result["rejected"]) == (9, 0, 1)
    assert len(cli.json("list")) == len(cli.json("import", "--list")) == 3
    assert cli.json("import", "--retract", "logs")[0]["jobs"] == 2
    assert [job["native_id"] for job in cli.json("list")] == ["3"]
    for command in ("show", "history", "why"):
        assert "succeeded" in cli(command, "far:3").stdout


def test_a_gzip_file_that_is_cut_short_is_named(ledger, workdir):
    whole = gzip.compress("".join(row for n in range(2000) for row in life(n, T + n)).encode())
    (workdir / "log.gz").write_bytes(whole[:-100])
    problems = []
    result = ledger.import_history("log.gz", site="far", on_problem=problems.append)
    assert result.rejected == 1 and "log.gz" in problems[0] and "cut short" in problems[0]
    assert ledger.imports()[0].state == "unfinished"


@pytest.mark.parametrize(
    ("options", "said"),
    [({"site": "a:b"}, "cannot name a site"), ({"site": "far", "timezone": "Mars"}, "time zone")],
)
def test_bad_options_store_nothing(db, workdir, options, said):
    (workdir / "log").write_text("".join(life(1, T)))
    with Ledger.open() as ledger:
        with pytest.raises(BadInput, match=said):
            ledger.import_history("log", **options)
        assert ledger.port.head() == 0


def test_nodes_make_a_sites_capacity_until_they_are_retracted(ledger, workdir):
    node = "{}\n     state = free\n     np = 8\n     ntype = cluster\n\n"
    (workdir / "nodes").write_text(node.format("n1") + node.format("n2"))
    ledger.import_history("nodes", site="far")
    assert ledger.import_history("nodes", site="far").events == 0
    assert {site.name: site for site in ledger.sites()}["far"].capacity.cpus == 16
    ledger.retract("nodes")
    assert {site.name: site for site in ledger.sites()}["far"].nodes == ()


@pytest.mark.parametrize("field", ["user", "group", "jobname", "queue", "account", "project"])
def test_text_of_any_length_costs_no_other_record(ledger, load, field):
    long = random.Random(0).randbytes(9000).hex()
    odd = life(2, T)[-1].replace(" end=", f" {field}={long} end=")
    result = load([*life(1, T), odd, *life(3, T)])
    assert (result.records, result.rejected) == (7, field == "user")
    assert ledger.count(as_of="now", state="succeeded") == 3 - result.rejected


def test_an_id_that_thousands_of_jobs_have_had_is_filed_in_one_pass(ledger, load):
    lives = [life(7, T + n * 1000) for n in range(2000)]
    load([rows[-1] for rows in lives])
    numbers = {job.submitted_at: job.id for job in ledger.jobs()}
    assert not load([rows[0] for rows in lives]).rejected
    assert len(numbers) == 2000
    assert {job.submitted_at: job.id for job in ledger.jobs()} == numbers


def test_the_dialect_that_a_file_shows_holds_for_the_rest_of_it(ledger, load):
    plain = line(T + 660, "E", 7, f"ctime={T} start={T + 60} end={T + 660} Exit_status=-10")
    lines = [*life(7, T)[:2], plain]
    load(lines)
    assert ledger.job("far:7").cause == "memory"
    assert load(lines).events == 0


def test_a_pending_range_and_its_elements_are_the_same_jobs(ledger, load):
    header = "JobID|Submit|Start|End|State\n"
    pending = [header, f"9_[1-3]|{T}|Unknown|Unknown|PENDING\n"]
    ended = [header, f"9_2|{T}|{T + 5}|{T + 9}|COMPLETED\n"]
    for site, order in {"far": (pending, ended), "near": (ended, pending)}.items():
        for lines in order:
            load(lines, site)
    assert ledger.counts(site="far") == {"waiting": 2, "succeeded": 1}
    assert stories(ledger, "near") == stories(ledger)


def test_a_job_is_the_same_with_and_without_its_server(ledger, load):
    for row, server in zip(life(7, T), (".server.example", "", ".server"), strict=True):
        load([row.replace(".server", server)])
    assert ledger.counts() == {"succeeded": 1}


def test_an_empty_name_retracts_nothing(ledger, load):
    load(life(1, T))
    with pytest.raises(BadInput, match="name the import"):
        ledger.retract("")
    assert ledger.count() == 1


def test_one_of_a_thing_is_singular(cli, workdir):
    (workdir / "log").write_text(life(1, T)[-1].replace("n1/0-3", "n1/0"))
    assert "Read 1 record: " in cli("import", "log", "--site", "far").stdout
    assert " 1 record known already" in cli("import", "log", "--site", "far").stdout
    assert "% of its CPU\n" in cli("why", "far:1").stdout
    assert " 1 job." in cli("import", "--retract", "log").stdout


def test_another_process_follows_the_log_during_a_long_import(ledger, load, db, monkeypatch):
    started, start = [], subprocess.Popen

    def noted(*arguments, **options):
        started.append(start(*arguments, **options))
        return started[-1]

    monkeypatch.setattr(catching_up, "_PATIENCE", 0)
    monkeypatch.setattr(subprocess, "Popen", noted)
    with catching_up.alongside(db) as keep_up:
        load(life(1, T)[:2])
        keep_up()
        assert started[0].wait(60) == 0
        with psycopg.connect(db) as reader:
            assert reader.execute("SELECT state FROM jobledger.attempts").fetchall() == [
                ("running",)
            ]
        load(life(1, T)[2:])
        keep_up()
    assert len(started) == 2 and started[1].poll() is not None
    assert ledger.counts(as_of="now") == {"succeeded": 1}
    assert ledger.verify().ok


@pytest.mark.parametrize(("polled", "starts"), [(30, [60]), (300, [60]), (900, [60, 900])])
def test_a_snapshots_start_within_an_accounted_attempt_is_that_attempt(
    ledger, load, polled, starts
):
    snapshot = [
        "Job Id: 7.server\n    job_state = R\n",
        f"    ctime = {T}\n    start_time = {T + polled}\n    resources_used.walltime = 10\n",
    ]
    for site, order in {"far": (life(7, T), snapshot), "near": (snapshot, life(7, T))}.items():
        for lines in order:
            load(lines, site)
        attempts = ledger.attempts(f"{site}:7")
        assert [each.started_at.timestamp() - T for each in attempts] == starts
        assert attempts[0].ended_at.timestamp() == T + 660


@pytest.mark.parametrize(
    ("column", "whole", "kept"),
    [("End", f"{T + 90}", 5), ("End", "2023-11-14T22:14:50", 16), ("Elapsed", "00:01:30", 5)],
)
def test_a_sacct_row_that_is_cut_inside_a_time_is_rejected(ledger, load, column, whole, kept):
    text = f"JobID|State|Start|{column}\n7|COMPLETED|{T}|"
    assert load([text + whole[:kept]]).rejected == 1
    assert ledger.count() == 0
    assert load([text + whole]).rejected == 0


def test_an_element_that_is_listed_with_its_arrays_status_is_given_no_outcome(ledger, workdir):
    said = f"job_state = F\nctime = {T}\nstime = {T + 5}\nobittime = {T + 9}\nExit_status = 0"
    with open(workdir / "listing", "w") as listing:
        for index, more in enumerate(["run_count = 1", "comment = Subjob finished"]):
            print(
                f"Job Id: 58[{index}].head",
                *f"{said}\n{more}".splitlines(),
                sep="\n    ",
                file=listing,
            )
    assert ledger.import_history("listing", site="hpc", timezone="UTC").rejected == 0
    ran, untold = ledger.jobs()
    assert ran.state == "succeeded"
    assert [each.type for each in ledger.history(untold.id)] == ["job.observed", "job.submitted"]


def test_the_command_imports_through_a_server(cli, ledger, workdir):
    (workdir / "log").write_text("".join(life(1, T)))
    with closing(Served(cli)) as served:
        arguments = ("import", "log", "--site", "hpc", "--timezone", "UTC")
        assert cli.start(*arguments, env=served.env()).wait(30) == 0
    assert [job.state for job in ledger.jobs()] == ["succeeded"]


@pytest.mark.parametrize("order", [1, -1])
def test_the_same_jobs_with_fewer_fields_lose_nothing(ledger, workdir, order):
    times = f"{T}|{T + 60}|{T + 660}"
    (workdir / "fewer").write_text(
        "JobID|User|State|Submit|Start|End|AllocCPUS\n"
        f"1|ann|FAILED|{times}|4\n2|ann|COMPLETED|{times}|4\n"
    )
    (workdir / "more").write_text(
        "JobID|User|State|Submit|Start|End|AllocCPUS|ExitCode|TotalCPU|NodeList\n"
        f"1|ann|FAILED|{times}|4|3:0|20:00|n1\n2|ann|COMPLETED|{times}|4|0:0|10:00|n2\n"
    )
    ledger.import_history("more", site="alone")
    for name in ["fewer", "more"][::order]:
        ledger.import_history(name, site="both")

    def known(site):
        jobs = list(ledger.jobs(site=site))
        tried = [attempt for job in jobs for attempt in ledger.attempts(job.id)]
        return (
            [(job.cause, job.exit_code, job.message) for job in jobs],
            [(each.cause, each.cpu_seconds, each.nodes) for each in tried],
            ledger.usage("cause", site=site).rows,
        )

    assert known("both") == known("alone")
    assert known("both")[1] == [("exit-code", 1200, "n1"), (None, 600, "n2")]
    assert ledger.verify().ok
