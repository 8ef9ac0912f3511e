"""Make the specs that a JDL file describes."""

import re
from typing import Any

from jobledger.adapters.formats.jdl.attributes import (
    PRECEDENCE,
    fields,
    platform_fields,
    tag_fields,
)
from jobledger.adapters.formats.jdl.parameters import (
    DEFINITION,
    MAX_EXPANSION,
    Parameters,
    read_parameters,
)
from jobledger.adapters.formats.jdl.syntax import Attribute, Record, parse
from jobledger.adapters.formats.placeholders import find_placeholder, unfilled
from jobledger.adapters.formats.source import Reading, Source
from jobledger.domain.errors import BadInput
from jobledger.domain.job.spec import Origin, Spec

#: Arguments with any of these need the shell that DIRAC gives them.
_SHELL_SYNTAX = re.compile(r"""[|&;<>()$`\\"'*?\[~#]""")
_ONE_JOB = Parameters(1, {})
_REQUIREMENTS = {"tags": tag_fields, "platform": platform_fields}

#: The fields that an attribute gives, and its text if it is kept.
_Meaning = tuple[dict[str, Any], str | None]


def read_jobs(source: Source) -> Reading:
    warnings: list[str] = []
    named: dict[str, Attribute] = {}
    for attribute in parse(source):
        if earlier := named.get(attribute.name.lower()):
            message = f"{attribute.name} replaces the one on line {earlier.line}"
            warnings.append(source.at(attribute.line, message))
        named[attribute.name.lower()] = attribute
        _refuse_template(source, attribute)

    # Before there were parametric jobs, `Parameters` was a record for the application.
    definitions = [
        a
        for a in named.values()
        if DEFINITION.fullmatch(a.name) and not isinstance(a.value, Record)
    ]
    parameters = read_parameters(source, definitions) if definitions else _ONE_JOB
    for attribute in definitions:
        del named[attribute.name.lower()]
    attributes = sorted(named.values(), key=_weakest_first)
    if definitions and parameters.expansion(attributes) > MAX_EXPANSION:
        message = f"the jobs come to more than {MAX_EXPANSION >> 20} MiB of text: split the file"
        raise source.error(definitions[0].line, message)
    if definitions and (glite := next((a for a in attributes if "_PARAM_" in a.written), None)):
        raise source.error(glite.line, "_PARAM_ is gLite's: write %s, and check the count of jobs")

    varying = {a.name for a in attributes if definitions and parameters.refers(a)}
    fixed = {a.name: _meaning(source, a) for a in attributes if a.name not in varying}
    specs = []
    for index in range(parameters.count):
        meanings = [
            fixed.get(a.name) or _meaning(source, _filled(a, parameters, index)) for a in attributes
        ]
        specs.append(_spec(source, meanings, named.get("executable")))

    if kept := [a for a, (_, text) in zip(attributes, meanings, strict=True) if text]:
        names = ", ".join(attribute.name for attribute in kept)
        line = min(attribute.line for attribute in kept)
        warnings.append(source.at(line, f"kept, with no effect on the local site: {names}"))
    for name in ("jobname", "outputdata"):
        if name in named and "%j" in named[name].written:
            message = f"%j stays as it is in {named[name].name}: the job has no number yet"
            warnings.append(source.at(named[name].line, message))
    return Reading("jdl", specs, warnings)


def _weakest_first(attribute: Attribute) -> int:
    name = attribute.name.lower()
    return len(PRECEDENCE) - PRECEDENCE.index(name) if name in PRECEDENCE else 0


def _refuse_template(source: Source, attribute: Attribute) -> None:
    """`{{ name }}` parses as a list in a list, which only a parameter has use for."""
    if "{{" in attribute.written and not DEFINITION.fullmatch(attribute.name):
        placeholder = find_placeholder(attribute.written, command=True)
        if placeholder and placeholder.startswith("{{") and "," not in placeholder:
            raise source.error(attribute.line, f"{attribute.name}: {unfilled(placeholder)}")


def _filled(attribute: Attribute, parameters: Parameters, index: int) -> Attribute:
    as_text = attribute.name.lower() in ("arguments", "jobname")
    return attribute._replace(
        value=parameters.fill(attribute.value, index, as_text=as_text),
        written=parameters.fill_text(attribute.written, index),
    )


def _meaning(source: Source, attribute: Attribute) -> _Meaning:
    try:
        if read := _REQUIREMENTS.get(attribute.name.lower()):
            required, is_whole = read(attribute.value)
            return required, None if is_whole else attribute.written
        found = fields(attribute.name, attribute.value)
    except BadInput as error:
        raise source.error(attribute.line, f"{attribute.name}: {error}") from None
    # A DN is kept as well, since a name beside it is what the spec gets.
    kept = found is None or attribute.name.lower() == "ownerdn"
    return found or {}, attribute.written if kept else None


def _spec(source: Source, meanings: list[_Meaning], where: Attribute | None) -> Spec:
    merged: dict[str, Any] = {}
    for found, _ in meanings:
        env = merged.get("env", {}) | found.get("env", {})
        merged |= found
        if env:
            merged["env"] = env
    executable, arguments = merged.pop("executable", ""), merged.pop("arguments", "")
    if not executable:
        line = where.line if where else 1
        raise source.error(line, 'there is nothing to run: write Executable = "PROGRAM";')
    if _SHELL_SYNTAX.search(arguments):
        program = f'"{executable}"' if re.search(r"[^\w./$%{}+-]", executable) else executable
        command = ("/bin/sh", "-c", f"{program} {arguments}")
    else:
        command = (executable, *arguments.split())
    origin = Origin("jdl", source.path, tuple(text for _, text in meanings if text))
    return Spec(command=command, fresh_directory=True, origin=origin, **merged)
