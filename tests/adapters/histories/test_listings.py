import json

import pytest

from jobledger.domain.site.events import Node
from tests.adapters.histories.samples import (
    GIB,
    IN_UTC,
    PBSNODES,
    QSTAT,
    T,
    items,
    last,
    qstat_json,
    records,
    rejections,
    story,
)


def test_a_snapshot_is_dated_by_its_own_times():
    running, held = records(QSTAT, **IN_UTC)
    assert story(running) == [("Submitted", 0), ("Started", 60), ("SeenRunning", 660)]
    assert story(held) == [("Submitted", 0), ("Held", 300)]
    assert all(fact.data.sighting.polled for fact in running.facts + held.facts)


def test_wrapped_values_are_joined():
    asked = records(QSTAT, **IN_UTC)[0].facts[0].data.sighting
    assert (asked.name, asked.owner, asked.memory) == ("a-name-that-is-wrapped", "ada", 2 * GIB)


@pytest.mark.parametrize(
    "lines", [("two ", "words"), ("two", " words"), ("fit ", "lr = 3"), ("fit ", "queue = long")]
)
def test_a_value_is_wrapped_wherever_its_line_is_full(lines):
    text = QSTAT.replace("Job_Name = ", "Job_Name = " + "\n\t".join(lines) + " ", 1)
    asked, plain = (records(it, **IN_UTC)[0].facts[0].data.sighting for it in (text, QSTAT))
    assert (asked.name, asked.queue) == (f"{''.join(lines)} {plain.name}", plain.queue)


def test_bad_bytes_in_the_environment_do_no_harm():
    assert items(QSTAT.encode().replace(b"hunter2", b"\xff"), **IN_UTC) == items(QSTAT, **IN_UTC)


def test_a_finished_job_has_its_end():
    [record] = records(qstat_json(), **IN_UTC)
    assert story(record) == [("Submitted", 0), ("Started", 60), ("Failed", 660)]
    assert record.facts[0].data.sighting.cpus == 8
    assert record.facts[-1].data.cause == "walltime"


def test_an_end_with_no_time_is_undated():
    assert last(qstat_json(obittime=None), **IN_UTC).sighting.is_undated


@pytest.mark.parametrize("changes", [{"stime": None, "Exit_status": None}, {"substate": 91}])
def test_a_deleted_job_is_cancelled(changes):
    assert last(qstat_json(**changes), **IN_UTC).TYPE == "job.cancelled"


def test_a_job_s_own_epoch_field_corrects_a_wrong_zone():
    [record] = records(qstat_json(history_timestamp=T + 660 - 7200), **IN_UTC)
    assert story(record)[0] == ("Submitted", -7200)


def test_one_job_s_invalid_json_spoils_only_that_job():
    before, _, after = qstat_json(3).partition('"2.head"')
    text = before + '"2.head"' + after.replace("hunter2", 'say "\\q"', 1)
    assert [record.native_id for record in records(text, **IN_UTC)] == ["1", "3"]
    assert [rejected.line for rejected in rejections(text, **IN_UTC)] == [before.count("\n") + 1]


def test_nodes_are_read_in_both_dialects():
    assert items(PBSNODES) == [
        Node("a", "free", 20, GIB, 2, ("fast", "big")),
        Node("b", "offline", 8, 2 * GIB, note="new disk"),
    ]


def test_nodes_are_read_from_json():
    node = {"state": "free", "pcpus": 64, "resources_available": {"ncpus": 0, "mem": "1gb"}}
    assert items(json.dumps({"nodes": {"a[0]": node}})) == [Node("a[0]", "free", 0, GIB)]
