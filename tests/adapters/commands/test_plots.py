"""Line plots."""

from hypothesis import given
from hypothesis import strategies as st

from jobledger.adapters.commands import plots


def test_a_line_joins_its_values_and_leaves_gaps():
    assert plots.line([4, 4, 2, None, 3], 1, "step", 18, height=3) == [
        "4 ┤──────╮",
        "3 ┤      │     ───",
        "2 ┤      ╰──",
        "  └───────────────",
        "   1    step     5",
    ]


def test_a_wide_range_gets_a_log_scale_and_close_values_get_more_digits():
    wide = plots.line([100, 1, 0.01], 0, "trial", 80, height=3)
    assert [line.split()[0] for line in wide[:3]] == ["100", "1", "0.01"] and "log" in wide[-1]
    assert plots.line([1.000002, 1.0], 0, "trial", 80, height=3)[1].startswith("1.000001 ┤")


@given(st.lists(st.none() | st.floats(allow_nan=False, allow_infinity=False), max_size=200))
def test_any_finite_values_fit(values):
    lines = plots.line(values, 0, "trial", 80)
    assert all(len(line) <= 80 for line in lines)
    assert bool(lines) == (len(values) > 1 and any(value is not None for value in values))
