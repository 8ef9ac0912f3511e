import pytest

from jobledger.domain.errors import BadInput
from jobledger.domain.policy import decisions
from jobledger.domain.policy.state import Policy, evolve


def change(policy, **settings):
    return decisions.change(policy, settings, ["identity"], ["local"], 0)


def test_the_first_event_holds_every_setting():
    [fact] = decisions.create("lab", 0)
    assert set(fact.data.settings) == set(Policy.__struct_fields__)
    assert evolve(Policy(retries=9), fact) == Policy(setup="lab")


def test_only_real_changes_are_recorded():
    [fact] = change(Policy(), retries=2, max_lfns=100)
    assert fact.data.settings == {"retries": 2}
    assert change(evolve(Policy(), fact), retries=2, checks_off=[]) == []


def test_a_check_whose_plug_in_has_gone_does_not_block_other_changes():
    assert len(change(Policy(checks_off=("gone",)), retries=1)) == 1


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"retry": 1}, "no setting 'retry'"),
        ({"retries": -1}, "retries"),
        ({"retries": "many"}, "retries"),
        ({"backoff": float("nan")}, "backoff"),
        ({"stall_after": 0}, "stall_after"),
        ({"half_life": 60.0}, "^half_life must be from 1h to 90d$"),
        ({"owner_shares": {"bob": 0}}, "^owner_shares.bob must be at least 0.000001$"),
        ({"backoff_factor": 101}, "^backoff_factor must be from 1 to 100$"),
        ({"order": "lifo"}, "^order must be fair-share or fcfs, not 'lifo'$"),
        ({"checks_off": ["typo"]}, "no check 'typo'"),
        ({"default_site": "far"}, "no site 'far'"),
    ],
)
def test_a_bad_setting_is_refused_by_name(settings, words):
    with pytest.raises(BadInput, match=words):
        change(Policy(), **settings)
