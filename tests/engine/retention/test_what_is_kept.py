"""What a cleaning takes, and what it must leave."""

import io

import pytest
from msgspec import Raw, json

from jobledger import JobSpec, Refused, Removed
from jobledger.adapters.client import context
from jobledger.domain.experiment.plan import Plan
from jobledger.domain.job.events import Outcome
from jobledger.domain.job.spec import Script, Spec
from jobledger.domain.job.work import Done, PropertyFile
from jobledger.domain.pipeline.definition import Definition, Step
from jobledger.engine.messages import Piece
from jobledger.engine.pipelines.messages import Kickoff
from jobledger.engine.retention import cleaning
from tests.engine.retention.conftest import EVERYTHING, finish, printed

SPACE = {"x": {"_type": "uniform", "_value": [0, 1]}}
GONE = r"removed on 20.* UTC under the policy that \S+ set \(keep_"


def raw(value):
    return Raw(json.encode(value))


def step(name, command=("true",), **fields):
    return Step(name, "Job", raw({"command": command}), **fields)


def end_step(worker, data, done=None, cause=None, name=None):
    [order] = worker.orders()
    files = (printed(data, "output", name) if name else printed(data),)
    worker.end(order.job, 1, cause, Outcome(files=files, result=raw(done)), contents=[data])
    worker.sync(wants_pending=True)
    return order


@pytest.fixture
def start(ledger):
    def run(*steps):
        kickoff = Kickoff(Definition(steps, "test"), context.capture(False), {})
        return ledger.pipeline(ledger.port.pipelines.start(kickoff).number)

    return run


def test_nothing_goes_without_a_policy_or_before_its_time(ledger, submit, worker, clean, sandbox):
    submit(input_sandbox=(sandbox("a"),)), worker.claim(), finish(worker, "1", b"one")
    with pytest.raises(Refused, match="no retention policy is set"):
        ledger.clean()
    assert ledger.clean(dry_run=True, keep_output=0).job_output.first == ["1"]
    cleaned = clean(**dict.fromkeys(EVERYTHING, 3600))
    assert (cleaned.job_output.count, cleaned.freed_files, cleaned.kept_files) == (0, 0, 2)
    assert ledger.logs(1) == b"one"


def test_only_jobs_that_have_ended_lose_output_and_shared_contents_stay(
    ledger, submit, worker, clean
):
    submit(), submit(retries=1), submit(), worker.claim()
    finish(worker, "1", b"shared"), finish(worker, "2", b"shared", "exit-code")
    finish(worker, "3", b"own")
    cleaned = clean(keep_output=0)
    assert (cleaned.job_output.first, cleaned.freed_bytes, cleaned.kept_bytes) == (["1", "3"], 3, 6)
    assert ledger.logs(2) == b"shared"
    with pytest.raises(Removed, match=GONE):
        ledger.logs(1)
    assert clean().job_output.count == 0


def test_what_a_rerun_needs_goes_only_under_its_own_setting(
    ledger, submit, worker, clean, sandbox, stored, reasons
):
    good, bad, dropped, held, waiting, unused = map(sandbox, "abcdef")
    submit(input_sandbox=(good,)), submit(input_sandbox=(bad,)), worker.claim()
    worker.end("1"), worker.end("2", cause="exit-code")
    ledger.cancel(submit(input_sandbox=(dropped,)))
    submit(input_sandbox=(held,), hold=True), submit(input_sandbox=(waiting,))
    assert clean(keep_output=0, keep_sandboxes=0).job_sandboxes.first == ["1"]
    assert stored() == {bad, dropped, held, waiting, unused}
    assert ledger.rerun(3)[0].changed
    assert clean(keep_rerun_sandboxes=0).job_sandboxes.first == ["2"]
    assert stored() == {dropped, held, waiting, unused}
    [refusal] = ledger.rerun(2)
    assert refusal.error.endswith("set (keep_rerun_sandboxes=0s): submit it again")
    assert "under the policy" in reasons(2)["sandboxes-removed"]


def test_a_rerun_has_output_of_its_own(ledger, submit, worker, clean, cli):
    submit(), worker.claim(), finish(worker, "1", b"same", "exit-code")
    clean(keep_output=0)
    ledger.rerun(1), worker.claim(), finish(worker, "1", b"same", attempt=2)
    assert ledger.logs(1) == b"same"
    with pytest.raises(Removed):
        ledger.logs(1, attempt=1)
    assert clean().freed_bytes == 4


