"""A search space, in an experiment file or in a file of its own."""

from msgspec import Raw

from jobledger.adapters.formats.experiments.section import File, Section, document_of
from jobledger.adapters.formats.source import load
from jobledger.domain import strict_json
from jobledger.domain.errors import BadInput
from jobledger.domain.experiment import space


def checked(notation: object) -> Raw:
    for name, parameter in notation.items() if isinstance(notation, dict) else ():
        try:
            strict_json.encode({name: parameter})
        except BadInput:
            problem = (
                "only JSON can be searched, with no NaN, infinity or other objects, and up to "
                f"{strict_json.DEEPEST} levels deep"
            )
            raise space.BadSpace(f"parameter {name!a}: {problem}", (name,)) from None
    space.load(text := strict_json.encode(notation if isinstance(notation, dict) else None))
    return text


def inline(section: Section) -> Raw:
    try:
        return checked(section.value)
    except space.BadSpace as error:
        raise section.file.source.error(section.line(*error.place), str(error)) from None


def in_file(name: Section) -> Raw:
    if not name.file.is_on_disk:
        raise name.error("a request cannot name a file: give the space itself")
    try:
        path = name.file.resolve(name.text() or "")
        source = load(path, "The path is relative to the experiment's file")
        return inline(Section(File(source), (), document_of(source)))
    except BadInput as error:
        raise name.error(str(error)) from None
