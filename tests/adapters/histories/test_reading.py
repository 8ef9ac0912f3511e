import io
import itertools

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jobledger.adapters.histories import text
from jobledger.adapters.histories.history import Options, Rejected
from jobledger.adapters.histories.reading import read
from jobledger.domain.errors import BadInput
from tests.adapters.histories import samples
from tests.adapters.histories.samples import EVERY_FORMAT, IN_UTC, history, items, records

every_format = pytest.mark.parametrize(
    ("format", "sample"), EVERY_FORMAT.values(), ids=EVERY_FORMAT
)


@every_format
def test_the_format_is_told_from_the_content(format, sample):
    assert history(sample, **IN_UTC).format == format
    assert samples.rejections(sample, **IN_UTC) == []


@every_format
def test_line_ends_and_byte_order_marks_change_nothing(format, sample):
    plain = items(sample, **IN_UTC)
    assert items("\ufeff" + sample.replace("\n", "\r\n") + "\r\n\r\n", **IN_UTC) == plain
    assert items(sample.replace("\n", "\r"), **IN_UTC) == plain
    assert items(sample.rstrip("\n"), **IN_UTC) == plain
    assert items("\ufeff\ufeff" + sample + "\n\ufeff\n", **IN_UTC) == plain
    with pytest.raises(BadInput, match="line 1: this is not UTF-8 text"):
        items(sample.encode("utf-16"), **IN_UTC)


@every_format
def test_where_the_chunks_fall_changes_nothing(format, sample, monkeypatch):
    plain = items(sample, **IN_UTC)
    monkeypatch.setattr(text, "_CHUNK", 7)
    assert items(sample, **IN_UTC) == plain


@every_format
def test_environment_values_are_never_carried_over(format, sample):
    assert "hunter2" not in repr(items(sample, **IN_UTC))


@pytest.mark.parametrize(
    "sample", ["", "\n \n", '{"pbs_version": "23"}', '{"jobs": []}', samples.HEADER]
)
def test_a_history_with_no_jobs_has_no_items(sample):
    assert items(sample) == []


@pytest.mark.parametrize(
    ("sample", "remedy"),
    [
        ("#!/bin/sh\n#PBS -l ncpus=1\n", "jobledger submit"),
        ("Server: head\n    server_state = Active\n", "not a history"),
        ('{"pbs_version": "23", "Server": {}}', "neither jobs nor nodes"),
        ('{"jobs": [{"job_id": 1, "job_state": "RUNNING"}]}', "sacct --json"),
        ("JobID  JobName  State\n-----  -------  -----\n", "--parsable2"),
        ("JobID|JobName|State\n1|a|COMPLETED\n", "no Submit or Start or End column"),
        (samples.row(), "--columns"),
        (samples.SACCT, "--timezone"),
        (samples.QSTAT, "--timezone"),
        (samples.logged(samples.T, "Q", "queue=long"), "--timezone"),
    ],
)
def test_an_unusable_file_is_refused_before_any_item(sample, remedy):
    with pytest.raises(BadInput, match=rf"sample, line \d+: .*{remedy}"):
        history(sample)


@pytest.mark.parametrize(
    ("opening", "repeated"),
    [
        ("", samples.ACCOUNTING),
        ("", samples.QSTAT),
        (samples.HEADER, samples.row()),
        (
            '{"jobs": [',
            '{"job_id": 1, "state": {"current": "PENDING"}, "time": {"submission": 9}},',
        ),
    ],
    ids=["accounting", "qstat", "sacct", "json"],
)
def test_an_endless_stream_is_read_lazily(opening, repeated):
    class Endless(io.RawIOBase):
        reads = 0

        def read(self, size):
            self.reads += 1
            return ((opening if self.reads == 1 else "") + repeated * 100).encode()

    stream = Endless()
    first = list(itertools.islice(read("-", stream, Options(**IN_UTC)).items, 500))
    assert len(first) == 500
    assert stream.reads < 10


@pytest.mark.parametrize("sample", [samples.qstat_json(), samples.sacct_json()])
def test_json_documents_may_follow_one_another(sample):
    assert len(records(sample + "\n" + sample, **IN_UTC)) == 2


def test_json_that_is_cut_short_keeps_the_whole_jobs():
    *whole, torn = items(samples.sacct_json({}, {})[:-200])
    assert len(whole) == 1
    assert isinstance(torn, Rejected)


_DAMAGE = st.binary(max_size=4) | st.sampled_from(
    [b"9" * 30, b"9" * 5000, b"-1", b"\0", b"\xff", b"\n", b"|", b'"', b"=", b"[", b"{", b"null"]
    + [word.encode() for word in ("1e999", "nan", "²", "٣", "\\u0000", "\\ud800", "0000", " ")]
)


@settings(max_examples=1000, deadline=None)
@given(
    st.sampled_from(sorted(EVERY_FORMAT)),
    st.lists(st.tuples(st.integers(0, 3000), st.integers(0, 12), _DAMAGE), min_size=1, max_size=4),
)
def test_damage_is_refused_or_rejected_and_what_is_read_can_be_stored(name, edits):
    data = EVERY_FORMAT[name][1].encode()
    for place, length, damage in edits:
        at = place % len(data)
        data = data[:at] + damage + data[at + length :]
    try:
        found = items(data, timezone=samples.BRUSSELS)
    except BadInput as refusal:
        assert str(refusal).startswith("sample, line ")
    else:
        assert b"\\u0000" not in msgspec.json.encode(found).replace(b"\\\\", b"")
        assert msgspec.msgpack.encode(found)