def test_an_array_is_kept_whole_until_it_has_ended(
    ledger, submit, worker, clean, sandbox, stored, monkeypatch
):
    monkeypatch.setattr(cleaning, "PAGE", 2)
    submit(array="0-4", input_sandbox=(name := sandbox("a"),)), worker.claim()
    for index in range(4):
        finish(worker, f"1[{index}]", b"%d" % index)
    assert clean(**EVERYTHING).freed_files == 0
    finish(worker, "1[4]", b"4", "exit-code")
    assert clean(keep_rerun_sandboxes=None).job_output.count == 5
    assert stored() == {name}
    assert clean(keep_rerun_sandboxes=0).job_sandboxes.first == ["1"]
    assert "input files of job 1[4] were removed" in ledger.rerun(1)[0].error
    assert ledger.port.rebuild().differences == 0


def test_what_a_lost_attempt_had_printed_goes_and_a_running_ones_stays(
    ledger, submit, worker, clean
):
    submit(), submit(), worker.claim()
    worker.sync(output=[Piece(id, 1, "stdout", 0, b"so far") for id in "12"])
    ledger.cancel(1)
    cleaned = clean(keep_output=0)
    assert (cleaned.job_output.first, cleaned.freed_bytes) == (["1"], 6)
    assert ledger.logs(2) == b"so far"
    assert not list(ledger.port.live_output("1", 1, "stdout", 0))


def test_a_script_stays_and_a_file_that_nothing_came_to_name_goes(ledger, submit, worker, clean):
    submit(script=Script("slurm", "cat $0")), worker.claim(), finish(worker, "1", b"cat $0")
    ledger.port.put_file(io.BytesIO(b"its worker was killed"))
    ledger.set_policy(**EVERYTHING)
    assert ledger.clean().pending_bytes == 21
    cleaned = clean()
    assert (cleaned.freed_bytes, cleaned.kept_bytes) == (21, 6)


def test_an_experiment_keeps_its_trials_files_and_can_be_resumed(
    ledger, worker, clean, sandbox, stored
):
    name = sandbox("code")
    trial = JobSpec(command="true", inputs=name)
    experiment = ledger.start_experiment(search_space=SPACE, trial=trial, max_trials=5)
    worker.sync(wants_pending=True)
    [first] = worker.claim()
    finish(worker, first, b"checkpoint", "exit-code")
    assert clean(**EVERYTHING).freed_files == 0
    experiment.stop()
    assert clean(keep_rerun_sandboxes=None).job_output.first == [first]
    experiment.resume(), worker.sync(wants_pending=True)
    assert worker.orders()[0].sandboxes == (name,)
    experiment.stop()
    assert (clean(keep_rerun_sandboxes=0).experiment_sandboxes.first, stored()) == (["1"], set())
    with pytest.raises(Refused, match=f"experiment 1 were {GONE}"):
        experiment.resume()
    assert ledger.port.rebuild().differences == 0


def test_a_pipeline_can_be_retried_with_its_sandboxes_and_property_files(
    ledger, start, worker, clean, sandbox, stored
):
    name = sandbox("code")
    loss = {"Std:JsonGet": {"PropertyFile": {"Get": "Steps.a.PropertyFiles.f"}, "Path": "loss"}}
    run = start(
        step("a", property_files=(PropertyFile("f", "f.json"),)),
        step("b", ["fit", loss], job=Spec(input_sandbox=(name,))),
    )
    end_step(worker, b'{"loss": 7}', Done(), name="f.json")
    assert clean(**EVERYTHING).job_output.count == 0
    end_step(worker, b"oops", cause="exit-code")
    assert clean(keep_rerun_sandboxes=None).job_output.count == 2
    run.retry()
    again = end_step(worker, b"fine")
    assert (again.spec.command, again.sandboxes) == (("fit", "7"), (name,))
    assert (clean(keep_rerun_sandboxes=0).pipeline_sandboxes.first, stored()) == (["1"], set())
    with pytest.raises(Refused, match=f"pipeline 1 were {GONE}"):
        run.retry(start="b")
    assert ledger.port.rebuild().differences == 0


def test_a_sandbox_that_only_a_later_step_names_is_assigned(ledger, start, sandbox):
    plan = Plan(raw(SPACE), Spec(command=("true",), input_sandbox=(sandbox("b"),)))
    later = step("b", after=("a",), job=Spec(input_sandbox=(sandbox("a"),)))
    start(step("a"), later, Step("c", "Tuning", plan=plan, after=("a",)))
    assert [each.assigned for each in ledger.port.sandboxes()] == [True, True]


