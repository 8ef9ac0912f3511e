"""From a file or keyword arguments to a plan, and from a plan to a started experiment."""

import os
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from msgspec import Raw
from msgspec.structs import replace

from jobledger.adapters.client import context, submitting
from jobledger.adapters.formats.experiments.planning import make_plan
from jobledger.adapters.formats.reading import read_experiment, read_file
from jobledger.domain.errors import BadInput
from jobledger.domain.experiment.plan import Plan
from jobledger.domain.experiment.state import Experiment
from jobledger.domain.sanity import is_local_file
from jobledger.engine.experiments.messages import Launch
from jobledger.engine.messages import LocalFiles
from jobledger.engine.port import Port

File = str | os.PathLike[str]


def from_file(
    port: Port, file: File, site: str | None, fields: Mapping[str, Any]
) -> tuple[Plan, list[str]]:
    """The plan with `fields` in place of the file's, and the reader's warnings."""
    given = dict(fields)
    # By name, the file's own tuner keeps its options.
    tuner = given.pop("tuner") if isinstance(given.get("tuner"), str) else None
    reading = read_experiment(file, site, tuner, _ships_code(port, file, site))
    assert reading.experiment is not None
    return _at(site, amended(reading.experiment, given)), reading.warnings


def from_fields(site: str | None, fields: Mapping[str, Any]) -> Plan:
    if fields.get("search_space") is None:
        raise BadInput("an experiment needs a file, or a search_space")
    return _at(site, make_plan(**{**fields, "search_space": _space(fields["search_space"])}))


def amended(plan: Plan, fields: Mapping[str, Any]) -> Plan:
    """With some fields checked and replaced. None gives one its default."""
    if not fields:
        return plan
    new = from_fields(None, {"search_space": plan.search_space, **fields})
    tuner = new.tuner if "tuner" in fields else plan.tuner
    tuner = replace(tuner, seed=(new if "seed" in fields else plan).tuner.seed)
    changes = {name: getattr(new, name) for name in fields.keys() - {"seed", "tuner"}}
    return replace(plan, tuner=tuner, **changes)


def _space(given: Any) -> Any:
    return _read_space(given) if isinstance(given, str | os.PathLike) else given


def _read_space(file: File) -> Raw:
    """An experiment file gives its own."""
    if not os.path.isfile(file):
        raise BadInput(f"there is no file {file}: name one that holds a search space")
    reading = read_file(file)
    if space := reading.experiment.search_space if reading.experiment else reading.search_space:
        return space
    raise BadInput(f"{file} holds no search space: give each parameter a _type and a _value")


def _at(site: str | None, plan: Plan) -> Plan:
    if site is None:
        return plan
    if plan.trial is None:
        raise BadInput("an experiment with no `trial` runs no jobs, so it takes no site")
    return replace(plan, trial=replace(plan.trial, sites=(site,)))


def _ships_code(port: Port, file: File, site: str | None) -> bool:
    """Pods cannot see this machine's directories."""
    remote = {each.name for each in port.sites() if each.executor == "kubernetes"}
    if site is not None or not remote:
        return site in remote
    named: tuple[str, ...] = ()
    with suppress(BadInput):  # The reading that counts will say what is wrong.
        plan = read_file(file).experiment
        named = plan.trial.sites if plan and plan.trial else ()
    return not remote.isdisjoint(named or [port.policy().default_site])


def launch(port: Port, plan: Plan, key: str | None, with_import_path: bool) -> Experiment:
    files, environment = LocalFiles(), {}
    if spec := plan.trial:
        paths = tuple(filter(is_local_file, spec.input_sandbox))
        files = submitting.put_files(port, spec.owner, paths)
        environment = context.environment() if spec.inherit_env else {}
    here = context.capture(with_import_path)
    with submitting.starting("experiment", key):
        return port.experiments.start(Launch(plan, here, files, environment, key))
