from pathlib import Path

import pytest

from jobledger.adapters.histories.slurm.parsable import FIELDS
from tests.adapters.histories.samples import (
    GIB,
    HEADER,
    IN_UTC,
    SACCT,
    T,
    last,
    records,
    rejections,
    row,
    sacct_json,
    story,
)


def one(**changes):
    [record] = records(HEADER + row(**changes), **IN_UTC)
    return record


def test_steps_are_no_jobs_but_give_their_job_its_usage():
    [record] = records(SACCT, **IN_UTC)
    submitted, started, end = (fact.data for fact in record.facts)
    asked = submitted.sighting
    assert (asked.cpus, asked.memory, asked.walltime) == (3, 2 * GIB, 86400)
    assert (started.sighting.cpus, started.sighting.gpus) == (4, 2)
    assert (end.outcome.cpu_seconds, end.outcome.peak_memory) == (90.5, 3 << 19)


def test_without_steps_cpu_time_is_unknown():
    assert one().facts[-1].data.outcome.cpu_seconds is None


def test_every_form_gives_the_same_facts():
    [record] = records(SACCT, **IN_UTC)
    columns = tuple(HEADER.strip().split("|"))
    for other in (
        records(SACCT.replace("\n", "|\n"), **IN_UTC),
        records(SACCT.removeprefix(HEADER), columns=columns, **IN_UTC),
        records(sacct_json()),
    ):
        assert [it.facts for it in other] == [record.facts]


@pytest.mark.parametrize("end", ["\n", "|\n"])
@pytest.mark.parametrize("name", ["a|b", "a|b|", "|"])
def test_a_name_may_hold_the_separator(name, end):
    [record] = records((HEADER + row(JobName=name)).replace("\n", end), **IN_UTC)
    assert record.facts[0].data.sighting.name == name


def test_epoch_times_need_no_zone():
    [record] = records(HEADER + row(Submit=str(T), Start=str(T + 60), End=str(T + 660)))
    assert record == one()


@pytest.mark.parametrize(
    ("state", "exit", "event", "cause"),
    [
        ("FAILED", "2:0", "job.failed", "exit-code"),
        ("FAILED", "0:9", "job.failed", "signal"),
        ("TIMEOUT", "0:0", "job.failed", "walltime"),
        ("OUT_OF_MEMORY", "0:125", "job.failed", "memory"),
        ("NODE_FAIL", "0:0", "job.failed", "node"),
        ("REQUEUED", "0:0", "job.attempt-failed", "unknown"),
    ],
)
def test_a_state_gives_the_cause(state, exit, event, cause):
    end = one(State=state, ExitCode=exit).facts[-1].data
    assert (end.TYPE, end.cause) == (event, cause)


def test_a_job_cancelled_in_the_queue_never_started():
    record = one(State="CANCELLED by 123", Start="2024-06-03T10:11:00", NodeList="None assigned")
    assert story(record) == [("Submitted", 0), ("Cancelled", 660)]
    assert record.facts[-1].data.sighting.by == "123"


def test_an_end_with_no_time_counts_until_the_job_was_last_seen():
    record = one(State="CANCELLED", End="Unknown")
    assert story(record)[2:] == [("SeenRunning", 660), ("Cancelled", 660)]
    assert record.facts[-1].data.sighting.is_undated


def test_jobs_that_have_not_ended_are_snapshots():
    running, pending = one(State="RUNNING", End="Unknown"), one(State="PENDING", End="Unknown")
    assert story(running)[-1] == ("SeenRunning", 660)
    assert story(pending) == [("Submitted", 0), ("Queued", 0)]
    assert all(fact.data.sighting.polled for fact in running.facts + pending.facts)


@pytest.mark.parametrize(
    ("indices", "expanded"), [("1-3,9%2", [1, 2, 3, 9]), ("0-4:2", [0, 2, 4]), ("0x0A", [1, 3])]
)
def test_array_ranges_expand(indices, expanded):
    found = records(HEADER + row(JobID=f"7_[{indices}]"), **IN_UTC)
    assert [record.native_id for record in found] == [f"7_{index}" for index in expanded]


@pytest.mark.parametrize(
    "bad", [row(JobID="7_[0-999999999]"), row(JobID="7_[1,3,..."), row(State="ODD"), "7|fit\n"]
)
def test_an_unreadable_row_is_rejected_and_the_rest_go_on(bad):
    text = HEADER + bad + row(JobID="8")
    assert [rejected.line for rejected in rejections(text, **IN_UTC)] == [2]
    assert [record.native_id for record in records(text, **IN_UTC)] == ["8"]


@pytest.mark.parametrize(
    ("memory", "total"), [("1Gc", 8), ("1Gn", 2), ("3G", 3), (f"{(1 << 31) + 1024}Mn", 8)]
)
def test_older_memory_requests_are_for_each_cpu_or_node(memory, total):
    text = f"JobID|State|Submit|ReqCPUS|NNodes|ReqMem\n7|PENDING|{T}|8|2|{memory}\n"
    assert records(text)[0].facts[0].data.sighting.memory == total * GIB


def test_newer_json_wraps_numbers_and_lists_states():
    def number(value):
        return {"set": value is not None, "infinite": False, "number": value or 0}

    text = sacct_json(
        {
            "array": {"job_id": 5, "task_id": number(0)},
            "state": {"current": ["FAILED"]},
            "exit_code": {"return_code": number(None), "signal": {"id": number(11)}},
        }
    )
    assert records(text)[0].native_id == "5_0"
    assert last(text).outcome.signal == 11


def test_the_manual_recommends_the_fields_that_messages_do():
    assert FIELDS in (Path(__file__).parents[3] / "docs/import-formats.md").read_text()
