"""The checker finds bugs that are put into the running product."""

import re
from functools import reduce
from importlib import import_module

import pytest

from chaos.checker.verdict import RULES
from chaos.planted.bugs import BUGS

pytestmark = pytest.mark.timeout(600)


def kinds(done):
    assert done.returncode == 1
    return set(re.findall(r"(?m)^VIOLATION (\S+):", done.stdout))


def test_every_kind_of_violation_has_a_bug():
    assert sorted(bug.violation for bug in BUGS.values()) == sorted(RULES)


@pytest.mark.parametrize("bug", BUGS.values(), ids=BUGS)
def test_what_a_bug_replaces_is_still_there(bug):
    assert callable(reduce(getattr, bug.name.split("."), import_module(bug.module)))


def test_commits_that_do_not_wait_for_the_disk_are_found_lost_after_a_crash(campaign):
    done, _ = campaign(
        "--plant async-commit --only crash-all --faults 6 --jobs 300 --workers 1 --patience 1"
    )
    assert "lost-command" in kinds(done), done.stdout


def test_each_of_the_other_bugs_is_found(campaign):
    bugs = [name for name in BUGS if name != "async-commit"]
    planted = " ".join(f"--plant {name}" for name in bugs)
    done, _ = campaign(f"{planted} --faults 0 --jobs 1 --workers 2 --clients 2 --patience 6")
    assert kinds(done) == {BUGS[name].violation for name in bugs}, done.stdout
