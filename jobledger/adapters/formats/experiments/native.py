"""Jobledger's own experiment file."""

import os

from msgspec.structs import replace
from pydantic import ValidationError

from jobledger.adapters.client.jobspec import FROM_FILE
from jobledger.adapters.formats.experiments import code, spaces
from jobledger.adapters.formats.experiments.planning import Fields, problem_of
from jobledger.adapters.formats.experiments.section import Section
from jobledger.adapters.formats.native import job_spec
from jobledger.domain.experiment import tuning
from jobledger.domain.experiment.plan import Plan, Tuning
from jobledger.domain.job.spec import Spec
from jobledger.domain.sanity import is_local_file


def plan(top: Section) -> Plan:
    given = {key: value for key, value in top.value.items() if value is not None}
    if "search_space" in given:
        notation = top.get("search_space")
        is_path = isinstance(notation.value, str)
        given["search_space"] = spaces.in_file(notation) if is_path else spaces.inline(notation)
    if "trial" in given:
        given["trial"] = _trial(top.get("trial"))
    try:
        found = Fields.model_validate(given, context=FROM_FILE).to_plan()
    except ValidationError as invalid:
        place, problem = problem_of(invalid)
        raise top.file.source.error(top.line(*place), problem) from None
    if found.trial is None:
        top.warn("it has no `trial`, so nothing runs until a program asks for trials")
    other = top.file.start.tuner
    if other and (name := tuning.named(other)) != found.tuner.name:
        return replace(found, tuner=Tuning(name, found.tuner.seed))
    return found


def _trial(section: Section) -> Spec:
    file = section.file
    spec = job_spec(file.source, (0, *section.place), section.value)
    if file.start.site:
        spec = replace(spec, sites=(file.start.site,))
    if section.get("inputs"):
        inputs = (
            os.path.abspath(file.resolve(entry)) if is_local_file(entry) else entry
            for entry in spec.input_sandbox
        )
        return replace(spec, input_sandbox=tuple(inputs))
    if file.start.ships_code and os.path.isabs(spec.chdir or ""):
        return spec
    return code.placed(spec, section.get("chdir"), inherits=not section.get("inherit_env"))
