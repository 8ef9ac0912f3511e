import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jobledger.domain.errors import BadInput
from jobledger.domain.job.ids import parse_id
from jobledger.domain.job.spec import Array, Dependency

ranges = st.tuples(st.integers(0, 40), st.integers(0, 20), st.integers(1, 5))


@settings(derandomize=True, deadline=None)
@given(st.lists(ranges, min_size=1, max_size=4), st.sampled_from([None, 1, 7]))
def test_an_array_has_each_named_index_once_in_order_and_prints_back(parts, throttle):
    text = ",".join(f"{first}-{first + span}:{step}" for first, span, step in parts)
    array = Array.parse(text + (f"%{throttle}" if throttle else ""))
    named = sorted({i for first, span, step in parts for i in range(first, first + span + 1, step)})
    for each in (array, Array.parse(str(array))):
        assert (list(each.indices()), each.size, each.throttle) == (named, len(named), throttle)


@pytest.mark.parametrize(
    "text", ["", "a", "5-1", "1-5:0", "1-5%0", "1-5%", "1,,2", "-1", "1:2", "0-1000000", "²"]
)
def test_a_malformed_array_is_refused(text):
    with pytest.raises(BadInput, match="array"):
        Array.parse(text)


def test_dependencies_have_kinds_and_a_bare_id_means_afterok():
    found = Dependency.parse("afterany:1:2[3], 4,after:05[]")
    assert list(map(str, found)) == ["afterany:1", "afterany:2[3]", "afterok:4", "after:5"]


@pytest.mark.parametrize("text", ["", "before:1", "afterok:", "afterok", "afterok:x", "1,"])
def test_a_malformed_dependency_is_refused(text):
    with pytest.raises(BadInput):
        Dependency.parse(text)


@pytest.mark.parametrize(
    ("typed", "id"), [(7, "7"), (" 007 ", "7"), ("7[]", "7"), ("7[0]", "7[0]")]
)
def test_an_id_has_one_canonical_form(typed, id):
    assert parse_id(typed) == id
