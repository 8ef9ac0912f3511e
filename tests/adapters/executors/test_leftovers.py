"""Nothing of one job is taken for another's."""

import os
from pathlib import Path

import pytest

from jobledger import read_file

TASKS = """
import os, signal, threading, time

def do(code):
    exec(code)

def look():
    time.sleep(0.2)
    mask = os.umask(0o077)
    os.umask(mask)
    return os.getenv("LEFT"), "PATH" in os.environ, mask, threading.active_count(), signal.alarm(0)
"""


@pytest.fixture(autouse=True)
def _tasks(workdir):
    (workdir / "tasks.py").write_text(TASKS)


def do(code, **more):
    return {"function": "tasks:do", "args": [code], **more}


@pytest.mark.parametrize(
    "code",
    [
        "os.environ['LEFT'] = 'over'",
        "del os.environ['PATH']",
        "os.umask(0o777)",
        "signal.alarm(100)",
        "threading.Thread(target=time.sleep, args=[600], daemon=True).start()",
        "import concurrent.futures as f; time.pool = f.ThreadPoolExecutor(); time.pool.submit(int)",
    ],
)
def test_what_a_function_leaves_does_not_reach_the_next(ledger, run, code):
    look = {"function": "tasks:look"}
    before, culprit, after = run(look, do(code), look, slots=1)
    assert ledger.job(culprit).state == "succeeded"
    assert ledger.result(after) == ledger.result(before)


def test_a_function_ends_when_its_threads_have(ledger, run):
    late = do("threading.Timer(0.1, print, ['late']).start()")
    ids = run(late, {"function": "tasks:look"}, slots=1)
    assert [ledger.logs(id) for id in ids] == [b"late\n", b""]


def test_what_an_import_sets_up_lasts_and_costs_no_new_process(ledger, run):
    Path("eager.py").write_text(
        "import os, threading, time\nos.environ['SET'] = 'up'\n"
        "threading.Thread(target=time.sleep, args=[600], daemon=True).start()\n"
        "def get(): return os.getpid(), os.environ['SET']\n"
    )
    first, second = run(*[{"function": "eager:get"}] * 2, slots=1)
    assert ledger.result(first) == ledger.result(second)


def test_a_module_edited_while_its_importer_runs_is_imported_again(ledger, run):
    Path("lazy.py").write_text("VALUE = 1\n")
    edit = "import lazy; time.sleep(0.05); open('lazy.py', 'w').write('VALUE = 2'); time.sleep(0.2)"
    _, later = run(do(edit), do("import lazy; print(lazy.VALUE)"), slots=1)
    assert ledger.logs(later) == b"2\n"


def test_an_edit_does_not_import_installed_packages_again(ledger, run, workdir):
    (packages := workdir / "site-packages").mkdir()
    (packages / "once.py").write_text("print('imported')\n")
    env = {"PYTHONPATH": str(packages)}
    edit = do("os.utime('tasks.py', (1, 1)); time.sleep(0.2)", env=env)
    ids = run(do("import once", env=env), edit, do("import once", env=env), slots=1)
    assert [ledger.logs(id) for id in ids] == [b"imported\n", b"", b""]


def test_a_silent_job_is_not_given_the_output_of_the_next(ledger, run):
    Path("big").write_bytes(os.urandom(100_000))
    silent = {"command": "true", "outputs": ["big"]}
    ids = run(*[silent, {"command": "echo loud"}, silent] * 20, slots=1)
    assert [ledger.logs(id) for id in ids] == [b"", b"loud\n", b""] * 20


@pytest.mark.parametrize("then", ["mv out elsewhere", "rm out"])
def test_output_is_kept_when_the_job_takes_its_file_away(ledger, run, then):
    [id] = run({"command": f"echo precious; {then}", "stdout": "out"})
    assert ledger.logs(id) == b"precious\n"


def test_jobs_that_write_one_file_in_turn_each_keep_their_output(ledger, run):
    ids = run(*(do(f"print({n})", stdout="out") for n in range(30)), slots=1)
    assert [ledger.logs(id) for id in ids] == [b"%d\n" % n for n in range(30)]


@pytest.mark.parametrize(
    "header", ["#SBATCH -a 1-2 -o all", "#PBS -J 1-2 -j oe -o all", "#PBS -J 1-2 -j eo -e all"]
)
def test_elements_that_share_a_file_each_keep_their_output(ledger, header):
    say = "echo $JOBLEDGER_ARRAY_INDEX"
    Path("job").write_text(f"#!/bin/sh\n{header}\n{say}; sleep 0.5; {say} >&2\n")
    [job] = ledger.submit_many(read_file("job").specs)
    ledger.work(until_idle=True, slots=2)
    assert [ledger.logs(f"{job.id}[{n}]") for n in (1, 2)] == [b"1\n1\n", b"2\n2\n"]
    assert set(Path("all").read_text().split()) == {"1", "2"}


def test_a_stream_can_be_sent_to_a_standard_one(ledger, run):
    [id] = run({"command": "echo a; echo b >&2", "stdout": "/dev/stdout", "stderr": "/dev/stdout"})
    assert (ledger.logs(id), ledger.logs(id, stream="stderr")) == (b"a\nb\n", b"")
