import operator

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobledger.domain.errors import BadInput
from jobledger.resources import Duration, Size

numbers = st.integers(0, 2**70)
kinds = st.sampled_from([Size, Duration])


@given(numbers, st.sampled_from(["", *"kmgtp"]), st.sampled_from(["", "b", "w"]), st.booleans())
def test_a_size_means_powers_of_1024_and_prints_as_written(number, prefix, unit, upper):
    text = f"{number}{prefix}{unit}"
    size = Size.parse(text := text.upper() if upper else text)
    assert size.bytes == number * 1024 ** ["", *"kmgtp"].index(prefix) * (8 if unit == "w" else 1)
    assert str(size) == text


@given(st.lists(st.integers(0, 999), min_size=1, max_size=3), st.integers(0, 999))
def test_a_duration_counts_from_the_right_and_prints_as_written(parts, milliseconds):
    text = ":".join(f"{part:02}" for part in parts) + f".{milliseconds:03}"
    seconds = sum(part * 60**power for power, part in enumerate(reversed(parts)))
    assert Duration.parse(text).milliseconds == seconds * 1000 + milliseconds
    assert str(Duration.parse(text)) == text


@given(kinds, numbers)
def test_a_computed_amount_parses_back(kind, number):
    assert kind.parse(str(kind(number))) == kind(number)
    assert hash(kind.parse(str(kind(number)))) == hash(kind(number))


@given(kinds, numbers, numbers, st.sampled_from(["lt", "le", "eq", "ne", "ge", "gt"]))
def test_comparisons_agree_with_integers(kind, a, b, name):
    compare = getattr(operator, name)
    assert compare(kind(a), kind(b)) == compare(a, b)
    assert compare(kind(a), kind(a)) == compare(a, a)


@given(kinds, numbers, numbers, st.integers(0, 999))
def test_arithmetic_agrees_with_integers(kind, a, b, times):
    assert kind(a) + kind(b) == sum([kind(a), kind(b)]) == kind(a + b)
    assert kind(a + b) - kind(b) == kind(a)
    assert kind(a) * times == times * kind(a) == kind(a * times)


def test_at_least_is_not_less_than():
    assert Size.parse("2gb") >= Size.parse("1gb")
    assert not Size.parse("1gb") >= Size.parse("2gb")


@pytest.mark.parametrize("text", ["3gb", "3tb", "1b", "1023b", "0b", "2048pb"])
def test_large_and_small_sizes_keep_their_magnitude(text):
    assert Size.parse(text).canonical() == text


def test_adding_changes_neither_operand():
    left, right = Size.parse("1gb"), Size.parse("512mb")
    total = left
    total += right
    assert (str(left), str(right), str(total)) == ("1gb", "512mb", "1536mb")


@pytest.mark.parametrize(
    ("text", "seconds"), [("05:00", 300), ("90", 90), ("1.5", 1.5), ("2:01:00:00", 176400)]
)
def test_durations(text, seconds):
    assert Duration.parse(text).seconds == seconds


def test_a_size_and_a_duration_do_not_mix():
    assert Size(1) != Duration(1)
    for combine in (operator.add, operator.sub, operator.lt):
        with pytest.raises(TypeError):
            combine(Size(1), Duration(1))


def test_no_amount_is_negative():
    with pytest.raises(BadInput, match="negative"):
        Size(1) - Size(2)


@pytest.mark.parametrize("text", ["", "GB", "1.5gb", "-1", "4 gb", "1:2:3:4:5", "9" * 5000, "٤"])
@pytest.mark.parametrize("kind", [Size, Duration])
def test_malformed_amounts_are_refused(kind, text):
    with pytest.raises(BadInput, match="write"):
        kind.parse(text)
