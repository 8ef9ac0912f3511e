"""What AWS does on a bad day. Each error comes from botocore's Stubber."""

from datetime import UTC, datetime, timedelta

import pytest
from botocore.stub import Stubber

from jobledger.adapters.executors import tokens
from jobledger.adapters.executors.sagemaker import kinds, settings
from jobledger.adapters.executors.sagemaker.aws import Aws, Outage, SignedOut, sorting_failures
from jobledger.adapters.executors.sagemaker.plugin import EXECUTOR
from jobledger.adapters.executors.sagemaker.roster import Roster
from jobledger.domain.job.events import Cause
from jobledger.domain.job.reports import End, Queueing, Return, Start
from tests.adapters.executors import contract
from tests.adapters.executors.sagemaker.steps import train, work


def fill_quota(stubs, limit, times=1):
    said = (
        f"The account-level service limit 'ml.p3.2xlarge for training job usage' is {limit} "
        f"Instances, with current utilization of {limit} Instances and a request delta of 1 "
        "Instances."
    )
    stubs.fail("create_training_job", *["ResourceLimitExceeded"] * times, message=said)


class TestFaults(contract.OnBench):
    make_executor = EXECUTOR

    def test_a_lost_answer_makes_one_job(self, bench, aws, stubs):
        stubs.lose("create_processing_job")
        bench.start("true")
        assert bench.end().cause is None
        assert aws.calls["CreateProcessingJob"] == 1

    def test_a_request_that_arrives_late_is_the_attempts_job(self, bench, aws, stubs):
        stubs.lose("create_processing_job")
        stubs.fail("describe_processing_job", "ValidationException", message="Could not find job")
        stubs.fail("create_processing_job", "ResourceInUse")
        bench.start("true")
        assert bench.end().cause is None
        assert aws.calls["CreateProcessingJob"] == 1

    def test_a_package_is_asked_for_again_with_the_same_token(self, bench, aws, stubs):
        sent = []
        aws.on_created = lambda: sent.append(aws.requests.get("CreateModelPackage"))
        stubs.lose("create_model_package")
        bench.start("", work=work("RegisterModel", {"ModelPackageGroupName": "g"}))
        assert bench.end().cause is None
        _, first, second = sent
        assert first == second and first["ClientToken"]

    def test_throttling_and_an_outage_fail_nothing(self, bench, aws, stubs):
        for method in ("create_processing_job", "describe_processing_job", "list_processing_jobs"):
            stubs.fail(method, "ThrottlingException", message="Rate exceeded")
            stubs.fail(method, "InternalFailure", status=500)
        bench.start("true")
        assert bench.end().cause is None
        bench.until(lambda: not stubs.pending() and bench.executor.room().free.cpus)
        assert len(aws.jobs) == 1

    def test_a_request_that_keeps_failing_holds_up_no_other(self, bench, aws, stubs):
        stubs.fail("create_training_job", *["InternalFailure"] * 4, status=500)
        aws.on_step = aws.end
        train(bench, "1")
        bench.start("true", "2")
        assert [bench.end(job).cause for job in "12"] == [None, None]
        assert aws.jobs[0].startswith("jl-2-")

    def test_a_wrong_request_fails_with_sagemakers_words(self, bench, stubs):
        stubs.fail("create_training_job", "ValidationException", message="Names must be unique")
        train(bench)
        end = bench.end()
        assert end.cause is Cause.SUBMISSION and "Names must be unique" in end.message

    def test_a_job_waits_under_a_quota_that_others_fill(self, bench, aws, stubs, caplog):
        fill_quota(stubs, 1, times=3)
        aws.on_step = aws.end
        train(bench)
        assert bench.end().cause is None
        assert caplog.text.count("job 1 waits for room under a quota") == 1
        waiting, sent, *_ = bench.heard(Queueing)
        assert (waiting.native_id, sent.native_id) == (None, *aws.jobs)
        assert "quota is full: ResourceLimitExceeded: The account-level" in waiting.reason

    def test_a_job_behind_the_one_that_was_refused_tells_of_the_quota_too(self, bench, stubs):
        fill_quota(stubs, 1, times=1000)
        for job in "12":
            train(bench, job)
        [waiting] = bench.until(lambda: bench.heard(Queueing, "2"))
        assert "ResourceLimitExceeded" in waiting.reason
        bench.executor.withdraw("closing time")
        stubs.clear("create_training_job")

    def test_a_quota_that_could_never_hold_it_fails_it_at_once(self, bench, stubs):
        train(bench, "1")
        bench.until(lambda: bench.heard(Start))
        fill_quota(stubs, 0)
        train(bench, "2", "ml.p3.2xlarge")
        end = bench.end("2")
        assert end.cause is Cause.SUBMISSION and "is 0 Instances" in end.message

    def test_a_full_quota_keeps_back_only_its_own_jobs(self, bench, aws, stubs, caplog):
        fill_quota(stubs, 1, times=1000)
        train(bench, "1")
        bench.until(lambda: "waits for room" in caplog.text)
        assert bench.executor.room().free.cpus == 1
        bench.start("true", "2")
        assert bench.end("2").cause is None
        bench.executor.withdraw("closing time")
        bench.until(lambda: bench.heard(Return, "1"))
        assert not aws.calls["CreateTrainingJob"]
        stubs.clear("create_training_job")

    def test_a_stop_is_repeated_until_it_is_heard(self, bench, aws, stubs):
        train(bench)
        bench.until(lambda: bench.heard(Start))
        stubs.fail("stop_training_job", "ThrottlingException", "ExpiredTokenException")
        bench.executor.cancel([("1", 1)])
        assert bench.end().cause is Cause.PREEMPTED
        assert stubs.stopped == aws.jobs

    def test_a_stop_whose_answer_is_lost_is_still_ours(self, bench, aws, stubs):
        bench.start("sleep 600")
        bench.until(lambda: bench.heard(Start))
        stubs.lose("stop_processing_job")
        stubs.fail("stop_processing_job", "ValidationException", message="in status Stopping")
        bench.executor.preempt("closing time")
        end = bench.end()
        assert (end.message, end.is_cancelled) == ("closing time", False)
        stubs.clear("stop_processing_job")  # It may have ended before the repeat.

    def test_a_job_that_may_not_be_stopped_is_followed_on(self, bench, aws, stubs, caplog):
        train(bench)
        bench.until(lambda: bench.heard(Start))
        stubs.fail("stop_training_job", "AccessDeniedException")
        bench.executor.cancel([("1", 1)])
        bench.until(lambda: "goes on running" in caplog.text)
        assert not bench.heard(End)
        aws.end(aws.jobs[0])
        assert bench.end().cause is None

    def test_expired_credentials_are_read_again(self, bench, aws, stubs, sign_in, caplog):
        sign_in("renewed")
        train(bench, "1")
        bench.until(lambda: bench.heard(Start))
        assert aws.key == "dummy"
        stubs.fail("create_processing_job", "ExpiredTokenException", message="token SECRET")
        bench.start("true", "2")
        aws.end(aws.jobs[0])
        assert [bench.end(job).cause for job in "12"] == [None, None]
        assert aws.key == "renewed"
        assert "does not accept the worker's credentials" in caplog.text
        assert "SECRET" not in caplog.text


