"""Every event that can be stored has words in the audit."""

import pytest
from msgspec.structs import replace

from jobledger.adapters.client.views import EventInfo
from jobledger.adapters.commands.wording import event_detail
from jobledger.engine.access import privacy
from tests.store.test_codec import VERSIONS, read


@pytest.mark.parametrize(("type", "version"), VERSIONS)
def test_every_golden_event_is_worded_for_its_owner_and_for_a_viewer(type, version):
    event = read(type, version)
    for each in (event, *privacy.events([event], "viewer", lambda _: [])):
        info = EventInfo.of(each)
        assert event_detail(info) or not info.data


@pytest.mark.parametrize(("outcome", "word"), [(True, "true"), (False, "false")])
def test_a_condition_is_worded_by_its_outcome(outcome, word):
    info = replace(EventInfo.of(read("step.decided", 1)), data={"outcome": outcome})
    assert event_detail(info) == f"the condition was {word}"
