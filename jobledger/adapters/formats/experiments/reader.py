"""Tell the kinds of experiment file apart, and read each."""

import re
from typing import TYPE_CHECKING, Literal

from jobledger.adapters.formats.json_tree import not_unicode
from jobledger.adapters.formats.source import Format, Reading, Source
from jobledger.domain.errors import BadInput

if TYPE_CHECKING:
    from jobledger.adapters.formats.experiments.section import Start

_MARK = re.compile(r"(?i)search.?space|trial|training_?service|\b_(?:type|value)\b")
_SCRIPT = re.compile(r"(?m)\A#!|^#(?:PBS|SBATCH)\b")
_V1 = {"trainingserviceplatform", "searchspacepath", "maxtrialnum", "maxexecduration"}
_V2 = {"trainingservice", "trialcommand", "trialconcurrency", "searchspacefile"}

Kind = Literal["nni-v1", "nni-v2", "experiment", "search-space"]


def recognise(source: Source) -> int:
    if not _MARK.search(source.text) or _SCRIPT.search(source.text):
        return 0
    from jobledger.adapters.formats.experiments.section import document_of

    try:
        return 75 if _kind(document_of(source)) else 0
    except BadInput:
        return 5  # If no other reader wants it, this one can say where the YAML is broken.


def _kind(document: object) -> Kind | None:
    from jobledger.adapters.formats.experiments.section import folded

    if not isinstance(document, dict):
        return None
    keys = set(map(folded, document))
    # A parameter may have any name, and a job's data any key.
    others = {folded(key) for key, value in document.items() if not _is_parameter(value)}
    if "searchspace" not in keys:
        if others & {"command", "function", "image", "roles", "jobs", "sites"}:
            return None
        if others != keys:
            return "search-space"
    if keys & (_V1 | _V2):
        is_v1 = "trainingserviceplatform" in keys or (keys & _V1 and "trainingservice" not in keys)
        return "nni-v1" if is_v1 else "nni-v2"
    return "experiment" if keys & {"searchspace", "trial"} else None


def _is_parameter(value: object) -> bool:
    return isinstance(value, dict) and bool(value.keys() & {"_type", "_value"})


def read(source: Source, start: "Start | None" = None) -> Reading:
    """With no `start`, the file is only looked at, and what would prevent a start is a warning."""
    from msgspec.json import encode
    from msgspec.structs import replace

    from jobledger.adapters.formats.experiments import native, nni, spaces
    from jobledger.adapters.formats.experiments.section import File, Section, document_of
    from jobledger.domain.experiment import decisions, tuning
    from jobledger.domain.job.spec import Origin

    document = None if _SCRIPT.search(source.text) else document_of(source)
    if not (kind := _kind(document)):
        raise source.error(
            None,
            "this is not an experiment file: name an NNI configuration, or YAML or JSON with a "
            "`search_space` and a `trial`",
        )
    top = Section(file := File(source, start), (), document)
    if kind == "search-space":
        if start:
            raise source.error(
                None, "this is only a search space: name it as `search_space` in an experiment file"
            )
        return Reading(kind, [], [], search_space=spaces.inline(top))
    plan = native.plan(top) if kind == "experiment" else nni.plan(top, kind == "nni-v1")
    origin = Origin(kind, source.path)
    plan = replace(plan, origin=origin, trial=plan.trial and replace(plan.trial, origin=origin))
    try:
        encode(plan)  # Its paths may not be UTF-8.
        tuning.check(decisions.check(plan))
    except UnicodeEncodeError as error:
        raise source.error(None, not_unicode(ascii(error.object[:40]))) from None
    except BadInput as error:
        raise source.error(None, str(error)) from None
    return Reading(kind, [], file.warnings, experiment=plan)


FORMAT = Format(recognise, read)
