"""A history that has been through an editor or a spreadsheet."""

import pytest

from jobledger.domain.errors import BadInput
from tests.adapters.histories import samples
from tests.adapters.histories.samples import IN_UTC, PBSNODES, SACCT, SWF, items, records


@pytest.mark.parametrize(
    ("text", "old", "new"),
    [
        (SACCT, "\n", " \n"),
        (SACCT, "|", " | "),
        (SACCT, "cpu=3,mem=2G", "CPU=3,MEM=2g"),
        (SACCT, "1.50M", "1.50m"),
        (SWF, "UnixStartTime", "UNIXSTARTTIME"),
        (PBSNODES, "\n", " \n"),
        (PBSNODES, "resources_available.mem", "Resources_Available.MEM"),
        (samples.ACCOUNTING, "Resource_List.pmem", "resource_list.PMEM"),
        (samples.ACCOUNTING, "account=", "ACCOUNT="),
        (samples.QSTAT, "Job_Owner", "job_owner"),
        (samples.QSTAT, "queue =", "\x1b[01;31m\x1b[Kqueue\x1b[m\x1b[K ="),
        (samples.qstat_json(), '"Resource_List"', '"RESOURCE_LIST"'),
        (samples.qstat_json(), '"ncpus"', '"NCPUS"'),
        (samples.sacct_json(), '"user"', '"User"'),
        (samples.qstat_json(), '"ncpus": 8', '"ncpus": 8.0'),
    ],
    ids=lambda value: value[:12],
)
def test_blanks_colours_and_letter_case_change_nothing(text, old, new):
    assert old in text
    assert items(text.replace(old, new), **IN_UTC) == items(text, **IN_UTC)


def test_a_state_in_lower_case_keeps_its_exit_code():
    failed = samples.HEADER + samples.row(State="failed", ExitCode="3:0")
    assert samples.last(failed, **IN_UTC).message == "exited with status 3"


def test_a_name_keeps_its_own_blanks():
    [record] = records(samples.HEADER + samples.row(JobName=" fit "), **IN_UTC)
    assert record.facts[0].data.sighting.name == " fit "


def test_a_title_does_not_hide_the_header():
    assert [it.native_id for it in records("June||||\n" + SACCT, **IN_UTC)] == ["7"]


@pytest.mark.parametrize("separator", ",;\t")
def test_another_separator_is_named(separator):
    with pytest.raises(BadInput, match="its columns are separated by"):
        items(SACCT.replace("|", separator))
