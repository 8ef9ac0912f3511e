import json

from msgspec import Raw

from jobledger.adapters.trials import variables
from jobledger.domain.job.events import TrialOf


def own(parameters):
    found = variables.of_trial(TrialOf(1, 0, Raw(json.dumps(parameters).encode())))
    return {name: value for name, value in found.items() if name.startswith("PARAM_")}


def test_text_is_itself_and_all_else_is_json():
    assert own({"a": "x y", "b": True, "c": None, "d": [1, "é"], "e": "\0"}) == {
        "PARAM_a": "x y", "PARAM_b": "true", "PARAM_c": "null", "PARAM_d": '[1, "é"]',
        "PARAM_e": '"\\u0000"',
    }  # fmt: skip


def test_a_name_that_needs_no_change_keeps_its_variable():
    assert own({"a-b": 1, "a_b": 2, "a=b": 3}) == {"PARAM_a_b": "2"}
