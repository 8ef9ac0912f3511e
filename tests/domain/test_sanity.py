import pytest

from jobledger.domain import sanity
from jobledger.domain.job.events import Problem
from jobledger.domain.job.spec import Dependency, Spec
from jobledger.domain.policy.state import Policy

POLICY = Policy(setup="lab")
MANY = tuple(f"/vo/{n}" for n in range(101))


class World:
    def has_site(self, name):
        return name == "local"

    def has_job(self, id):
        return id == "1"

    def has_sandbox(self, owner, name):
        return (owner, name) == ("ann", "SB:hers")

    def has_data(self, lfn):
        return lfn == "/vo/old"


def check(owner="ann", group="lab", files=(), policy=POLICY, chain=sanity.CHECKS, **fields):
    spec = Spec(**{"command": ("true",)} | fields)
    return sanity.run(chain, sanity.Candidate(spec, owner, group, files, policy, World()))


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"command": (), "function": "package.module:Class.method"},
        {"sites": ("far", "local"), "after": (Dependency("after", "1"),)},
        {"vo": "vo", "input_data": ("/vo/a", "LFN:/vo/b", "lfn:/vo/c", "", " ")},
        {"input_data": ("", " ")},
        {"policy": Policy(setup="lab", vo="vo"), "input_data": ("/vo/a",)},
        {"policy": Policy(setup="lab", vo="other"), "vo": "vo", "input_data": ("/vo/a",)},
        {"vo": "vo", "input_data": (*MANY[:100], "")},
        {"vo": "vo", "input_data": MANY, "type": "MCSimulation"},
        {"vo": "vo", "input_data": MANY, "policy": Policy(setup="lab", max_lfns=101)},
        {"policy": Policy(), "setup": "own"},
        {"input_sandbox": ("LFN:/vo/a", "SB:hers", "local.txt")},
        {"output_data": ("LFN:/vo/new", "plain.txt")},
    ],
)
def test_a_sane_job_passes(fields):
    assert check(**fields)[1] == []


RULES = {
    "description": [
        ({"command": ()}, "nothing to run"),
        ({"command": (" ",)}, "nothing to run"),
        ({"command": ("a", "\0")}, "NUL"),
        ({"function": "m:f"}, "not both"),
        ({"command": (), "function": "m.f"}, "module:name"),
        ({"command": (), "function": "__main__:f"}, "module:name"),
        ({"command": (), "function": "__main__:f"}, "the script's name"),
        ({"cpus": 0}, "cpus"),
        ({"gpus": -1}, "gpus"),
        ({"memory": 0}, "memory"),
        ({"walltime": 0}, "walltime"),
        ({"retries": -1}, "retries"),
        ({"retries": 1, "never_twice": True}, "twice"),
        ({"env": {"A=B": ""}}, "environment"),
        ({"secrets": ("a b",)}, "secret"),
        ({"outputs": ("../up",)}, "inside"),
        ({"outputs": ("/top",)}, "inside"),
        ({"sites": ("far",)}, "no site far"),
        ({"sites": ("local",), "banned_sites": ("local",)}, "banned"),
        ({"after": (Dependency("after", "2"),)}, "does not exist"),
        ({"singleton": True}, "name"),
    ],
    "input-data": [
        ({"input_data": ("/vo/a",)}, "needs a VO"),
        ({"vo": "vo", "input_data": ("castor:/vo/a",)}, "begin with /vo/"),
        ({"vo": "vo", "input_data": ("/vox/a",)}, "begin with /vo/"),
        ({"vo": "v.", "input_data": ("/vo/a",)}, "begin with /v./"),
        ({"vo": "vo", "input_data": ("/vo//a",)}, "//"),
        ({"vo": "vo", "input_data": ("/vo/../a",)}, ".."),
    ],
    "input-count": [
        ({"vo": "vo", "input_data": MANY}, "has 101"),
        ({"vo": "vo", "input_data": MANY, "type": "UsEr"}, "has 101"),
    ],
    "identity": [
        ({"owner": ""}, "no owner"),
        ({"owner": "/O=Grid/CN=Ann"}, "dn_map"),
        ({"group": " "}, "no group"),
        ({"policy": Policy()}, "no setup"),
    ],
    "input-sandbox": [
        ({"input_sandbox": ("LFN:vo/a",)}, "continue with /"),
        ({"input_sandbox": ("SB:hers", "SB:absent")}, "SB:absent"),
        ({"input_sandbox": ("SB:hers",), "owner": "bob"}, "bob has no sandbox"),
        ({"input_sandbox": ("a",), "files": ["a does not exist"]}, "a does not exist"),
    ],
    "output-data": [
        ({"output_data": ("LFN:/vo/old",)}, "already exists"),
        ({"output_data": ("/vo/new", "/vo/old")}, "already exists"),
        ({"output_data": ("/vo/../up",)}, ".."),
    ],
}


@pytest.mark.parametrize(
    ("name", "fields", "words"), [(name, *rule) for name in RULES for rule in RULES[name]]
)
def test_each_rule_is_held_by_its_check_and_no_other(name, fields, words):
    [problem] = check(**fields)[1]
    assert problem.check == name
    assert words in problem.message
    others = {other: each for other, each in sanity.CHECKS.items() if other != name}
    assert check(chain=others, **fields)[1] == []


def test_every_problem_is_found_at_once():
    fields = {"input_data": MANY, "input_sandbox": ("SB:x",), "output_data": ("/vo/old",)}
    assert [each.check for each in check(cpus=0, group="", **fields)[1]] == list(RULES)


def test_the_event_lists_the_checks_that_had_something_to_look_at():
    assert check()[0].checks == ("description", "identity")
    fields = {"input_data": ("/vo/a",), "input_sandbox": ("a",), "output_data": ("b",)}
    assert check(vo="vo", **fields)[0].checks == tuple(RULES)


def test_an_added_check_joins_the_chain():
    chain = sanity.CHECKS | {"named": lambda job: [] if job.spec.name else ["name it"]}
    assert check(chain=chain)[1] == [Problem("named", "name it")]
    assert check(chain=chain, name="x")[0].checks[-1] == "named"


def test_settings_map_a_certificate_dn_to_a_name():
    policy = Policy(dn_map={"/O=Grid/CN=Ann": "ann"})
    assert [sanity.resolve_owner(each, policy) for each in ("/O=Grid/CN=Ann", "bob")] == [
        "ann",
        "bob",
    ]
