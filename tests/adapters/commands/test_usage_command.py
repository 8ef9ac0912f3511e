import pytest

from jobledger.adapters.commands import charts
from tests.conftest import both_ways


@both_ways
def test_a_terminal_gets_bars_and_sparklines_and_a_pipe_does_not(cli, on_terminal):
    cli("run", "--", "sleep", "0.05")
    shown = on_terminal("usage")
    assert "█" * 10 in shown and "TREND" in shown
    assert "█" not in cli("usage", "--by", "owner,month", "--wide").stdout


@pytest.mark.parametrize(
    ("values", "line"), [([0, 1, 4, 8], " ▁▄█"), ([0, 0, 1, 3, 4, 4], " ▄█"), ([0], " ")]
)
def test_a_sparkline_fits_its_width(values, line):
    assert charts.sparkline(values, 4) == line


def test_a_bar_shows_anything_above_zero():
    assert [charts.bar(value, 100, 2) for value in (0, 0.1, 75, 100)] == ["", "▏", "█▌", "██"]
