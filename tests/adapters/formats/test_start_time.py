from datetime import datetime

import pytest

from jobledger.adapters.formats.scripts.start_time import qsub_time, sbatch_time
from jobledger.domain.errors import BadInput

NOW = datetime.fromisoformat("2030-01-31 12:00")


@pytest.mark.parametrize(
    ("parse", "text", "moment"),
    [
        (qsub_time, "1730", "2030-01-31 17:30"),
        (qsub_time, "1100.05", "2030-02-01 11:00:05"),
        (qsub_time, "301100", "2030-03-30 11:00"),
        (qsub_time, "01011100", "2031-01-01 11:00"),
        (qsub_time, "1609190454", "2016-09-19 04:54"),
        (qsub_time, "201609190454.17", "2016-09-19 04:54:17"),
        (sbatch_time, "now", "2030-01-31 12:00"),
        (sbatch_time, "now+90", "2030-01-31 12:01:30"),
        (sbatch_time, "now+2hours", "2030-01-31 14:00"),
        (sbatch_time, "4:30PM", "2030-01-31 16:30"),
        (sbatch_time, "midnight", "2030-02-01 00:00"),
        (sbatch_time, "tomorrow", "2030-02-01 00:00"),
        (sbatch_time, "02/03/31", "2031-02-03 00:00"),
        (sbatch_time, "2030-06-20T12:34:56", "2030-06-20 12:34:56"),
    ],
)
def test_a_start_time_is_the_next_such_local_time(parse, text, moment):
    assert parse(text, NOW) == datetime.fromisoformat(moment).timestamp() * 1_000_000


@pytest.mark.parametrize("text", ["soon", "2561", "02301200", "2030-02-30", "now+99999999weeks"])
@pytest.mark.parametrize("parse", [qsub_time, sbatch_time])
def test_a_time_that_never_comes_is_refused(parse, text):
    with pytest.raises(BadInput, match="not a time"):
        parse(text, NOW)
