import threading

import pytest
from msgspec import json

from jobledger import JobSpec
from jobledger.adapters.client.supervising import working
from jobledger.adapters.executors.sagemaker import roster
from jobledger.adapters.executors.sagemaker.plugin import EXECUTOR
from jobledger.domain.job.events import Cause
from jobledger.domain.job.reports import Queueing, Start
from jobledger.domain.job.work import Candidate, Done
from tests.adapters.executors import contract
from tests.adapters.executors.probe import Probe
from tests.adapters.executors.sagemaker.steps import TRANSFORM, train, training, work


class TestContract(contract.ExecutorContract):
    make_executor = EXECUTOR


class TestSageMaker(contract.OnBench):
    make_executor = EXECUTOR

    def test_running_jobs_are_polled_by_paged_lists(self, bench, aws, monkeypatch):
        monkeypatch.setattr(roster, "_PAGE", 1)
        for job in "12":
            train(bench, job)
        bench.until(lambda: bench.heard(Start, "1") and bench.heard(Start, "2"))
        lists, describes = aws.calls["ListTrainingJobs"], aws.calls["DescribeTrainingJob"]
        bench.until(lambda: aws.calls["ListTrainingJobs"] > lists + 12)
        assert aws.calls["DescribeTrainingJob"] == describes
        assert bench.heard(Queueing)[0].native_id in aws.jobs

    def test_a_job_that_the_ledger_has_done_with_is_stopped(self, bench, aws, stubs):
        train(bench)
        bench.until(lambda: bench.heard(Start))
        workplace = bench.executor._driver._workplace
        bench.executor.hand_over()
        bench.executor.close()
        assert not stubs.stopped
        bench.executor = EXECUTOR(workplace)
        assert bench.until(lambda: stubs.stopped) == aws.jobs

    def test_a_transform_is_stopped_at_its_walltime(self, bench, aws, stubs):
        bench.start("", work=work("Transform", TRANSFORM), walltime=0.2)
        assert bench.end().cause is Cause.WALLTIME
        assert stubs.stopped == aws.jobs

    def test_a_spot_jobs_wait_is_no_shorter_than_its_walltime(self, bench, aws):
        aws.on_step = aws.end
        request = training(StoppingCondition={"MaxWaitTimeInSeconds": 60})
        bench.start("", work=work("Training", request), walltime=90)
        bench.end()
        limits = aws.requests["CreateTrainingJob"]["StoppingCondition"]
        assert limits == {"MaxWaitTimeInSeconds": 90, "MaxRuntimeInSeconds": 90}

    @pytest.mark.parametrize("name", ["é _/", "a" * 43 + "-b", "x y" * 40])
    def test_any_name_makes_one_that_sagemaker_takes(self, bench, aws, name):
        bench.start("true", "7[12]", name=name)
        assert bench.end("7[12]").cause is None
        assert aws.jobs[0].startswith("jl-7x12-1-") and not aws.faults

    def test_the_first_instances_log_is_stdout_and_the_others_ends_are_stderr(self, bench, aws):
        def run(name):
            aws.log(name, [f"line {number}" for number in range(150)], "algo-10-5")
            aws.log(name, ["first", "second"], "algo-1-5")
            aws.end(name)

        aws.on_step = run
        train(bench)
        end = bench.end()
        assert bench.text(end, "stdout") == b"first\nsecond\n"
        assert bench.text(end, "stderr").decode().splitlines() == [
            f"[algo-10-5] line {number}" for number in range(50, 150)
        ]

    def test_a_job_that_is_deleted_is_lost(self, bench, aws):
        train(bench)
        bench.until(lambda: bench.heard(Start))
        aws.forget(name := aws.jobs[0])
        end = bench.end()
        assert end.cause is Cause.LOST and name in end.message

    @pytest.mark.parametrize(
        ("status", "said", "cause"),
        [
            ("Failed", "AlgorithmError: out of memory, exit code: 3", Cause.EXIT_CODE),
            ("Failed", "CapacityError: Unable to provision", Cause.SUBMISSION),
            ("Failed", "InternalServerError: try again", Cause.NODE),
            ("Stopped", "MaxRuntimeExceeded", Cause.WALLTIME),
            ("Stopped", "MaxWaitTimeExceeded", Cause.PREEMPTED),
            ("Stopped", "Stopped", Cause.PREEMPTED),
        ],
    )
    def test_an_end_has_its_true_cause(self, bench, aws, status, said, cause):
        field = "FailureReason" if status == "Failed" else "SecondaryStatus"
        aws.on_step = lambda name: aws.end(name, status, **{field: said})
        train(bench)
        end = bench.end()
        assert (end.cause, end.is_cancelled) == (cause, said == "Stopped")

    def test_a_secret_is_refused_by_name(self, bench, aws):
        bench.start("true", secrets=("KEY",))
        assert "cannot have secrets" in bench.end().message
        assert not aws.jobs

    def test_the_cache_hits_only_while_the_contents_stand(self, bench, aws):
        aws.on_step = aws.end
        aws.s3.create_bucket(Bucket="cache")
        aws.s3.put_object(Bucket="cache", Key="in/a", Body=b"1")

        def run(job, *candidates):
            train(bench, job, candidates=candidates)
            return json.decode(bench.end(job).outcome.result, type=Done)

        first = run("1")
        assert aws.requests["CreateTrainingJob"]["HyperParameters"] == {"depth": "3"}
        offered = Candidate("1.0", first.inputs, first.outputs)
        assert run("2", offered).cached == "1.0"
        aws.s3.put_object(Bucket="cache", Key="in/a", Body=b"2")
        assert run("3", offered).cached is None
        assert len(aws.jobs) == 2


def test_the_next_worker_takes_up_the_same_job(aws, site, cli, ledger, workdir, eventually):
    probe = Probe(workdir)
    cli("submit", "--site=aws", "--", "sh", "-c", f"echo one; {probe.command}; echo two")
    with working(ledger.worker(site="aws")):
        eventually(probe.runs)
    assert probe.alive()
    with working(ledger.worker(site="aws")) as errors:
        probe.open()
        cli("wait", "1", timeout=20)
    assert not errors and len(aws.jobs) == 1
    assert cli("logs", "1").stdout == "one\ntwo\n"


@pytest.mark.parametrize("is_answered", [False, True])
def test_a_killed_workers_job_is_adopted_with_no_second_request(
    aws, site, cli, ledger, workdir, eventually, is_answered
):
    probe, answer = Probe(workdir), threading.Event()
    aws.on_created = lambda: is_answered or answer.wait(30)
    ledger.set_policy(stall_after=2)
    job = ledger.submit(JobSpec(command=f"echo one; {probe.command}; echo two", site="aws")).id
    worker = cli.start("worker", "--site=aws")
    eventually(lambda: probe.runs() and (not is_answered or ledger.job(job).state == "running"))
    worker.kill()
    worker.wait()
    answer.set()
    with working(ledger.worker(site="aws")) as errors:
        eventually(lambda: "job.adopted" in [each.type for each in ledger.history(job)])
        probe.open()
        eventually(lambda: ledger.job(job).state == "succeeded")
    assert not errors and ledger.job(job).attempt == 1
    assert aws.calls["CreateProcessingJob"] == len(probe.runs()) == 1
    assert cli("logs", job).stdout == "one\ntwo\n"
