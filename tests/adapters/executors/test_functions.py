"""Function jobs, which share a process for as long as that is safe."""

from pathlib import Path

import pytest

from jobledger import JobSpec
from jobledger.domain.errors import Refused
from tests.adapters.executors.probe import is_alive

TASKS = """
import ctypes, io, os, resource, subprocess, sys

def echo(value=None):
    return value

async def later(value):
    return value

def speak(word):
    print(word, end="")
    print(word.upper(), end="", file=sys.stderr)

def give_up():
    sys.exit("had enough")

def fail():
    raise ValueError("no good")

def crash():
    print("last words")
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    ctypes.string_at(0)

def abandon(then_exit):
    child = subprocess.Popen(["/bin/sleep", "600"], env={})
    print(child.pid)
    if then_exit:
        os._exit(3)

def unwritable(kind):
    return {"object": object(), "nan": float("nan")}[kind]

def vandalise(how):
    exec(how)
"""


@pytest.fixture(autouse=True)
def _tasks(workdir):
    (workdir / "tasks.py").write_text(TASKS)


def call(function, *args):
    return {"function": function if ":" in function else f"tasks:{function}", "args": args}


def test_a_process_is_reused_even_after_an_exception(ledger, run):
    first, _, last = run(call("os:getpid"), call("fail"), call("os:getpid"), slots=1)
    assert ledger.result(first) == ledger.result(last)


def test_results_come_back_at_any_size(ledger, run):
    values = [None, 0, "é\n", {"a": [1.5, True]}, "x" * 5000, list(range(200_000))]
    *ids, keyword, awaited = run(
        *(call("echo", value) for value in values),
        {"function": "tasks:echo", "kwargs": {"value": 7}},
        call("later", 8),
    )
    assert [ledger.result(id) for id in ids] == values
    assert (ledger.result(keyword), ledger.result(awaited)) == (7, 8)


def test_each_call_has_its_own_output(ledger, run):
    ids = run(call("speak", "one"), call("echo"), call("speak", "two"), slots=1)
    assert [ledger.logs(id) for id in ids] == [b"one", b"", b"two"]
    assert [ledger.logs(id, stream="stderr") for id in ids] == [b"ONE", b"", b"TWO"]


def test_an_exception_gives_its_type_and_traceback(ledger, run):
    [id] = run(call("fail"))
    assert (ledger.job(id).cause, ledger.job(id).message) == ("exit-code", "ValueError")
    assert b'tasks.py", line' in ledger.logs(id, stream="stderr")


def test_exits_and_crashes_end_only_their_own_job(ledger, run):
    endings = [call("sys:exit", 0), call("sys:exit", 4), call("sys:exit", "why")]
    endings += [call("os:_exit", 5), call("crash"), call("echo")]
    ids = run(*endings, slots=1)
    attempts = [attempt for id in ids for attempt in ledger.attempts(id)]
    assert [(each.cause, each.exit_code, each.signal) for each in attempts] == [
        *[(None, 0, None), ("exit-code", 4, None), ("exit-code", 1, None)],
        *[("exit-code", 5, None), ("signal", None, 11), (None, 0, None)],
    ]
    assert ledger.logs(ids[4]) == b"last words\n"


def test_a_crash_among_jobs_claimed_ahead_fails_no_other(ledger):
    specs = [call("os:_exit", 9) if n % 200 == 150 else call("echo", n) for n in range(600)]
    ledger.submit_many(JobSpec(**spec) for spec in specs)
    ledger.work(until_idle=True, slots=2)
    assert ledger.counts() == {"succeeded": 597, "failed": 3}
    assert not list(ledger.audit(type="job.attempt-failed"))


def test_a_result_that_is_not_json_fails_the_job(ledger, run):
    for id in run(call("unwritable", "object"), call("unwritable", "nan")):
        assert ledger.job(id).state == "failed"
        assert "JSON" in ledger.job(id).message


def test_children_left_behind_are_ended(ledger, run, eventually):
    ids = run(call("abandon", False), call("abandon", True))
    assert [ledger.job(id).exit_code for id in ids] == [0, 3]
    eventually(lambda: not any(is_alive(ledger.logs(id)) for id in ids), seconds=10)


def test_a_function_that_spoils_its_streams_does_not_silence_the_next(ledger, run):
    ways = ["sys.stdout.close()", "sys.stderr.close()", "sys.stderr = io.StringIO()"]
    ways += ["del sys.stdout"]
    ids = run(
        *(spec for way in ways for spec in (call("vandalise", way), call("speak", "hi"))), slots=1
    )
    assert ledger.counts() == {"succeeded": len(ids)}
    for id in ids[1::2]:
        assert (ledger.logs(id), ledger.logs(id, stream="stderr")) == (b"hi", b"HI")


def test_an_edited_module_is_picked_up_by_a_worker_that_lives_on(ledger, cli):
    Path("outer.py").write_text("from inner import VALUE\ndef get(): return VALUE\n")
    cli.start("worker", "--slots", 1)
    for value in (1, 2):
        Path("inner.py").write_text(f"VALUE = {value}\n")
        job = ledger.submit(JobSpec(function="outer:get"))
        ledger.wait(job.id, timeout=60)
        assert ledger.result(job.id) == value


def test_the_text_of_a_failure_is_for_the_owner_and_not_in_the_log(ledger, run):
    ids = run(call("fail"), call("give_up"))
    for id, text in zip(ids, ["ValueError: no good", "had enough"], strict=True):
        assert text not in repr(list(ledger.audit()))
        assert text in {each.code: each.message for each in ledger.why(id).reasons}["stderr"]
        with pytest.raises(Refused) as refusal:
            ledger.result(id)
        assert str(refusal.value).endswith(f"is failed: {text}")
