"""The port as one token may use it. An operation with no rule is refused to everybody."""

from collections.abc import Callable, Iterator, Sequence
from operator import attrgetter
from typing import IO, TYPE_CHECKING, Any

from msgspec.structs import replace

from jobledger.domain.errors import BadInput, Forbidden, NotFound
from jobledger.domain.event import PRESENT, Cut
from jobledger.domain.experiment.state import Experiment
from jobledger.domain.job.filter import JobFilter
from jobledger.domain.job.ids import parse_id
from jobledger.domain.job.spec import NO_KWARGS, Spec
from jobledger.domain.job.state import ACTIVE, Job
from jobledger.domain.ledger import Context
from jobledger.domain.pipeline.state import Model, Run
from jobledger.domain.site.state import Site
from jobledger.domain.token import Token
from jobledger.domain.trial.state import Trial
from jobledger.domain.worker import WorkerJoined
from jobledger.engine import messages as m
from jobledger.engine.access import archives, privacy, user_directories, vetting
from jobledger.engine.access.port import Identity
from jobledger.engine.access.roles import ROLES
from jobledger.engine.experiments import messages as x
from jobledger.engine.feeds.port import Subscription
from jobledger.engine.imports.port import Delivery, Stored
from jobledger.engine.pipelines import messages as p

if TYPE_CHECKING:
    from jobledger.engine.engine import Engine


