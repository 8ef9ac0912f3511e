from typing import Any

import pytest
from msgspec import Raw, Struct, json
from msgspec.structs import replace

from jobledger.domain.anonymity import Anonymiser
from jobledger.domain.event import Event, Fact, Recorded
from jobledger.domain.policy.events import PolicyChanged
from jobledger.domain.registry import EVENTS
from jobledger.store import codec, verbatim
from tests.store.test_codec import SAMPLES

SECRET = "zanzibar"


def planted(value):
    """The value with the secret in all its text, short of closed lists and job numbers."""
    if isinstance(value, Struct):
        changed = value
        for name in set(value.__struct_fields__) - {"job"}:
            attempt = replace(changed, **{name: planted(getattr(value, name))})
            try:
                changed = json.decode(json.encode(attempt), type=type(value))
            except ValueError:
                continue
        return changed
    if isinstance(value, Raw):
        return Raw(json.encode([SECRET]))
    if isinstance(value, tuple | list):
        return tuple(map(planted, value))
    if isinstance(value, dict):
        return {planted(key): planted(each) for key, each in value.items()}
    return f"{value}{SECRET}" if isinstance(value, str) else value


def hidden(data, stream="job-1", caused_by=None):
    event = Recorded(1, stream, 1, data.TYPE, 5, SECRET, Fact(4, data, 2, caused_by))
    return Anonymiser(b"key", "new").event(event)


@pytest.mark.parametrize("type", EVENTS)
def test_no_text_of_any_event_is_left_and_it_can_still_be_read(type):
    data = planted(SAMPLES[type].data)
    row = verbatim.stored(hidden(data, f"site-{SECRET}", f"import-{SECRET}:7"))
    assert SECRET not in repr(row)
    fact = codec.decode(*row).fact
    assert (fact.occurred_at, fact.attempt, fact.data.TYPE) == (4, 2, type)


def test_the_secret_is_planted_in_nested_text():
    spec = planted(SAMPLES["job.submitted"].data).spec
    assert SECRET in spec.script.name and SECRET in spec.origin.kept[0]
    assert SECRET.encode() in bytes(spec.args)


def test_a_policy_keeps_its_numbers_and_loses_its_names():
    settings = {"retries": 3, "dn_map": {SECRET: SECRET}, "vo": SECRET, SECRET: 1}
    settings["checks_off"] = ["identity", SECRET]
    event = hidden(PolicyChanged(settings))
    alias = event.actor
    assert event.fact.data.settings == {
        "retries": 3, "dn_map": {alias: alias}, "vo": alias, "checks_off": ("identity", alias),
    }  # fmt: skip


class Later(Event, frozen=True):
    TYPE = "job.later"
    uid: int
    email: str
    phone: int | None = None
    extra: dict[str, Any] = {}


def test_a_field_that_is_added_later_is_replaced_or_dropped():
    event = hidden(Later(1234, SECRET, 5551234, {"a": SECRET}))
    assert event.fact.data == Later(0, event.actor)


def test_a_retraction_still_names_the_records_that_it_voids():
    retraction = SAMPLES["job.retracted"].data
    event = hidden(retraction, "import-1", "import-1:7")
    assert event.fact.data.sources == (event.fact.caused_by,) == (f"{event.stream}:7",)
    assert event.stream != "import-1"


@pytest.mark.parametrize(
    ("type", "field"),
    [
        ("step.succeeded", "cached"),
        ("model.registered", "step"),
        ("job.submitted", "step"),
        ("experiment.started", "step"),
    ],
)
def test_a_step_is_still_named_by_its_numbers_and_by_nothing_else(type, field):
    def after(text):
        return getattr(hidden(replace(SAMPLES[type].data, **{field: text})).fact.data, field)

    assert after("12.3") == "12.3"
    assert SECRET not in after(f"12.{SECRET}")


def test_a_pilot_keeps_its_deadline_and_loses_its_id():
    joined = replace(SAMPLES["worker.joined"].data, pilot=f"7.{SECRET}", leaves_at=99)
    after = hidden(joined).fact.data
    assert after.leaves_at == 99 and SECRET not in after.pilot
