import subprocess
import sys
from datetime import date, timedelta
from pathlib import Path

import pytest

import jobledger
from jobledger import BadInput, JobSpec, Ledger, NotFound, Refused, State, Unreachable


def test_commands_and_functions_run_and_their_past_can_be_read(db, workdir):
    (workdir / "fit.py").write_text("print('fitted')")
    (workdir / "analysis.py").write_text("def score(n): return {'square': n * n}")
    with Ledger.open() as ledger:
        spec = JobSpec(command=[sys.executable, "fit.py"], cpus=1, memory="200mb")
        job = ledger.submit(spec, key="fit-1")
        many = ledger.submit_many(JobSpec(function="analysis:score", args=[n]) for n in range(200))
        ledger.work(until_idle=True)
        assert ledger.count() == ledger.count(state="succeeded") == 201
        assert ledger.submit(spec, key="fit-1").id == job.id
        assert ledger.job(job.id).state is State.SUCCEEDED
        assert ledger.job(job.id, as_of=job.submitted_at).state is State.WAITING
        assert ledger.logs(job.id) == b"fitted\n"
        assert ledger.result(many[12].id) == {"square": 144}
        history = ledger.history(job.id)
        kinds = ["submitted", "sanity-passed", "matched", "started", "succeeded"]
        assert [event.type for event in history] == [f"job.{kind}" for kind in kinds]
        assert all(event.actor for event in history)


def test_the_past_can_be_asked_of_a_job_that_is_newer(ledger):
    job = ledger.submit(JobSpec(command=["true"]))
    assert ledger.job(job.id, as_of="1h ago") is None


def test_a_spec_takes_pythons_own_types():
    given = JobSpec(
        command=[Path("fit"), 3], memory=1024, walltime=timedelta(minutes=1), array=range(0, 9, 2)
    )
    spec = given.to_spec()
    assert (spec.command, spec.memory, spec.walltime) == (("fit", "3"), 1024, 60)
    assert list(spec.array.indices()) == [0, 2, 4, 6, 8]


def test_each_mistake_has_its_error(ledger, workdir):
    job = ledger.submit(JobSpec(command=["false"]))
    with pytest.raises(TimeoutError):
        ledger.wait(job.id, timeout=0.05)
    with pytest.raises(NotFound):
        ledger.wait(99)
    with pytest.raises(BadInput):
        ledger.cancel(state=[])
    with pytest.raises(TypeError):
        ledger.cancel(stat="waiting")
    with pytest.raises(ValueError, match="JSON"):
        ledger.submit(JobSpec(function="m:f", args=[object()]))
    with pytest.raises(Unreachable):
        Ledger.open(f"postgresql:///none?host={workdir}").count()
    assert ledger.cancel() == []
    ledger.work(until_idle=True)
    with pytest.raises(Refused, match="no result"):
        ledger.result(job.id)


def test_a_type_checker_sees_the_api(workdir):
    (workdir / "use.py").write_text(
        "from jobledger import JobSpec, Ledger\n"
        "with Ledger.open() as ledger:\n"
        "    id: str = ledger.submit(JobSpec(command=['fit'], cpus=2, memory='4gb')).id\n"
        "    ledger.count(stat='failed')\n"
    )
    done = subprocess.run(
        [sys.executable, "-m", "mypy", "--follow-imports=silent", workdir / "use.py"],
        cwd=Path(jobledger.__file__).parents[1],
        capture_output=True,
        text=True,
    )
    errors = [line for line in done.stdout.splitlines() if ": error:" in line]
    assert len(errors) == 1, done.stdout
    assert 'use.py:4: error: Unexpected keyword argument "stat"' in errors[0]


def test_a_value_of_the_wrong_kind_is_named(ledger):
    spec = JobSpec(command=["true"])
    job = ledger.submit(spec)
    for mistake, said in (
        (lambda: ledger.submit({"command": ["true"]}), "a dict is not a job"),
        (lambda: ledger.submit([spec]), "a list is not a job"),
        (lambda: ledger.submit(spec, key=5), "a key must be text|got `int` - at .*key"),
        (lambda: ledger.why(job), "a JobInfo is not a job id: give its `id`"),
        (lambda: ledger.wait([job.id]), "a list is not a job id: unpack it"),
        (lambda: ledger.count(since=5), "5 is not a time"),
    ):
        with pytest.raises(BadInput, match=said):
            mistake()
    assert (ledger.count(since=date(2001, 1, 1)), ledger.count(until=date(2001, 1, 1))) == (1, 0)