def test_the_cache_keeps_what_it_has_offered_and_offers_nothing_that_is_gone(
    ledger, start, worker, clean
):
    cached = step("a", is_cached=True)
    start(cached), end_step(worker, b"made", Done())
    start(cached)
    assert clean(keep_output=0).job_output.count == 0
    assert end_step(worker, b"hit", Done(cached="1.0")).spec.work.candidates
    assert clean().job_output.first == ["1", "2"]
    start(cached)
    assert worker.orders()[0].spec.work.candidates == ()


def test_a_registered_model_keeps_its_lineage_even_through_the_cache(ledger, start, worker, clean):
    cached = step("a", is_cached=True)
    start(cached), end_step(worker, b"weights", Done())
    request = {"ModelPackageGroupName": "g"}
    run = start(cached, Step("keep", "RegisterModel", raw(request), after=("a",)))
    end_step(worker, b"hit", Done(cached="1.0"))
    assert (run.show().state, len(ledger.models())) == ("succeeded", 1)
    assert clean(**EVERYTHING).job_output.count == 0
    assert ledger.logs(1) == b"weights"


def test_a_result_that_the_cache_passed_on_twice_stays_for_the_last_taker(
    ledger, start, worker, clean
):
    cached = step("a", is_cached=True)
    start(cached), end_step(worker, b"made", Done())
    start(cached), end_step(worker, b"hit", Done(cached="1.0"))
    start(cached)
    assert "1" not in clean(keep_output=0).job_output.first


@pytest.fixture
def tuned(sql, start, worker, sandbox):
    """Runs a pipeline as far as the end of its first step, which tunes."""

    def run(then):
        trial = Spec(command=("true",), input_sandbox=(sandbox("code"),))
        start(Step("a", "Tuning", plan=Plan(raw(SPACE), trial, max_trials=1)), then)
        worker.sync(wants_pending=True)
        [job] = worker.claim()
        worker.end(job, outcome=Outcome(result=raw(1.0)))
        for _ in range(3):
            worker.sync(wants_pending=True)
        assert sql("SELECT state FROM jobledger.experiments") == [("finished",)]

    return run


def test_a_tune_steps_sandboxes_go_with_its_pipelines(tuned, worker, clean, stored):
    tuned(step("b", after=("a",)))
    assert clean(**EVERYTHING).experiment_sandboxes.count == 0
    end_step(worker, b"fine", Done())
    assert (clean().experiment_sandboxes.first, stored()) == (["1"], set())


def test_a_model_keeps_the_sandboxes_of_its_tune_step(ledger, tuned, clean, stored):
    tuned(Step("b", "RegisterModel", raw({"ModelPackageGroupName": "m"}), after=("a",)))
    assert ledger.lineage("m", 1)
    assert (clean(**EVERYTHING).experiment_sandboxes.count, len(stored())) == (0, 1)


def test_a_stopped_experiment_can_be_resumed_for_a_trial_that_waits(ledger, worker, clean, sandbox):
    trial = JobSpec(command="true", inputs=sandbox("code"))
    experiment = ledger.start_experiment(search_space=SPACE, trial=trial, max_trials=1)
    worker.sync(wants_pending=True)
    [job] = worker.claim()
    experiment.stop(), ledger.rerun(job)
    assert ledger.job(job).state == "held"
    assert clean(**EVERYTHING).experiment_sandboxes.count == 0
    experiment.resume(), worker.sync(wants_pending=True)
    assert worker.claim() == [job]


def test_a_failed_pipelines_term_waits_for_its_last_step(start, worker, clean, sandbox, sql):
    long = step("long", job=Spec(input_sandbox=(sandbox("code"),)))
    start(step("a"), long, Step("stop", "Fail", raw({}), after=("a",)))
    first, second = worker.claim()
    worker.end(first, outcome=Outcome(result=raw(Done()))), worker.sync(wants_pending=True)
    assert sql("SELECT state FROM jobledger.pipelines") == [("failed",)]
    assert clean(**EVERYTHING).pipeline_sandboxes.count == 0
    worker.end(second, cause="exit-code")
    assert clean().pipeline_sandboxes.first == ["1"]


def test_a_sandbox_stays_for_a_job_of_another_owner_than_its_own(
    ledger, submit, sandbox, sql, stored, everyone
):
    ledger.set_policy(checks_off=["input-sandbox", "identity"])
    name = sandbox("a")
    assert ledger.job(submit(input_sandbox=(name,), owner="bob", hold=True)).state == "held"
    sql("UPDATE jobledger.sandboxes SET stored_at = 0; UPDATE jobledger.blobs SET wanted_at = 0")
    sandbox("b")
    assert name in stored()
