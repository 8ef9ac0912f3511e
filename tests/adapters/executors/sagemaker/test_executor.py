import pytest
from msgspec import Raw, json

from jobledger.adapters.client.supervising import working
from jobledger.adapters.executors.sagemaker.plugin import EXECUTOR
from jobledger.domain.job.events import Cause
from jobledger.domain.job.reports import Queueing, Start
from jobledger.domain.job.work import Candidate, Done, Work
from tests.adapters.executors import contract
from tests.adapters.executors.probe import Probe
from tests.adapters.executors.sagemaker.stand_in import error

SOURCE = {"S3DataType": "S3Prefix", "S3Uri": "s3://cache/in"}
TRAINING = {
    "AlgorithmSpecification": {"TrainingImage": "old", "TrainingInputMode": "File"},
    "InputDataConfig": [{"ChannelName": "train", "DataSource": {"S3DataSource": SOURCE}}],
    "OutputDataConfig": {"S3OutputPath": "s3://cache/out"},
    "ResourceConfig": {"InstanceType": "ml.m5.large", "InstanceCount": "1", "VolumeSizeInGB": 5},
    "HyperParameters": {"depth": 3},
}


def train(bench, job="1", **work):
    bench.start("", job, work=Work("Training", Raw(json.encode(TRAINING)), **work))


class TestContract(contract.ExecutorContract):
    make_executor = EXECUTOR


class TestSageMaker(contract.OnBench):
    make_executor = EXECUTOR

    def test_a_lost_answer_makes_one_job(self, bench, aws):
        aws.lost = 1
        bench.start("true")
        assert bench.end().cause is None
        assert aws.calls["CreateProcessingJob"] == 1

    def test_throttling_and_an_outage_fail_nothing(self, bench, aws):
        for call in ("CreateProcessingJob", "DescribeProcessingJob", "ListProcessingJobs"):
            aws.faults[call] = [error("ThrottlingException"), error("InternalFailure", "", 500)]
        bench.start("true")
        assert bench.end().cause is None
        assert len(aws.jobs) == 1 and not any(aws.faults.values())

    def test_running_jobs_are_polled_by_paged_lists(self, bench, aws):
        for job in "12":
            train(bench, job)
        bench.until(lambda: bench.heard(Start, "1") and bench.heard(Start, "2"))
        lists, describes = aws.calls["ListTrainingJobs"], aws.calls["DescribeTrainingJob"]
        bench.until(lambda: aws.calls["ListTrainingJobs"] > lists + 12)
        assert aws.calls["DescribeTrainingJob"] == describes
        assert bench.heard(Queueing)[0].native_id in aws.jobs

    def test_a_job_that_the_ledger_has_done_with_is_stopped(self, bench, aws):
        train(bench)
        bench.until(lambda: bench.heard(Start))
        workplace = bench.executor._driver._workplace
        bench.executor.hand_over()
        bench.executor.close()
        assert not aws.calls["StopTrainingJob"]
        bench.executor = EXECUTOR(workplace)
        [job] = aws.jobs.values()
        bench.until(lambda: job["TrainingJobStatus"] == "Stopped")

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


def test_the_next_worker_takes_up_the_same_job(aws, cli, ledger, workdir, eventually):
    options = [f"--option={name}={value}" for name, value in aws.options.items()]
    cli("site", "add", "aws", "--executor=sagemaker", "--cpus=2", "--memory=8gb", *options)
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
