import pytest

from jobledger.adapters.histories.history import Detected
from jobledger.domain.job import events
from tests.adapters.histories.samples import (
    ACCOUNTING,
    GIB,
    RAN,
    T,
    ended,
    items,
    last,
    logged,
    records,
    rejections,
    story,
)

PRO = (
    f'user=ada account="a b=c" project=p jobname=it\'s queue=q ctime={T} start={T + 60} '
    "exec_host=a/0*0 exec_vnode=(a[0]:ncpus=2:ngpus=1+a[1]:ncpus=4:mem=1gb) "
    "Resource_List.select=2:ncpus=2:mem=1gb"
)
NEITHER = f"user=ada ctime={T} start={T + 60}"


def test_an_end_record_tells_the_whole_story():
    [record] = records(ended(0))
    submitted, started, end = (fact.data for fact in record.facts)
    assert record.native_id == "7"
    assert story(record) == [("Submitted", 0), ("Started", 60), ("Succeeded", 660)]
    assert submitted.sighting == events.Sighting(
        T * 10**6,
        False,
        "ada",
        "lab",
        "fit",
        "grant",
        cpus=8,
        memory=8 * GIB,
        gpus=2,
        walltime=7200,
    )
    assert (started.sighting.cpus, started.sighting.nodes) == (8, "a,b")
    assert end.outcome == events.Outcome(0, None, 600, 2 << 20)


def test_a_start_and_an_end_record_give_equal_facts():
    _, start, end = records(ACCOUNTING)
    assert start.facts == end.facts[:2]


def test_pbs_pro_quotes_values_and_allocates_by_vnode():
    submitted, started, _ = (fact.data.sighting for fact in records(ended(0, PRO))[0].facts)
    assert (submitted.account, submitted.name) == ("a b=c", "it's")
    assert (submitted.cpus, submitted.memory) == (4, 2 * GIB)
    assert (started.cpus, started.gpus, started.nodes) == (6, 1, "a")


def test_torque_s_task_requests_are_summed():
    ran = (
        f"{NEITHER} Resource_Request_2.0=-L tasks=2:lprocs=4:memory=1gb -L tasks=1:gpus=1 session=1"
    )
    asked = records(ended(0, ran))[0].facts[0].data.sighting
    assert (asked.cpus, asked.memory, asked.gpus) == (9, 2 * GIB, 1)


def test_a_job_that_never_started_and_exited_0_is_cancelled():
    [record] = records(ended(0, RAN.replace(f"start={T + 60}", "start=0")))
    assert story(record) == [("Submitted", 0), ("Cancelled", 660)]


def test_usage_that_is_not_given_is_not_zero():
    assert last(logged(T, "E", f"{NEITHER} end={T} Exit_status=0")).outcome.cpu_seconds is None


@pytest.mark.parametrize(
    ("status", "ran", "dialect", "cause"),
    [
        (1, RAN, None, "exit-code"),
        (271, RAN, None, "signal"),
        (-11, RAN, "pbspro", "walltime"),
        (-11, PRO, None, "preempted"),
        (-11, NEITHER, "torque", "walltime"),
        (-11, NEITHER, None, "unknown"),
        (-27, NEITHER, None, "memory"),
        (-21, NEITHER, None, "node"),
        (-23, NEITHER, None, "submission"),
        (-3, PRO, None, "node"),
    ],
)
def test_the_dialect_gives_an_exit_status_its_cause(status, ran, dialect, cause):
    end = last(ended(status, ran), dialect=dialect)
    assert (type(end), end.cause) == (events.Failed, cause)


def test_the_dialect_is_told_once():
    assert [item for item in items(ACCOUNTING) if isinstance(item, Detected)] == [
        Detected("torque")
    ]


@pytest.mark.parametrize(
    "line", [ended(-3), logged(T + 660, "R"), ended(0, PRO).replace(";E;", ";R;")]
)
def test_a_requeue_ends_only_the_attempt(line):
    end = last(logged(T + 60, "S", RAN) + line)
    assert (type(end), end.retry_at) == (events.AttemptFailed, (T + 660) * 10**6)


def test_deletions_and_aborts_are_orders():
    log = ended(271) + logged(T + 661, "D", "requestor=root@head") + logged(T + 662, "A", "No user")
    _, deleted, aborted = (record.facts[-1].data for record in records(log))
    assert deleted == events.Cancelled(sighting=events.Sighting(by="root@head", is_order=True))
    assert (aborted.message, aborted.sighting.is_order) == ("No user", True)


def test_array_parents_and_other_records_have_no_facts():
    log = logged(T, "Q", "queue=q", job="7[].head") + logged(T, "L", "floating", job="license")
    assert [record.facts for record in items(log)] == [[], []]


@pytest.mark.parametrize(
    "line",
    [
        b"nonsense\n",
        ended("x").encode(),
        ended(0).replace("fit", "f\0t").encode(),
        ended(0).replace("fit", "fét").encode("latin-1"),
        ended(0).replace("06/03", "16/03").encode(),
    ],
)
def test_an_unreadable_line_is_rejected_and_the_rest_go_on(line):
    log = line + ACCOUNTING.encode()
    assert [rejected.line for rejected in rejections(log)] == [1]
    assert len(records(log)) == 3


@pytest.mark.parametrize("cut_after", ["ctime=17", "Exit_status=27", "cput=00:1", "mem=20"])
def test_a_torn_last_line_is_rejected(cut_after):
    torn = "".join(ended(271).partition(cut_after)[:2])
    assert [rejected.line for rejected in rejections(ACCOUNTING + torn)] == [4]
