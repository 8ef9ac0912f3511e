"""Each job goes to one worker, and no worker sits on jobs that it cannot start."""

from collections import Counter
from pathlib import Path

import pytest

from jobledger import JobSpec
from jobledger.domain.job.reports import Start

MARKS = """
import os, time

def mark(name, gate=None):
    with open("marks", "a") as file:
        file.write(f"{name}\\n")
    while gate and not os.path.exists(gate):
        time.sleep(0.02)
"""


@pytest.fixture(autouse=True)
def _marks(workdir):
    (workdir / "marks.py").write_text(MARKS)


def marking(name, gate=None, **spec):
    return JobSpec(function="marks:mark", args=[name, gate], **spec)


def marks():
    return Counter(Path("marks").read_text().split() if Path("marks").exists() else [])


def test_workers_that_share_a_ledger_run_each_job_exactly_once(ledger, cli, eventually):
    # Each worker has one slot, so all three must take part before the gate opens.
    ledger.submit_many(marking(n, "gate" if n < 3 else None) for n in range(1500))
    ledger.submit_many(JobSpec(command=f"echo {n} >> marks") for n in range(1500, 1600))
    workers = [cli.start("worker", "--slots", 1, "--until-idle") for _ in range(3)]
    eventually(lambda: len(marks()) == 3, seconds=60)
    Path("gate").touch()
    assert [worker.wait(120) for worker in workers] == [0, 0, 0]
    assert ledger.counts() == {"succeeded": 1600}
    assert marks() == Counter(map(str, range(1600)))


def test_claims_made_ahead_are_returned_when_a_job_turns_out_long(ledger, cli, eventually):
    ledger.set_policy(infrastructure_retries=0)
    ledger.submit_many(marking(n, f"gate{n}" if n % 101 == 100 else None) for n in range(400))
    worker = cli.start("worker", "--slots", 1, "--until-idle")
    for long in ("100", "201", "302"):
        eventually(lambda long=long: marks()[long])
        eventually(lambda: ledger.count(state="running") == 1 and not ledger.count(state="matched"))
        Path(f"gate{long}").touch()
    assert worker.wait(60) == 0
    assert list(ledger.audit(type="job.returned"))
    assert ledger.counts() == {"succeeded": 400}
    assert marks() == Counter(map(str, range(400)))


def test_a_never_twice_job_begins_only_after_its_start_is_committed(ledger, intercepted_worker):
    job = ledger.submit(marking("once", never_twice=True))
    seen = []

    def intercept(sync, request):
        if not seen and any(type(report) is Start for report in request.reports):
            seen.append((ledger.job(job.id).state, marks()))
        return sync(request)

    intercepted_worker(intercept).run(until_idle=True)
    assert seen == [("matched", {})]
    assert ledger.job(job.id).state == "succeeded"


def test_short_jobs_do_not_take_the_room_of_a_never_twice_job(ledger, intercepted_worker):
    careful = []

    def intercept(sync, request):
        if not careful and request.room and request.room.free.cpus == 2:
            if request.room.depths:
                spec = JobSpec(command="touch gate", never_twice=True, priority=1)
                careful.append(ledger.submit(spec))
            ledger.submit_many(marking(n, "gate" if careful else None) for n in range(20))
        return sync(request)

    intercepted_worker(intercept, slots=2).run(until_idle=True)
    assert ledger.job(careful[0].id).state == "succeeded"


def test_a_stopping_worker_settles_a_never_twice_job_that_it_has_just_claimed(
    ledger, intercepted_worker
):
    Path("input").touch()
    job = ledger.submit(JobSpec(command="true", inputs="input", never_twice=True))

    def intercept(sync, request):
        answer = sync(request)
        if answer.orders:
            worker.stop()
        return answer

    worker = intercepted_worker(intercept)
    worker.run()
    ledger.work(until_idle=True)
    assert ledger.job(job.id).state == "succeeded"


def test_a_never_twice_job_is_not_lost_to_a_stop_during_its_staging(ledger, intercepted_worker):
    Path("input").touch()
    job = ledger.submit(JobSpec(command="true", inputs="input", never_twice=True))

    def intercept(sync, request):
        if request.reports and not stopped:
            stopped.append(worker.stop())
        return sync(request)

    worker, stopped = intercepted_worker(intercept), []
    worker.run()
    assert ledger.job(job.id).state == "succeeded"
