"""Turning an order into a runner's task."""

import os
from typing import NamedTuple

from jobledger.adapters.executors.contract import Workplace
from jobledger.adapters.executors.local import environment, machine, staging, wire
from jobledger.adapters.executors.local.attempt import Attempt
from jobledger.adapters.executors.local.runner_process import Profile
from jobledger.adapters.executors.local.trials import Trial
from jobledger.engine.messages import Order


class _Plan(NamedTuple):
    profile: Profile
    directory: str
    surroundings: wire.Surroundings | None


class Preparation:
    def __init__(self, workplace: Workplace) -> None:
        self._workplace = workplace
        self._for_commands = Profile(tuple(environment.of_worker(is_own_job=True).items()), None)
        self._hides_gpus = bool(workplace.capacity.gpus or machine.gpus())
        self._plans: dict[object, _Plan] = {}
        #: What the plans were made for.
        self._site = workplace.site

    def prepare(self, attempt: Attempt, gpus: tuple[str, ...]) -> None:
        """Raises `Refused` if a secret is missing, or the site sets what no variable can be."""
        if attempt.site is not self._site:
            if attempt.site.description.profiles != self._site.description.profiles:
                self._plans.clear()
            self._site = attempt.site
        order = attempt.order
        spec = order.spec
        if spec.secrets or order.environment or attempt.scratch:
            plan = self._plan(attempt, gpus)
        else:
            variables = spec.env and tuple(spec.env.items())
            key = (
                order.context_digest,
                order.owner,
                spec.function is None,
                spec.chdir,
                variables or (),
                gpus,
            )
            if key not in self._plans:
                if len(self._plans) > 1000:
                    self._plans.clear()
                self._plans[key] = self._plan(attempt, gpus)
            plan = self._plans[key]
        attempt.profile = plan.profile
        if order.trial is not None:
            attempt.trial = Trial(order, self._workplace.directory)
        attempt.task = wire.Task(
            order.job, order.attempt, spec, plan.directory, plan.surroundings,
            attempt.trial.task if attempt.trial else None,
        )  # fmt: skip

    def _plan(self, attempt: Attempt, gpus: tuple[str, ...]) -> _Plan:
        order, context, workplace = attempt.order, attempt.order.context, self._workplace
        env = environment.of_job(order, attempt.site, workplace.user, workplace.secret)
        if self._hides_gpus:
            env["CUDA_VISIBLE_DEVICES"] = ",".join(gpus)
        if attempt.scratch and staging.starts_afresh(order.spec):
            env["JOBLEDGER_SANDBOX"] = f"{attempt.scratch.path}/work"
        directory = start_directory(order, attempt.scratch.path if attempt.scratch else None)
        if order.spec.function is not None:
            paths = (directory, context.import_path or context.directory)
            profile = Profile(tuple(env.items()), tuple(dict.fromkeys(paths)))
            return _Plan(profile, directory, None)
        surroundings = wire.Surroundings(
            env, order.owner, context.host, context.directory,
            environment.given(order, attempt.site),
            attempt.scratch.path if attempt.scratch else None, gpus, attempt.site.name,
        )  # fmt: skip
        return _Plan(self._for_commands, directory, surroundings)


def start_directory(order: Order, scratch: str | None) -> str:
    spec, context = order.spec, order.context
    if spec.chdir is not None:
        return os.path.join(context.directory, spec.chdir)
    if scratch and staging.starts_afresh(spec):
        return f"{scratch}/work"
    return context.directory