def test_a_role_that_cannot_be_renewed_is_no_fault_of_a_job(session):
    with Stubber(sts := session.client("sts")) as stubber:
        stubber.add_client_error("assume_role", "AccessDenied", http_status_code=403)
        with pytest.raises(SignedOut), sorting_failures("CreateTrainingJob"):
            sts.assume_role(RoleArn="arn:aws:iam::123456789012:role/a", RoleSessionName="worker")


def test_a_process_that_gives_expired_credentials_is_waited_out(aws, tmp_path, monkeypatch):
    (tmp_path / "credentials").unlink()
    (tmp_path / "given").write_text(
        '{"Version": 1, "AccessKeyId": "dummy", "SecretAccessKey": "dummy", '
        '"SessionToken": "dummy", "Expiration": "2020-01-01T00:00:00Z"}'
    )
    (tmp_path / "config").write_text(f"[default]\ncredential_process=cat {tmp_path}/given\n")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    with pytest.raises(SignedOut, match="have expired"):
        Aws(settings.read(aws.options)).sagemaker.call("ListTrainingJobs")


def test_a_list_goes_on_after_throttling_and_no_further_back_than_it_must(aws, stubs):
    """moto does not sort."""
    ours, method, now = tokens.token("ledger", ("1", 1)), "list_training_jobs", datetime.now(UTC)

    def page(number, name, status, days):
        row = {"TrainingJobName": name, "TrainingJobArn": "arn", "TrainingJobStatus": status}
        answer = {"TrainingJobSummaries": [row | {"CreationTime": now - timedelta(days)}]}
        asked = {"SortBy": "CreationTime", "SortOrder": "Descending", "MaxResults": 100}
        asked |= {"NextToken": str(number)} if number else {}
        stubs[method].add_response(method, answer | {"NextToken": str(number + 1)}, asked)

    def history(*rows):
        for number, row in enumerate(rows):
            page(number, *row)

    roster = Roster(Aws(settings.read(aws.options)).sagemaker, kinds.TRAINING, "ledger")
    recent = [("theirs", "InProgress", 1), (ours, "InProgress", 2), ("done", "Completed", 3)]
    history(*recent)
    stubs.fail(method, "ThrottlingException")
    page(3, "old", "Completed", 31)
    with pytest.raises(Outage):
        roster.running()
    assert list(roster.running()) == [ours]
    history(*recent)
    assert list(roster.running()) == [ours]
    history(recent[0])
    assert not roster.running(most_pages=1)
    assert not aws.calls
