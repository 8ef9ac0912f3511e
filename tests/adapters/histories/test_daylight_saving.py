from datetime import UTC, datetime

import pytest

from jobledger.adapters.histories.pbs import accounting
from tests.adapters.histories.samples import BRUSSELS, HEADER, T, logged, records, row

SPRING = int(datetime(2024, 3, 31, 1, tzinfo=UTC).timestamp())
AUTUMN = int(datetime(2024, 10, 27, 1, tzinfo=UTC).timestamp())


def log_of(times, anchors):
    return "".join(
        logged(at, "S", f"start={at}") if at in anchors else logged(at, "Q", "queue=q")
        for at in times
    )


def times_in(text, **options):
    return [record.facts[-1].occurred_at // 10**6 for record in records(text, **options)]


@pytest.mark.parametrize("zone", [None, BRUSSELS, UTC])
@pytest.mark.parametrize("change", [SPRING, AUTUMN])
@pytest.mark.parametrize("every", [1, 2, 5, 18])
def test_a_log_that_spans_a_change_of_daylight_saving_has_no_hour_long_errors(change, zone, every):
    times = list(range(change - 9000, change + 9001, 1000))
    log = log_of(times, {*times[::every], times[-1]})
    assert times_in(log, timezone=zone) == times


@pytest.mark.parametrize("zone", [None, BRUSSELS])
@pytest.mark.parametrize("anchor", [0, -1])
def test_stamps_that_step_back_show_the_change_beyond_the_last_anchor(zone, anchor):
    times = list(range(AUTUMN - 9000, AUTUMN + 9001, 1000))
    assert times_in(log_of(times, {times[anchor]}), timezone=zone) == times


def test_a_zone_alone_settles_the_repeated_hour_by_order():
    times = list(range(AUTUMN - 5000, AUTUMN + 5000, 1000))
    assert times_in(log_of(times, ()), timezone=BRUSSELS) == times


def test_order_settles_the_repeated_hour_beyond_the_look_ahead(monkeypatch):
    monkeypatch.setattr(accounting, "LOOK_AHEAD", 2)
    times = list(range(AUTUMN - 5000, AUTUMN + 5000, 1000))
    assert times_in(log_of(times, ()), timezone=BRUSSELS) == times


def test_a_record_written_late_does_not_move_the_zone():
    log = log_of([T], [T]) + logged(T + 1000, "S", f"start={T + 100}") + log_of([T + 1001], ())
    assert times_in(log) == [T, T + 100, T + 1001]


@pytest.mark.parametrize(
    "offsets", [(-900, -600, 300), (-900, -600, 3300), (60, 120, 7200), (-7200, 600, 4500)]
)
def test_elapsed_time_settles_slurm_s_repeated_hour(offsets):
    times = [AUTUMN + offset for offset in offsets]
    submit, start, end = (f"{datetime.fromtimestamp(at, BRUSSELS):%FT%T}" for at in times)
    elapsed = f"{(times[2] - times[1]) // 60}:00"
    text = HEADER + row(Submit=submit, Start=start, End=end, Elapsed=elapsed)
    [record] = records(text, timezone=BRUSSELS)
    assert [fact.occurred_at // 10**6 for fact in record.facts] == times
