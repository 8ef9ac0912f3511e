"""What a run's steps show beyond their own events."""

from jobledger.adapters.client import context
from jobledger.domain.pipeline.definition import Definition
from jobledger.engine.pipelines.messages import Kickoff
from tests.engine.pipelines.test_runs import job


def test_a_step_tells_that_its_job_is_held(ledger, cli):
    ledger.port.pipelines.start(Kickoff(Definition((job("a"), job("b"))), context.capture(False)))
    run, said = ledger.pipeline(1), "its job is held: `jobledger release 2` lets it go"
    cli("hold", "2")
    then = ledger.port.head()
    assert [step.reason for step in run.steps()] == [None, said]
    cli("release", "2")
    assert [step.reason for step in run.steps()] == [None, None]
    assert [step.reason for step in run.steps(position=then)] == [None, said]


def test_a_run_shows_as_of_the_moment_at_which_a_step_started(ledger):
    """The step's job is dated a little later."""
    ledger.port.pipelines.start(Kickoff(Definition((job("a"),)), context.capture(False)))
    [started], run = ledger.audit(type="step.started"), ledger.pipeline(1)
    assert run.show(as_of=started.occurred_at).counts == {"running": 1}
    assert [(step.state, step.job) for step in run.steps(as_of=started.occurred_at)] == [
        ("running", "1")
    ]
