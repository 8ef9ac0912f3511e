"""Find a script's directives: those above its first command count, and no others."""

import re
from typing import NamedTuple

from jobledger.adapters.formats.placeholders import find_placeholder, unfilled
from jobledger.adapters.formats.source import Source

PREFIXES = {"pbs": "#PBS", "slurm": "#SBATCH"}
MAX_DIRECTIVES = 1_000
#: Of all its directives together.
MAX_CHARACTERS = 131_072

#: qsub allows blanks before a directive and continues one after a backslash; sbatch does neither.
_DIRECTIVE = {
    "pbs": re.compile(r"^[ \t]*+#PBS(?![^\s-])((?:\\\n|.)*+)", re.MULTILINE),
    "slurm": re.compile(r"^#SBATCH(?![^\s-])(.*)", re.MULTILINE),
}
_COMMENTS = re.compile(r"(?:[ \t]*+#PBS\s(?:\\\n|.)*+|#.*+|\s++|^:[ \t]*$)*+", re.MULTILINE)


class Directive(NamedTuple):
    line: int
    text: str


def sureness(source: Source, dialect: str) -> int:
    """A script for both schedulers goes to the one that it says more to."""
    end = _first_command(source.text)
    if count := len(_DIRECTIVE[dialect].findall(source.text, 0, end)):
        return 70 + min(count, 14) * 2 + (dialect == "slurm")
    if re.match(r"\s*#!|\{[{%]", source.text) and _DIRECTIVE[dialect].search(source.text):
        return 60
    return 0


def read_header(source: Source, dialect: str) -> tuple[list[Directive], list[str]]:
    """The directives that count, and warnings about those that do not."""
    text, prefix = source.text, PREFIXES[dialect]
    end = _first_command(text)

    def line(position: int) -> int:
        return text.count("\n", 0, position) + 1

    # A template's first tag would pass for the first command, and hide the directives below it.
    command = text[end : end + 200].partition("\n")[0]
    if command.startswith(("{{", "{%", "%include")):
        raise source.error(line(end), unfilled(find_placeholder(command) or command))

    directives: list[Directive] = []
    number, counted, size = 1, 0, 0
    for found in _DIRECTIVE[dialect].finditer(text, 0, end):
        number, counted = number + text.count("\n", counted, found.start()), found.start()
        size += len(found[1])
        if len(directives) == MAX_DIRECTIVES or size > MAX_CHARACTERS:
            raise source.error(
                number,
                f"a script may have {MAX_DIRECTIVES:,} directives of "
                f"{MAX_CHARACTERS:,} characters in all: move the rest into its commands",
            )
        written = re.sub(rf"\\\n(?:[ \t]*{prefix})?", "", found[1])
        directives.append(Directive(number, written.strip()))

    warnings = []
    if late := _DIRECTIVE[dialect].search(text, end):
        message = (
            f"{prefix} lines from here on are ignored, as the scheduler ignores them: "
            f"move them above the first command, on line {line(end)}"
        )
        warnings.append(source.at(line(late.start()), message))
    for near in re.finditer(rf"(?im)^[ \t]*+{prefix}[ \t]+-", text[:end]):
        if not _DIRECTIVE[dialect].match(near[0]):
            message = f"this line is only a comment: a directive starts its line with {prefix}"
            warnings.append(source.at(line(near.start()), message))
            break
    for other in PREFIXES.keys() - {dialect}:
        if rival := _DIRECTIVE[other].search(text, 0, end):
            message = f"read as a {prefix} script, so its {PREFIXES[other]} lines are ignored"
            warnings.append(source.at(line(rival.start()), message))
    if tag := re.compile(r"\{\{ ?[A-Za-z_]\w* ?\}\}").search(text, end):
        message = f"{tag[0]} looks like a template's placeholder, and will run as it is written"
        warnings.append(source.at(line(tag.start()), message))
    return directives, warnings


def shebang(source: Source) -> tuple[str, ...]:
    """The interpreter and its options, or nothing."""
    found = re.match(r"\s*#!(.*)", source.text)
    # What follows `env -S` is one argument, which env splits by rules of its own.
    return tuple(found[1].strip().split(None, 1 if "env -S" in found[1] else -1)) if found else ()


def _first_command(text: str) -> int:
    found = _COMMENTS.match(text)
    return found.end() if found else 0
