"""Packing, walltime, memory, process trees, and what a job is measured to have used."""

import json
import sys
from pathlib import Path

import pytest

from jobledger import JobSpec
from jobledger.adapters.executors.local import processes
from tests.adapters.executors.probe import Probe, is_alive

MB = 1 << 20
HOGS = """
import os, subprocess, time

def eat(megabytes, seconds=0):
    food = b"x" * (megabytes << 20)
    time.sleep(seconds)

def burn(seconds):
    until = time.process_time() + seconds
    while time.process_time() < until:
        pass

def shelter(script):
    subprocess.Popen(["/bin/sh", script], env={"PATH": os.defpath}, start_new_session=True)
    time.sleep(600)
"""


@pytest.fixture(autouse=True)
def _hogs(workdir, monkeypatch):
    (workdir / "hogs.py").write_text(HOGS)
    monkeypatch.setattr(processes, "GRACE", 0.3)


def python(code):
    return [sys.executable, "-S", "-c", f"import hogs; hogs.{code}"]


def test_a_mix_of_jobs_is_never_over_capacity(ledger, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "GPU-a,GPU-b")
    shapes = [(1, 100, 0), (3, 100, 0), (1, 700, 0), (1, 100, 1), (2, 400, 2), (4, 1000, 0)]
    for cpus, memory, gpus in shapes * 3:
        facts = f'[{cpus}, {memory}, {gpus}, \\"$CUDA_VISIBLE_DEVICES\\"]'
        command = f'echo "+{facts}" >> log; sleep 0.05; echo "-{facts}" >> log'
        ledger.submit(JobSpec(command=command, cpus=cpus, memory=memory * MB, gpus=gpus))
    ledger.worker(slots=4, memory="1000MiB").run(until_idle=True)
    assert ledger.counts() == {"succeeded": 18}
    running = []
    for line in Path("log").read_text().splitlines():
        (running.append if line[0] == "+" else running.remove)(json.loads(line[1:]))
        assert sum(job[0] for job in running) <= 4
        assert sum(job[1] for job in running) <= 1000
        devices = [name for job in running for name in job[3].split(",") if name]
        assert len(devices) == len(set(devices)) == sum(job[2] for job in running)
        assert set(devices) <= {"GPU-a", "GPU-b"}


def test_jobs_that_fit_together_run_together(ledger, run):
    meet = "echo >> here; until [ $(wc -l < here) = 3 ]; do sleep 0.02; done"
    run(*({"command": meet, "cpus": cpus, "walltime": 30} for cpus in (1, 1, 2)), slots=4)
    assert ledger.counts() == {"succeeded": 3}


def test_a_job_too_large_for_the_worker_waits_and_blocks_nothing(ledger, run):
    large, small = run({"command": "true", "cpus": 2, "priority": 9}, {"command": "true"}, slots=1)
    assert (ledger.job(large).state, ledger.job(small).state) == ("waiting", "succeeded")


def test_walltime_is_enforced_and_the_next_job_is_unharmed(ledger, run):
    *late, command, function = run(
        {"command": "sleep 600", "walltime": 0.2},
        {"command": "kill -STOP $$", "walltime": 0.2},
        {"function": "hogs:eat", "args": [1, 600], "walltime": 0.2},
        {"command": "true"},
        {"function": "hogs:eat", "args": [1]},
    )
    assert [ledger.job(id).cause for id in late] == ["walltime"] * 3
    assert {ledger.job(id).state for id in (command, function)} == {"succeeded"}


def test_memory_is_enforced_over_the_whole_tree(ledger, run):
    half = f"{sys.executable} -S -c 'import hogs; hogs.eat(40, 600)'"
    *greedy, modest = run(
        {"command": python("eat(100, 600)"), "memory": 60 * MB},
        {"command": f"{half} & {half}", "memory": 60 * MB},
        {"function": "hogs:eat", "args": [100, 600], "memory": 60 * MB},
        {"function": "hogs:eat", "args": [2, 0.3], "memory": 10 * MB},
    )
    for id in greedy:
        [attempt] = ledger.attempts(id)
        assert attempt.cause == "memory"
        assert attempt.peak_memory_bytes > 60 * MB
    assert ledger.job(modest).state == "succeeded"


@pytest.mark.parametrize("kind", ["command", "function"])
def test_a_stopped_job_takes_its_whole_tree_with_it(ledger, workdir, eventually, kind):
    probe = Probe(workdir)
    Path("stubborn.sh").write_text(f"trap '' TERM; {probe.command}")
    tree = "(setsid env -i /bin/sh stubborn.sh &); nohup sh stubborn.sh & sh stubborn.sh"
    spec = {"command": tree}
    if kind == "function":
        spec = {"function": "hogs:shelter", "args": ["stubborn.sh"]}
    job = ledger.submit(JobSpec(**spec, walltime=1.5))
    try:
        ledger.work(until_idle=True)
        assert ledger.job(job.id).cause == "walltime"
        assert probe.runs()
        eventually(lambda: not probe.alive(), seconds=10)
    finally:
        probe.open()


def test_a_daemon_does_not_outlive_a_job_that_succeeds(ledger, run):
    [id] = run({"command": "(setsid env -i /bin/sleep 600 & echo $!)"})
    assert ledger.job(id).state == "succeeded"
    assert not is_alive(ledger.logs(id))


def test_a_watchdog_firing_just_after_success_does_not_undo_it(ledger, run):
    # The runner is still waiting for this straggler to go when the walltime passes.
    Path("straggler.sh").write_text(
        """trap 'trap "touch fired; exit" TERM' TERM; touch ready; while :; do sleep 0.05; done"""
    )
    command = "sh straggler.sh & until [ -e ready ]; do sleep 0.01; done"
    [id] = run({"command": command, "walltime": 2})
    assert Path("fired").exists()
    assert ledger.job(id).state == "succeeded"


def test_peak_memory_is_the_jobs_own(ledger, run):
    ballast = b"x" * (250 * MB)
    ids = run(
        {"function": "hogs:eat", "args": [180]},
        {"command": python("eat(100)")},
        {"function": "hogs:eat", "args": [100]},
        {"command": "sleep 0.2"},
        {"function": "hogs:eat", "args": [0, 0.2]},
        slots=1,
    )
    del ballast
    earlier, *peaks = (ledger.attempts(id)[0].peak_memory_bytes for id in ids)
    assert 175 * MB < earlier < 230 * MB
    assert all(95 * MB < (peak or 0) < 150 * MB for peak in peaks[:2]), peaks
    assert all((peak or 0) < 10 * MB for peak in peaks[2:]), peaks


def test_cpu_time_is_the_jobs_own(ledger, run):
    ids = run(
        {"command": python("burn(0.3)")},
        {"function": "hogs:burn", "args": [0.3]},
        {"command": "sleep 0.3"},
        {"function": "hogs:eat", "args": [0, 0.3]},
        slots=1,
    )
    used = [ledger.attempts(id)[0].cpu_seconds for id in ids]
    assert all(0.29 <= seconds < 0.6 for seconds in used[:2]), used
    assert all(seconds < 0.15 for seconds in used[2:]), used
