import pytest

from tests.adapters.histories.samples import SWF, T, records, rejections, story


def job(wait, run, status):
    return f"; UnixStartTime: {T}\n1 0 {wait} {run} 4 -1 -1 4 -1 -1 {status} 1 1 -1 1 -1 -1 -1\n"


def test_figures_for_each_processor_become_totals():
    [record] = records(SWF)
    submitted, started, end = (fact.data for fact in record.facts)
    assert (submitted.sighting.owner, submitted.sighting.cpus, started.sighting.cpus) == ("3", 8, 4)
    assert (end.outcome.cpu_seconds, end.outcome.peak_memory) == (400, 4 << 20)


def test_without_a_header_times_count_from_the_epoch():
    [record] = records(SWF.splitlines()[-1])
    assert [fact.occurred_at // 10**6 for fact in record.facts] == [0, 60, 660]


@pytest.mark.parametrize(
    ("line", "told", "is_undated"),
    [
        (job(60, 0.5, 0), [("Started", 60), ("Failed", 60.5)], False),
        (job(60, -1, 5), [("Cancelled", 60)], False),
        (job(60, -1, -1), [("Started", 60), ("Failed", 60)], True),
        (job(-1, 600, 1), [("Succeeded", 600)], True),
    ],
)
def test_a_time_that_is_not_given_is_not_invented(line, told, is_undated):
    [record] = records(line)
    assert story(record)[1:] == told
    assert record.facts[-1].data.sighting.is_undated == is_undated


def part(submit, wait, run, status):
    return f"1 {submit} {wait} {run} 4 -1 -1 4 -1 -1 {status} 1 1 -1 1 -1 -1 -1\n"


def test_the_parts_of_a_job_that_a_line_sums_up_add_nothing():
    whole, parts = job(60, 600, 1), part(0, 60, 200, 2) + part(-1, 40, 400, 3)
    assert rejections(whole + parts) == []
    for text in (whole + parts, "; Preemption: Double\n" + parts + whole):
        assert [story(each)[-1] for each in records("; Version: 2\n" + text)] == [
            ("Succeeded", 660)
        ]


@pytest.mark.parametrize(("status", "end"), [(3, "Succeeded"), (4, "Failed")])
@pytest.mark.parametrize(("submit", "wait"), [(-1, 40), (0, 300), (260, 40)])
def test_with_no_such_line_each_part_is_an_attempt(status, end, submit, wait):
    assert [story(each) for each in records(job(60, 200, 2) + part(submit, wait, 400, status))] == [
        [("Submitted", 0), ("Started", 60), ("AttemptFailed", 260)],
        [("Submitted", 0), ("Started", 300), (end, 700)],
    ]


def test_a_short_line_is_rejected():
    assert [rejected.line for rejected in rejections(SWF + "2 0 60\n")] == [4]
