"""Tell the kinds of pipeline file apart, and read each."""

import re
from functools import lru_cache
from typing import Any, Literal

from jobledger.adapters.formats import json_tree
from jobledger.adapters.formats.source import Format, Reading, Source
from jobledger.domain.errors import BadInput

Kind = Literal["pipeline", "sagemaker", "pegasus", "wfformat", "step-functions", "dax"]

_MARK = re.compile(r"""(?i)(?:steps|pegasus|workflow|StartAt|PipelineDefinition)["']?\s*:|<adag""")
_SCRIPT = re.compile(r"(?m)\A#!|^#(?:PBS|SBATCH)\b")
#: What shows whose a file is, even if it cannot be parsed.
_BROKEN: dict[Kind, str] = {
    "dax": r"\A\s*<(?s:.*?)\badag\b",
    "sagemaker": r'"Version"\s*:\s*"2020-12-01"',
    "wfformat": r'"schemaVersion"\s*:',
    "pegasus": r"(?m)^jobDependencies:",
    "pipeline": r'(?mi)^steps[ \t]*:|\A\s*\{(?s:.*?)"steps"\s*:',
}
_REFUSALS = {
    "step-functions": "this is an AWS Step Functions state machine, and not a SageMaker pipeline: "
    "name what the SDK's Pipeline.definition() gives",
    "dax": "this is a Pegasus 4 DAX: write the workflow as YAML, with Pegasus 5's API",
    None: "this is not a pipeline: name YAML or JSON with `steps`, a SageMaker definition, a "
    "Pegasus 5 workflow or a WfFormat file",
}
#: The keys of a native file that hold JSON data. Everywhere else, a scalar is text.
_TYPED = ("args", "kwargs", "_value", "arguments", "parameters")
_STEPS = ("steps", "then", "else")
_TEMPLATE = re.compile(r"(?m)^[^#\n]*?[:-][ \t]++(\{\{[^{}\n]*+\}\})")
_BARE_IN_BRACKETS = re.compile(r"""(?m)^(?>[^#\n"']*?[:-] ++[\[{])[^"'\n]*\$\{\{""")


def recognise(source: Source) -> int:
    if not _MARK.search(source.text) or _SCRIPT.search(source.text):
        return 0
    return 90 if _kind(source) else 0


def _kind(source: Source) -> Kind | None:
    try:
        top = document_of(source)
    except BadInput:
        return next((kind for kind, mark in _BROKEN.items() if re.search(mark, source.text)), None)
    if not isinstance(top, dict):
        return "dax" if re.search(_BROKEN["dax"], source.text) else None
    from jobledger.adapters.formats.pipelines.sagemaker import is_definition

    if is_definition(top):
        return "sagemaker"
    if top.keys() >= {"StartAt", "States"}:
        return "step-functions"
    if top.keys() >= {"pegasus", "jobs"}:
        return "pegasus"
    if top.keys() >= {"schemaVersion", "workflow"}:
        return "wfformat"
    lowered = {key.lower(): value for key, value in top.items()}
    # A search space may have a parameter of that name.
    is_space = isinstance(steps := lowered.get("steps"), dict) and "_type" in steps
    is_other = is_space or lowered.keys() & {"command", "function", "trial", "search_space"}
    return "pipeline" if "steps" in lowered and not is_other else None


@lru_cache(maxsize=1)
def _as_json(source: Source) -> Any:
    return json_tree.load(source)


def document_of(source: Source, typed: tuple[str, ...] = ()) -> Any:
    from jobledger.adapters.formats import yaml_tree

    try:
        return _as_json(source)
    except json_tree.NotJson:
        pass  # As YAML, an error has a line.
    try:
        first, *others = yaml_tree.load(source, typed, named_under=_STEPS) or [None]
    except BadInput:
        for pattern, said in (
            (_TEMPLATE, "{} is an unfilled template: fill it in"),
            (_BARE_IN_BRACKETS, "inside [ ] or {{ }}, a value with a reference needs quotes"),
        ):
            if found := pattern.search(source.text):
                line = source.text.count("\n", 0, found.end()) + 1
                raise source.error(line, said.format(*found.groups())) from None
        raise
    for number, other in enumerate(others, 1):
        if other is not None:
            where = yaml_tree.line_of(source, (number,))
            raise source.error(where, "a second document: give each pipeline a file of its own")
    return first


def read(source: Source) -> Reading:
    """What is wrong with its graph is left for `Graph` to say, so that `inspect` can show both."""
    from msgspec.json import encode

    from jobledger.adapters.formats.experiments.section import File, Section, Start
    from jobledger.adapters.formats.pipelines import native, pegasus, sagemaker, wfformat

    kind = None if _SCRIPT.search(source.text) else _kind(source)
    if kind is None or kind in _REFUSALS:
        raise source.error(None, _REFUSALS[kind])
    typed = {"pipeline": _TYPED, "sagemaker": ("parameters", "steps")}.get(kind, ())
    top = Section(File(source, Start()), (), document_of(source, typed))
    _as_json.cache_clear()
    module = {"pipeline": native, "sagemaker": sagemaker, "pegasus": pegasus}.get(kind, wfformat)
    try:
        encode(definition := module.definition(top))
    except UnicodeEncodeError as error:
        raise source.error(None, json_tree.not_unicode(ascii(error.object[:40]))) from None
    except RecursionError:
        raise source.error(None, "the file is nested too deeply: flatten it") from None
    return Reading(kind, [], top.file.warnings, pipeline=definition)


def located(source: Source, problem: str) -> str:
    """One of `Graph`'s problems, with the line on which its step is named."""
    step = re.match(r"step (.+?): ", problem)
    name = re.escape(step[1]) if step else "(?!)"
    declared = rf"""(?im)\b(?:name|id)["']?: *["']?{name}["']?\s*(?:[,}}]|$)"""
    as_key = rf"""(?m)^[ \t]++["']?{name}["']?: *(?:$|[{{&#])"""
    found = re.search(as_key, source.text) or re.search(declared, source.text)
    return source.at(source.text.count("\n", 0, found.end() - 1) + 1 if found else None, problem)


FORMAT = Format(recognise, read)
