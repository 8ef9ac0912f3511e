"""One attempt's job, model or package: making it once, following it, and reporting its end."""

import logging
import time
from datetime import datetime
from functools import cached_property
from io import BytesIO

from msgspec import Raw, json

from jobledger.adapters.executors import tokens
from jobledger.adapters.executors.batch.attempt import Attempt, Phase
from jobledger.adapters.executors.contract import Workplace
from jobledger.adapters.executors.local.collection import Store
from jobledger.adapters.executors.sagemaker import kinds, requests, verdicts
from jobledger.adapters.executors.sagemaker.aws import Aws, Json, Outage, Rejected
from jobledger.adapters.executors.sagemaker.contents import UNSEEN, Contents
from jobledger.adapters.executors.sagemaker.logs import Log
from jobledger.adapters.histories.report import Ending
from jobledger.domain.errors import BadInput, Refused
from jobledger.domain.job.events import NO_RESULT, Cause, File, Outcome
from jobledger.domain.job.reports import End, Report, Start
from jobledger.domain.job.work import Done, Work
from jobledger.domain.quantities import SECOND

#: A larger result is a file.
_SMALL = 4 << 10

logger = logging.getLogger("jobledger.worker")


class Remote:
    """Any method that asks AWS may raise `Outage`, and can then be called again."""

    def __init__(self, aws: Aws, workplace: Workplace, attempt: Attempt) -> None:
        self._aws, self._workplace, self.attempt = aws, workplace, attempt
        order = self._order = attempt.order
        self.kind, self.name = kinds.of(order), kinds.name(attempt.token, order)
        self.log = Log(aws.logs, attempt, f"{workplace.directory}/{attempt.token}")
        #: Its last Describe response, and its last row in a list.
        self._said: Json = {}
        self.row: Json | None = None
        #: When it was last described, and when its log was last read.
        self.seen_at = self.read_at = 0.0
        #: When a request to make it last had no clear answer.
        self.failed_at = 0.0
        #: How often its log has been read to the end since it ended.
        self.last_reads = 0
        #: An end that SageMaker has no record of.
        self._verdict: Ending | None = None
        #: What it read. An adopted attempt's may have changed since.
        self._inputs: dict[str, str] | None = None
        self._hit: str | None = None
        self._is_stopped = self._has_all_logs = False
        #: The first word of a full quota. Later ones differ only in how much is in use.
        self._no_room: str | None = None

    @property
    def has_log(self) -> bool:
        return bool(self.kind.cluster and self._said) and not self.log.is_denied

    @cached_property
    def quota(self) -> tuple[str, ...]:
        """An account has one for each kind of job and type of instance, and others for spot."""
        try:
            part = request = self._request
        except (BadInput, Refused):
            return ()
        for key in self.kind.cluster or ():
            part = part.get(key, {}) if isinstance(part, dict) else {}
        type = part.get("InstanceType") if isinstance(part, dict) else None
        return self.kind.noun, str(type), str(request.get("EnableManagedSpotTraining", False))

    @cached_property
    def _request(self) -> Json:
        attempt = self.attempt
        return requests.build(self._aws.sagemaker, self._order, attempt.site, attempt.token)

    @cached_property
    def _contents(self) -> Contents:
        work = self._order.spec.work or Work("Job")
        try:
            return Contents(self._aws.s3, work, self.kind, self._request)
        except (BadInput, Refused):  # It was adopted, and the site's options have changed.
            return Contents(self._aws.s3, work, self.kind, json.decode(work.request))

    def send(self, has_peers: bool) -> Rejected | None:
        """The refusal, if it must wait under a quota. `has_peers` if others of its kind run."""
        try:
            request = self._request
            if self._inputs is None:
                inputs = self._contents.inputs()
                self._hit, self._inputs = self._contents.hit(inputs), inputs
            if self._hit:
                self._end(verdicts.SUCCESS)
            else:
                self._create(request)
        except Rejected as rejected:
            may_fit = has_peers if rejected.would_fit is None else rejected.would_fit
            if rejected.is_over_quota and may_fit:
                # What it reads may change while it waits.
                self.attempt.phase, self._inputs = Phase.READY, None
                return rejected
            self._end(Ending("failed", f"SageMaker refused it: {rejected}", Cause.SUBMISSION))
        except (BadInput, Refused) as error:
            self._end(Ending("failed", str(error), Cause.SUBMISSION))
        return None

    def wait_for_room(self, rejected: Rejected) -> None:
        if self._no_room is None:
            self._no_room = f"an account quota is full: {rejected}"
            logger.warning("job %s waits for room under a quota: %s", self._order.job, rejected)

    def find(self) -> bool:
        """Whether an earlier request made it. A package has no name until an answer gives one."""
        attempt = self.attempt
        if attempt.native_id or (self.kind is not kinds.PACKAGE and self._describe()):
            attempt.phase, attempt.native_id = Phase.SENT, attempt.native_id or self.name
            attempt.is_stop_sent = self._is_stopped
        return attempt.phase is Phase.SENT

    def look(self, patience: float) -> None:
        attempt, self.seen_at = self.attempt, time.monotonic()
        if not (said := self._describe()):
            if attempt.has_been_missing(self.seen_at, patience):
                guess = "was it deleted, or has the region changed?"
                message = f"SageMaker does not know {attempt.native_id}: {guess}"
                self._end(Ending("failed", message, Cause.LOST))
            return
        attempt.missing_since, self._said = None, said
        if verdicts.is_over(self.kind, said):
            attempt.phase = Phase.ENDED

    def news(self) -> list[Report]:
        attempt = self.attempt
        found: list[Report] = []
        began = self._said.get(self.kind.time("Start"))
        is_waiting = attempt.phase is Phase.SENT and not began
        if attempt.native_id:
            found += attempt.waits(verdicts.delay(self._said) if is_waiting else None)
        elif self._no_room:
            found += attempt.waits(self._no_room)
        if began and attempt.started_at is None:
            attempt.started_at = self._when(began)
            found.append(Start(*attempt.id, attempt.started_at))
        return found

    def stop(self) -> None:
        """If it was told to stop, or is a Transform past a walltime that no request can carry."""
        attempt, walltime = self.attempt, self._order.spec.walltime
        is_timed = self.kind is kinds.TRANSFORM and attempt.stop is None
        began = attempt.started_at
        if is_timed and walltime and began and self._when(None) - began > walltime * SECOND:
            attempt.stop = verdicts.overdue(walltime)
        if attempt.stop and not attempt.is_stop_sent:
            self._is_stopped = bool(self.kind.cluster) and stop(self._aws, self.kind, self.name)
            attempt.is_stop_sent = True

    def stop_the_one_before(self) -> None:
        """It may be a lost worker's, and still be writing where this one will."""
        job, number = self.attempt.id
        if number > 1 and self.kind.cluster:
            before = tokens.token(self._workplace.ledger, (job, number - 1))
            stop(self._aws, self.kind, kinds.name(before, self._order))

    def conclude(self, store: Store) -> End:
        attempt = self.attempt
        # The answer to a stop may have been lost, and a repeat is refused.
        is_stopped = self._is_stopped or self._said.get(self.kind.status) == "Stopped"
        why = attempt.stop if is_stopped else None
        verdict = self._verdict or verdicts.judge(self.kind, self._said, why, self.log.code)
        is_success = verdict.kind == "succeeded"
        if self.has_log and not self._has_all_logs:
            self.log.read_the_others()
            self._has_all_logs = True
        result, files = self._result(store) if is_success else (NO_RESULT, ())
        self.log.finish()
        outcome = Outcome(
            verdict.exit_code, verdict.signal, files=self.log.keep(store) + files, result=result
        )
        at, began = self._when(self._said.get(self.kind.time("End"))), attempt.started_at
        if began is None and (is_success or verdict.cause in (Cause.EXIT_CODE, Cause.LOST)):
            began = at
        return End(
            *attempt.id, max(at, began or 0), began, outcome,
            None if is_success else verdict.cause, verdict.message or None,
            verdict.kind == "cancelled",
        )  # fmt: skip

    def _create(self, request: Json) -> None:
        attempt, sagemaker = self.attempt, self._aws.sagemaker
        if (group := request.get("ModelPackageGroupName")) and not group.startswith("arn:"):
            self._have_group(group)
        attempt.phase = Phase.IN_DOUBT
        try:
            answer = sagemaker.call(f"Create{self.kind.noun}", **request)
        except Rejected as rejected:
            # A request that had no answer has got there after all.
            if not rejected.is_taken or self.kind is kinds.PACKAGE:
                raise
            answer = {}
        attempt.phase, attempt.native_id = Phase.SENT, answer.get("ModelPackageArn", self.name)

    def _have_group(self, group: str) -> None:
        """SageMaker's own pipelines make a group when it is first used."""
        try:
            self._aws.sagemaker.call("DescribeModelPackageGroup", ModelPackageGroupName=group)
        except Rejected as unknown:
            try:
                if unknown.is_absent:
                    self._aws.sagemaker.call("CreateModelPackageGroup", ModelPackageGroupName=group)
            except Rejected as rejected:
                if not rejected.is_taken:
                    raise

    def _describe(self) -> Json | None:
        name = {self.kind.name: self.attempt.native_id or self.name}
        try:
            return self._aws.sagemaker.call(f"Describe{self.kind.noun}", **name)
        except Rejected as rejected:
            if rejected.is_absent:
                return None
            # The job may be running, so it is not failed for want of a permission.
            raise Outage(str(rejected)) from None

    def _end(self, verdict: Ending) -> None:
        self._verdict, self.attempt.phase = verdict, Phase.ENDED

    def _result(self, store: Store) -> tuple[Raw, tuple[File, ...]]:
        if self._order.spec.work is None:
            return NO_RESULT, ()
        files: tuple[File, ...] = ()
        if self._hit:
            self.log.say(f"not run, since step {self._hit} had the same inputs")
            done = Done(cached=self._hit)
        else:
            inputs = UNSEEN if self._inputs is None else self._inputs
            done = Done(Raw(json.encode(self._said)), inputs, self._contents.outputs())
            files = tuple(self._contents.property_files(store))
            for file in (each for each in files if each.note):
                self.log.say(f"its property file {file.name}: {file.note}")
        if len(result := json.encode(done)) <= _SMALL:
            return Raw(result), files
        digest, size = store(BytesIO(result))
        return NO_RESULT, (*files, File("result", "result", size, digest))

    def _when(self, stamp: datetime | None) -> int:
        """The ledger's time. If the clocks differ, it still lies between its order and now."""
        age = max(time.time() - stamp.timestamp(), 0) if stamp else 0
        at = time.monotonic_ns() - int(age * 1e9)
        earliest = self.attempt.not_before * 1000
        return self._workplace.ledger_time(max(at, earliest) if earliest else at)


def stop(aws: Aws, kind: kinds.Kind, name: str) -> bool:
    """False if it had ended, was never made, or may not be stopped."""
    try:
        aws.sagemaker.call(f"Stop{kind.noun}", **{kind.name: name})
    except Rejected as rejected:
        if rejected.is_denied:
            logger.warning("cannot stop %s, which goes on running: %s", name, rejected)
        return False
    return True
