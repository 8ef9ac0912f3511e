"""A plain job's command in a Processing job, and what its log says of it.

CloudWatch keeps one stream of lines, and SageMaker tells no signal from an exit code. So a shell
marks each line with its stream, and ends with a line that says how the command ended.
"""

import re
import shlex

from jobledger.adapters.executors.local import environment
from jobledger.adapters.trials import nni, variables
from jobledger.domain.errors import Refused
from jobledger.domain.job.ids import WHOLE, split_id
from jobledger.domain.site.state import Site
from jobledger.engine.messages import Order, Stream

#: A request has at most this many arguments, each one line of at most this many characters.
_ARGUMENTS, _WIDTH = 100, 256
_UNPACK = 'eval "$(printf %b "$(printf %s "$@")")"'
#: A shell says something of a child, such as "Killed", only if a signal ended it.
_RUN = r"""
mark() {
  trap '' TERM
  while IFS= read -r line; do printf '%s| %s\n' "$1" "$line"; done
  [ -z "$line" ] || printf '%s~ %s\n' "$1" "$line"
}
run() {
  said=$({ (begin 2>&4 >&3 3>&- 4>&- 5>&- 6>&-); exit $?; } 2>&1)
  code=$?
  [ "$code" -gt 128 ] && [ -n "$said" ] && code=$((128 - code))
  echo "$code" >&5
}
{
  code=$({ { run 4>&1 | mark err >&2; } 3>&1 | mark out >&6; } 5>&1)
  echo "end| $code"
  exit $((code < 0 ? 128 - code : code))
} 6>&1 &
trap 'trap "" TERM; kill 0; wait; exit 143' TERM
wait $!
"""
_MARKED = re.compile(r"(out|err)([|~]) ?(.*)", re.DOTALL)
_END = re.compile(r"end\| (-?\d{1,3})", re.ASCII)


def wrapped(order: Order, site: Site) -> dict[str, list[str]]:
    """Variables are in the script too, since a request's own hold only 256 characters."""
    script = "begin() {\n" + "\n".join(_beginning(order, site)) + "\n}" + _RUN
    escaped = "".join(
        chr(byte) if 32 <= byte < 127 and byte != ord("\\") else rf"\0{byte:03o}"
        for byte in script.encode(errors="surrogateescape")
    )
    if len(escaped) > _ARGUMENTS * _WIDTH:
        raise Refused(
            f"its command and variables come to {len(escaped):,} characters, and a request holds "
            f"{_ARGUMENTS * _WIDTH:,}: put a script in the image"
        )
    return {
        "ContainerEntrypoint": ["/bin/sh", "-c", _UNPACK, "jobledger"],
        "ContainerArguments": [escaped[at : at + _WIDTH] for at in range(0, len(escaped), _WIDTH)],
    }


def _beginning(order: Order, site: Site) -> list[str]:
    spec, lines = order.spec, []
    env = environment.of_site(site) | (spec.env or {})
    env |= {"JOBLEDGER_JOB_ID": order.job, "JOBLEDGER_ATTEMPT": str(order.attempt)}
    if (element := split_id(order.job)[1]) != WHOLE:
        env["JOBLEDGER_ARRAY_INDEX"] = str(element)
    if of := order.trial:
        env |= variables.of_trial(of) | nni.variables(of, order.job, "", prints_metrics=True)
    for name, value in env.items():
        if not (name.isascii() and name.isidentifier()):
            raise Refused(f"a SageMaker job cannot have a variable named {name!r}")
        lines.append(f"export {name}={shlex.quote(value)}")
    if of:
        lines += [
            "NNI_SYS_DIR=$(mktemp -d) || exit",
            f'NNI_OUTPUT_DIR="$NNI_SYS_DIR/{nni.OUTPUT}"; mkdir "$NNI_OUTPUT_DIR"',
            f'printf %s {shlex.quote(nni.parameter_file(of))} > "$NNI_SYS_DIR/{nni.PARAMETERS}"',
        ]
    if spec.inherit_env:
        lines.append('echo "jobledger: the submitter\'s variables are not sent to SageMaker" >&2')
    if spec.chdir and "step" in (spec.labels or ()):
        # A step's is its pipeline file's directory, which an image seldom has.
        lines.append(f'cd -- {shlex.quote(spec.chdir)} || echo "jobledger: starting in $PWD" >&2')
    elif spec.chdir:
        lines.append(f"cd -- {shlex.quote(spec.chdir)} || exit")
    elif spec.fresh_directory:
        lines.append('cd "$(mktemp -d)" || exit')
    return [*lines, f"exec {shlex.join(spec.command)}"]


def unmarked(line: str) -> tuple[Stream, str]:
    if found := _MARKED.fullmatch(line):
        return "stdout" if found[1] == "out" else "stderr", found[3] + "\n" * (found[2] == "|")
    return "stderr", f"{line}\n"


def ending(line: str) -> int | None:
    """The exit code, if this is the last line. A negative one is a signal."""
    found = _END.fullmatch(line)
    return int(found[1]) if found and -65 < int(found[1]) < 256 else None