class Guard:
    """A method that is named after an operation, with `_` for `.`, stands in for it."""

    def __init__(self, engine: "Engine", token: Token) -> None:
        self._engine, self._token = engine, token
        self._name, self._role = token.grant.name, token.grant.role
        self._is_operator = self._role == "operator"

    def call(self, operation: str, arguments: dict[str, Any]) -> Any:
        permit(self._token, operation)
        rule = getattr(self, operation.replace(".", "_"), None)
        method: Callable[..., Any] = rule or attrgetter(operation)(self._engine)
        with self._engine.acting_as(self._name):
            return method(**arguments)

    def _own(self, owner: str | None, what: str) -> None:
        if not self._is_operator and owner != self._name:
            raise Forbidden(f"{what} is {owner}'s, and this token is {self._name}'s")

    def _job(self, id: str) -> Job:
        for job in self._engine.jobs([parse_id(id)]):
            return job
        raise NotFound(f"there is no job {id}")

    def _seen(self, jobs: list[Job]) -> list[Job]:
        return jobs if self._is_operator else [privacy.job(job, self._name) for job in jobs]

    # Who is asking

    def access_identity(self) -> Identity:
        return Identity(self._name, self._role, self._token.grant.site)

    def _context(self, context: Context) -> Context:
        return replace(context, user=self._name, group=self._token.grant.group or self._name)

    def _vet(self, specs: Sequence[Spec], files: Sequence[m.LocalFiles]) -> None:
        for spec in specs:
            vetting.spec(spec)
        if self._is_operator:
            return
        group = self._token.grant.group or self._name
        for owner, its_group in {(spec.owner, spec.group) for spec in specs}:
            if owner not in (None, self._name) or its_group not in (None, group):
                raise Forbidden(
                    f"this token submits as {self._name} of group {group}, and only an operator "
                    "may name another owner or group"
                )
        top = max([spec.priority for spec in specs], default=0)
        if top > 0 and top > (most := self._engine.policy().max_priority):
            raise Forbidden(f"only an operator may give a priority above {most}")
        for spec in specs:
            if spec.input_sandbox or spec.input_data or spec.output_data:
                user_directories.check(spec, self._name)
        # The sanity check for this can be switched off.
        named = {n for spec in specs if spec.input_sandbox for n in spec.input_sandbox}
        names = {name for name in named if name[:3] == "SB:"} | {each.sandbox for each in files}
        for name in filter(None, names):
            if not self._engine.has_sandbox(self._name, name):
                raise Forbidden(f"{self._name} has no sandbox {name}: store it with `sandbox put`")

    # Changing things

    def submit(self, submission: m.Submission) -> list[Job]:
        self._vet(submission.specs, list(submission.files.values()))
        if not 0 <= submission.key_index < 1 << 30:
            raise BadInput("a key may cover a billion jobs at most")
        return self._engine.submit(replace(submission, context=self._context(submission.context)))

    def control(self, control: m.Control) -> list[m.Change]:
        control = replace(control, user=self._name, ids=tuple(map(parse_id, control.ids)))
        if self._is_operator:
            return self._engine.control(control)
        if not control.ids:
            wanted = control.filter or JobFilter(numbers=(0,))
            if set(wanted.owner) - {self._name}:
                raise Forbidden(f"this token may change only {self._name}'s jobs")
            mine = replace(wanted, owner=(self._name,))
            return self._engine.control(replace(control, filter=mine))
        found = {job.id: job for job in self._engine.jobs(control.ids)}
        for job in found.values():
            self._own(job.owner, f"job {job.id}")
        # One that does not exist may be somebody else's by the time that the lock is taken.
        absent = [
            m.Change(id, None, False, f"there is no job {id}")
            for id in control.ids
            if id not in found
        ]
        ids = tuple(id for id in control.ids if id in found)
        return (self._engine.control(replace(control, ids=ids)) if ids else []) + absent

    def add_sites(self, wanted: dict[str, Any], user: str, update: bool) -> list[Site]:
        return self._engine.add_sites(wanted, self._name, update)

    def imports_deliver(self, delivery: Delivery) -> Stored:
        vetting.delivery(delivery)
        return self._engine.imports.deliver(delivery)

    def put_sandbox(self, owner: str | None, archive: IO[bytes]) -> str:
        self._own(owner or self._name, "that sandbox")
        archives.check(archive)
        return self._engine.put_sandbox(owner or self._name, archive)

    def experiments_start(self, launch: x.Launch) -> Experiment:
        self._vet([launch.plan.trial] if launch.plan.trial else [], [launch.files])
        launch = replace(launch, context=self._context(launch.context))
        return self._engine.experiments.start(launch)

    def _own_experiment(self, number: int) -> None:
        if not self._is_operator:
            self._own(self._engine.experiments.get(number).owner, f"experiment {number}")

    def experiments_steer(self, steering: x.Steering) -> Experiment:
        self._own_experiment(steering.experiment)
        return self._engine.experiments.steer(replace(steering, user=self._name))

    def experiments_ask(self, experiment: int) -> Trial | None:
        self._own_experiment(experiment)
        return self._engine.experiments.ask(experiment)

    def experiments_tell(self, telling: x.Telling) -> Trial:
        self._own_experiment(telling.experiment)
        return self._engine.experiments.tell(telling)

    # Subscriptions

    def feeds_subscriptions(self, of_everyone: bool = False) -> list[Subscription]:
        if of_everyone and not self._is_operator:
            raise Forbidden("only an operator may list everyone's subscriptions")
        return self._engine.feeds.subscriptions(of_everyone)

    def feeds_reset_subscription(
        self, name: str, after: int | None, owner: str | None = None
    ) -> Subscription:
        self._own(owner or self._name, "that subscription")
        return self._engine.feeds.reset_subscription(name, after, owner)

    def feeds_drop_subscription(self, name: str, owner: str | None = None) -> None:
        self._own(owner or self._name, "that subscription")
        self._engine.feeds.drop_subscription(name, owner)

    def pipelines_start(self, kickoff: p.Kickoff) -> Run:
        steps = kickoff.definition.steps
        specs = [s for step in steps for s in (step.job, step.plan and step.plan.trial) if s]
        self._vet(specs, list(kickoff.files.values()))
        kickoff = replace(kickoff, context=self._context(kickoff.context))
        if not self._is_operator:
            fence = user_directories.fence(self._engine.sites(), self._name)
            kickoff = replace(kickoff, placement=replace(kickoff.placement, fence=fence))
        return self._engine.pipelines.start(kickoff)

    def _pipeline_owner(self, number: int) -> str:
        return self._engine.pipelines.get(number).created.owner

    def _own_pipeline(self, number: int) -> None:
        self._own(self._pipeline_owner(number), f"pipeline {number}")

    def pipelines_stop(self, pipeline: int, reason: str | None) -> Run:
        self._own_pipeline(pipeline)
        return self._engine.pipelines.stop(pipeline, reason)

    def pipelines_retry(self, redo: p.Redo) -> Run:
        self._own_pipeline(redo.pipeline)
        return self._engine.pipelines.retry(replace(redo, user=self._name))

    def pipelines_review(self, review: p.Review) -> Model:
        first = self._engine.pipelines.lineage(review.group, 1, PRESENT).model
        self._own(first.owner, f"the model group {review.group}")
        return self._model(self._engine.pipelines.review(replace(review, user=self._name)))

    def _sees(self, run: Run) -> bool:
        return self._is_operator or run.created.owner == self._name

    def _status(self, it: p.Status) -> p.Status:
        return it if self._sees(it.run) else privacy.status(it)

    def pipelines_get(self, pipeline: int) -> Run:
        it = self._engine.pipelines.get(pipeline)
        return it if self._sees(it) else privacy.run(it)

    def pipelines_status(self, pipeline: int, cut: Cut) -> p.Status:
        return self._status(self._engine.pipelines.status(pipeline, cut))

    def pipelines_statuses(self, cut: Cut) -> list[p.Status]:
        return list(map(self._status, self._engine.pipelines.statuses(cut)))

    def pipelines_steps(self, pipeline: int, after: int, cut: Cut) -> list[p.Node]:
        nodes = self._engine.pipelines.steps(pipeline, after, cut)
        if self._is_operator or self._pipeline_owner(pipeline) == self._name:
            return nodes
        return list(map(privacy.node, nodes))

    def _model(self, it: Model) -> Model:
        return it if self._is_operator or it.owner == self._name else replace(it, request=NO_KWARGS)

    def pipelines_models(self, cut: Cut) -> list[Model]:
        return list(map(self._model, self._engine.pipelines.models(cut)))

    def pipelines_lineage(self, group: str, version: int, cut: Cut) -> p.Lineage:
        it = self._engine.pipelines.lineage(group, version, cut)
        if self._is_operator or it.model.owner == self._name:
            return it
        sources = [p.Source(privacy.node(each.node), NO_KWARGS) for each in it.sources]
        return p.Lineage(self._model(it.model), privacy.run(it.run), sources)

    # Working

    def join(self, joined: WorkerJoined) -> m.Membership:
        vetting.worker(joined)
        site = self._token.grant.site
        if self._role == "worker" and joined.site != site:
            raise Forbidden(f"this token is for site {site}: start the worker with --site {site}")
        if self._role == "submitter":
            self._check_is_for_own_jobs(joined)
        joined = replace(joined, user=self._name, token=self._token.id, has_site_token=bool(site))
        return self._engine.join(joined)

    def _check_is_for_own_jobs(self, joined: WorkerJoined) -> None:
        if joined.only is None:
            raise Forbidden(
                "a submitter may `run` their own jobs, but a worker needs a site's token"
            )
        if joined.experiment is not None:
            self._own_experiment(joined.experiment)
        if joined.pipeline is not None:
            self._own_pipeline(joined.pipeline)
        found = self._engine.jobs([str(number) for number in set(joined.only)])
        if len(found) < len(set(joined.only)):
            raise NotFound("the worker is for a job that does not exist")
        for job in found:
            self._own(job.owner, f"job {job.id}")

    def is_mine(self, worker: str) -> bool:
        return self._engine.joined(worker).token == self._token.id

    def sync(self, sync: m.Sync) -> m.Synced:
        if not self.is_mine(sync.worker):
            raise Forbidden(f"{sync.worker} joined with another token")
        vetting.sync(sync)
        return self._engine.sync(sync)

    def leave(self, worker: str, reason: str) -> None:
        if not (self._is_operator or self.is_mine(worker)):
            raise Forbidden(f"{worker} joined with another token")
        self._engine.leave(worker, reason)

    def backlog(self, site: str) -> m.Backlog:
        if (own := self._token.grant.site) not in (None, site):
            raise Forbidden(f"this token is for site {own}")
        return self._engine.backlog(site)

    def sites(self) -> list[Site]:
        return [
            site for site in self._engine.sites() if self._token.grant.site in (None, site.name)
        ]

    # Reading

    def read_file(self, digest: str, start: int = 0, job: str | None = None) -> Iterator[bytes]:
        if not self._is_operator:
            if job is None:
                raise Forbidden("name the job that the file belongs to")
            if digest not in self._readable(self._engine.detail(parse_id(job), PRESENT)):
                raise Forbidden(f"job {job} has no such file that this token may read")
        return self._engine.read_file(digest, start)

    def _holds(self, job: Job) -> bool:
        return self._role == "worker" and job.state in ACTIVE and self.is_mine(str(job.worker))

    def experiments_trial(self, experiment: int, number: int, cut: Cut) -> x.Shown:
        found = self._engine.experiments.trial(experiment, number, cut)
        if self._role == "worker" and not self._holds(self._job(found.trial.job or "0")):
            raise Forbidden(f"this token's workers do not run trial {found.trial.id}")
        return found

    def _readable(self, detail: m.Detail) -> set[str | None]:
        job, script = detail.job, detail.spec and detail.spec.script
        inputs = {script.digest if script else None, *(job.sandboxes or ())}
        if self._role == "worker":
            return inputs if self._holds(job) else set()
        self._own(job.owner, f"job {job.id}")
        return inputs | {file.digest for each in detail.attempts for file in each.outcome.files}

    def live_output(self, id: str, attempt: int, stream: m.Stream, start: int) -> Iterator[bytes]:
        job = self._job(id)
        if not self._holds(job):
            if self._role == "worker":
                raise Forbidden(f"this token's workers do not hold job {id}")
            self._own(job.owner, f"job {id}")
        return self._engine.live_output(job.id, attempt, stream, start)

    def sandboxes(self) -> list[m.Sandbox]:
        return [s for s in self._engine.sandboxes() if self._is_operator or s.owner == self._name]

    def jobs(self, ids: Sequence[str]) -> list[Job]:
        found = self._engine.jobs([parse_id(id) for id in ids])
        return list(map(privacy.bare, found)) if self._role == "worker" else self._seen(found)

    def page(self, wanted: JobFilter, after: str | None, limit: int = m.CHUNK) -> list[Job]:
        return self._seen(self._engine.page(wanted, after and parse_id(after), _bounded(limit)))

    def past_page(
        self, wanted: JobFilter, after: str | None, cut: Cut, limit: int = m.CHUNK
    ) -> list[Job]:
        after = after and parse_id(after)
        return self._seen(self._engine.past.page(wanted, after, cut, _bounded(limit)))

    def _summaries(self, found: list[m.Summary]) -> list[m.Summary]:
        jobs = self._seen([each.job for each in found])
        return [m.Summary(job, each.counts) for job, each in zip(jobs, found, strict=True)]

    def newest(self, wanted: JobFilter, limit: int) -> list[m.Summary]:
        return self._summaries(self._engine.newest(wanted, _bounded(limit)))

    def past_newest(self, wanted: JobFilter, limit: int, cut: Cut) -> list[m.Summary]:
        return self._summaries(self._engine.past.newest(wanted, _bounded(limit), cut))

    def detail(self, id: str, cut: Cut) -> m.Detail:
        found = self._engine.detail(parse_id(id), cut)
        return found if self._is_operator else privacy.detail(found, self._name)

    def steps(self, id: str, cut: Cut) -> list[m.Step]:
        found = self._engine.steps(parse_id(id), cut)
        if self._is_operator:
            return found
        events = privacy.events([step.event for step in found], self._name, self._engine.jobs)
        return list(map(m.Step, events, self._seen([step.job for step in found])))

    def audit(self, query: m.AuditQuery, after: int, limit: int = m.CHUNK) -> m.AuditPage:
        page = self._engine.audit(query, after, _bounded(limit))
        if self._is_operator:
            return page
        seen = privacy.events(page.events, self._name, self._engine.jobs, self._pipeline_owner)
        return replace(page, events=seen)

    def why(self, id: str, cut: Cut) -> m.Explanation:
        found = self._engine.why(parse_id(id), cut)
        if self._is_operator or self._job(id).owner == self._name:
            return found
        return replace(found, reasons=[each for each in found.reasons if each.code != "stderr"])

    def _experiment(self, it: Experiment) -> Experiment:
        if self._is_operator or it.owner == self._name:
            return it
        return replace(it, plan=privacy.plan(it.plan), sandbox=None)

    def _overview(self, it: x.Overview) -> x.Overview:
        return replace(it, experiment=self._experiment(it.experiment))

    def experiments_get(self, experiment: int) -> Experiment:
        return self._experiment(self._engine.experiments.get(experiment))

    def experiments_overview(self, experiment: int, cut: Cut) -> x.Overview:
        return self._overview(self._engine.experiments.overview(experiment, cut))

    def experiments_overviews(self, cut: Cut) -> list[x.Overview]:
        return list(map(self._overview, self._engine.experiments.overviews(cut)))


def permit(token: Token, operation: str) -> None:
    roles = ROLES.get(operation, ())
    if not roles:
        raise Forbidden(f"{operation} needs the database itself, and no token will do")
    if token.grant.role not in roles:
        raise Forbidden(
            f"{operation} takes the role {' or '.join(roles)}, and {token.grant.name}'s token has "
            f"the role {token.grant.role}"
        )


def _bounded(limit: int) -> int:
    if not 0 <= limit <= m.CHUNK:
        raise BadInput(f"a page may have {m.CHUNK:,} rows at most")
    return limit
