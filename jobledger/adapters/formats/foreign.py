"""Files that look like job files and are not, so that each is refused by name."""

import re
import shlex

from jobledger.adapters.formats.source import Format, Reading, Source

_SCHEDULERS = {
    r"\$[ \t]+-\w": "Grid Engine",
    r"BSUB[ \t]": "LSF",
    r"MSUB[ \t]": "Moab",
    r"[ \t]*@[ \t]*(?:job_type|job_name|wall_clock_limit|queue)\b": "LoadLeveler",
    r"COBALT[ \t]": "Cobalt",
    r"OAR[ \t]": "OAR",
    r"PJM[ \t]": "Fujitsu PJM",
    r"[ \t]?(?i:flux):[ \t]": "Flux",
}
_CONDOR_QUEUE = r"(?im)^[ \t]*+queue(?:[ \t]++[^=:\s].*)?[ \t]*$"
_CONDOR_SETTING = r"(?im)^[ \t]*+(?:executable|universe)[ \t]*=[^;\n]*$"
_CONDOR_ONLY = r"(?im)^[ \t]*+(?:universe|should_transfer_files|request_cpus)[ \t]*=[^;\n]*$"
_JHIPSTER = (
    r"(?m)^[ \t]*+(?:application|deployment|(?:entity|enum|relationship) +\w+(?: *\(\w+\))?) *\{"
)


def _identify(source: Source) -> tuple[int, int, str] | None:
    """The position of the evidence, the sureness, and the refusal."""
    text = source.text
    as_command = f"jobledger submit -- {shlex.quote(_as_program(source.path))}"
    for pattern, scheduler in _SCHEDULERS.items():
        if found := re.search(f"(?m)^#{pattern}", text):
            remedy = f"rewrite its directives as #SBATCH or #PBS, or ignore them: {as_command}"
            return found.start(), 58, f"this is a script for {scheduler}; {remedy}"
    if text.startswith("#!"):
        return 0, 55, f"this script has no #PBS or #SBATCH directives. To run it: {as_command}"
    found = re.search(_CONDOR_ONLY, text)
    if found or (re.search(_CONDOR_SETTING, text) and (found := re.search(_CONDOR_QUEUE, text))):
        remedy = "write the job as native YAML, or use jobledger submit -- COMMAND"
        # A YAML file may hold a submit file in one of its strings.
        sureness = 5 if re.search(r"(?m)^[\w -]+:(?: |$)", text) else 85
        return found.start(), sureness, f"this is an HTCondor submit file, not DIRAC JDL: {remedy}"
    if found := re.search(_JHIPSTER, text):
        return found.start(), 65, "this is a JHipster model, not DIRAC JDL: name a job file"
    return None


def _as_program(path: str) -> str:
    return path if "/" in path else f"./{path}"


def recognise(source: Source) -> int:
    found = _identify(source)
    return found[1] if found else 0


def read(source: Source) -> Reading:
    position, _, refusal = _identify(source) or (0, 0, "this is not a job file")
    raise source.error(source.text.count("\n", 0, position) + 1, refusal)


FORMAT = Format(recognise, read)
