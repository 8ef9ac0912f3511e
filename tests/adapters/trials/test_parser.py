import json
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobledger.adapters.trials.parser import Parser
from tests.adapters.trials.recording import FINAL, RECORDED, STEPS


def parsed(*pieces, has_frames=False):
    parser = Parser(has_frames)
    for piece in pieces:
        parser.feed(piece)
    parser.end()
    return parser


def frame(value, type="PERIODICAL"):
    body = json.dumps({"type": type, "value": value}).encode() + b"\n"
    return b"ME%06d%b" % (len(body), body)


@pytest.mark.parametrize("name", ["metrics", "stdout"])
@pytest.mark.parametrize("size", [1, 7, 10_000])
@pytest.mark.parametrize("newline", [b"\n", b"\r\n"])
def test_what_nni_wrote_is_read_in_pieces_of_any_size(name, size, newline, capsys):
    data = (RECORDED / name).read_bytes().replace(b"\n", newline)
    pieces = (data[at : at + size] for at in range(0, len(data), size))
    parser = parsed(*pieces, has_frames=name == "metrics")
    assert (parser.steps, parser.final, parser.faults) == (STEPS, FINAL, 1)
    assert "pickled" in parser.first_fault
    assert "unpickled" not in capsys.readouterr().out


@pytest.mark.parametrize(
    ("data", "has_frames"),
    [
        (b"jobledger-final: 0.95\n", False),
        (b"jobledger-final: 0.95\r\n", True),
        (frame("0.95", "FINAL"), True),
        (b"""NNISDK_MEb'{"type": "FINAL", "value": "0.95"}'\n""", False),
    ],
)
def test_only_a_whole_line_is_a_metric(data, has_frames):
    assert parsed(data, has_frames=has_frames).final == {"default": 0.95}
    assert not any(parsed(data[:cut], has_frames=has_frames).final for cut in range(len(data)))
    assert "no newline" in parsed(data[:-2], has_frames=has_frames).first_fault


@pytest.mark.parametrize(
    ("line", "value"),
    [
        (b"jobledger-step:.5", 0.5),
        (b"JOBLEDGER-STEP:   -1E-3  \r", -0.001),
        (b"\xef\xbb\xbfjobledger-step: 2", 2),
        (b"\r 10%|#  |\r 90%|\xe2\x96\x88\xff|jobledger-step: 2", 2),
        (b"\x1b[32mjobledger-step: 2\x1b[0m", 2),
        (b'jobledger-step: {"default": 2, "label": "nan"}', 2),
        *((b"jobledger-step: " + w, None) for w in b"NaN -nan +Inf Infinity NA null 1e999".split()),
        *((b'jobledger-step: {"default": %b}' % w, None) for w in b"NaN -nan +Inf null".split()),
    ],
)
def test_each_languages_way_to_print_a_number(line, value):
    parser = parsed(line + b"\n")
    assert (parser.steps, parser.faults) == ([{"default": value}], 0)


@pytest.mark.parametrize(
    "text",
    [b"", b"0,5", b"0.5 loss", b"true", b"[1]", b"{}", b"{'a': 1}", b'{"a":' * 50_000],
    ids=lambda text: repr(text[:10]),
)
def test_a_line_that_is_no_metric_is_named_and_the_next_is_read(text):
    parser = parsed(b"jobledger-step: %b\njobledger-step: 1\n" % text)
    assert (parser.steps, parser.faults) == ([{"default": 1}], 1)
    assert "not a number" in parser.first_fault and len(parser.first_fault) < 200


def test_a_traced_command_and_a_printed_frame_do_not_count_twice():
    traced = b"+ echo jobledger-step: 1\n+ printf 'jobledger-step: %s\\n' 1\n"
    parser = parsed(traced + frame("1") + b"jobledger-step: 1\n")
    assert (parser.steps, parser.faults) == ([{"default": 1}], 0)


@pytest.mark.parametrize(
    ("data", "has_frames"),
    [
        (b"jobledger-step: 0.9jobledger-step: 2\n", False),
        (frame("0.95")[:-4] + frame("2"), True),
        (frame("0.95").replace(b"0.95", b"0.9") + frame("2"), True),
        (b"ME000004{x}\n" + frame("2"), True),
    ],
)
def test_what_a_killed_process_left_does_not_spoil_the_next_metric(data, has_frames):
    parser = parsed(data, has_frames=has_frames)
    assert (parser.steps, parser.faults) == ([{"default": 2}], 1)


def test_nnis_other_forms():
    third = {"__fraction__": True, "numerator": 1, "denominator": 4}
    values = [
        2,
        json.dumps(json.dumps({"default": 3})),
        json.dumps(third),
        '{"__ndarray__": [1, 2]}',
    ]
    parser = parsed(frame(None, "REQUEST_PARAMETER"), *map(frame, values), has_frames=True)
    assert [step["default"] for step in parser.steps] == [2, 3, 0.25, None]
    assert parser.faults == 1


@pytest.mark.parametrize("start", [b"", b"jobledger-step: "])
def test_a_huge_line_takes_little_memory(start):
    tracemalloc.start()
    try:
        parser = parsed(start, *[b"9" * 65536] * 500, b"\njobledger-final: 1\n")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (parser.steps, parser.final, parser.faults) == ([], {"default": 1}, bool(start))
    assert peak < 8 << 20


WORDS = [b"jobledger-step: ", b"jobledger-final:", b"NNISDK_MEb'", b"ME000003", b"echo ", b"0.5"]
WORDS += [b"\n", b"\r", b"{", b"}", b"'", b'"', b'{"a":1}', b"x" * 40, frame("1")]


@given(st.lists(st.sampled_from(WORDS) | st.binary(max_size=5)), st.booleans())
def test_any_bytes_read_the_same_however_they_are_split(words, has_frames):
    data = b"".join(words)
    whole = parsed(data, has_frames=has_frames)
    split = parsed(*(data[at : at + 1] for at in range(len(data))), has_frames=has_frames)
    assert (whole.steps, whole.final, whole.faults) == (split.steps, split.final, split.faults)
