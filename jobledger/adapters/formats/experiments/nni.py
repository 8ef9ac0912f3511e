"""NNI's configuration. Version 1 has other names than version 2, and its trial in a section."""

from msgspec import Raw
from msgspec.structs import replace

from jobledger.adapters.formats.experiments import nni_algorithms, nni_trial, spaces
from jobledger.adapters.formats.experiments.section import Section
from jobledger.domain.errors import BadInput
from jobledger.domain.experiment.plan import MOST_AT_ONCE, Plan
from jobledger.domain.quantities import parse_duration

#: Settings of NNI's own manager.
_UNUSED = (
    "authorName description nniManagerIp debug logLevel logDir logCollection multiThread "
    "experimentWorkingDirectory tunerGpuIndices versionCheck"
)
_UNSUPPORTED = {
    "useAnnotation": "annotations are not read: write a search space, and call "
    "nni.get_next_parameter() in the trial",
    "multiPhase": "a trial gets one set of parameters: ask for one, and remove this",
}


def plan(top: Section, is_v1: bool) -> Plan:
    for key, problem in _UNSUPPORTED.items():
        if top.get(key).is_on():
            top.get(key).obstacle(problem)
    if (kind := top.get("experimentType")) and kind.text() != "hpo":
        kind.obstacle("only hyperparameter searches (hpo) can be run")
    tuner, early_stop, goal = nni_algorithms.read(top)
    trial = nni_trial.of_v1(top) if is_v1 else nni_trial.of_v2(top)
    found = Plan(
        search_space=_space(top),
        trial=replace(trial, walltime=top.get("maxTrialDuration").parsed(_seconds)),
        name=top.get("experimentName").text(),
        tuner=tuner,
        early_stop=early_stop,
        goal=goal,
        concurrency=top.get("trialConcurrency").whole(1, MOST_AT_ONCE) or 1,
        max_trials=top.get("maxTrialNumber", "maxTrialNum").whole(1),
        max_duration=top.get("maxExperimentDuration", "maxExecDuration").parsed(_seconds),
    )
    if unused := [key for key in _UNUSED.split() if top.get(key)]:
        top.warn(f"{', '.join(unused)}: not used, as there is no NNI manager")
    if shared := top.get("sharedStorage"):
        shared.warn("it is not mounted: mount it on the site, or give the site its storage")
    top.refuse_rest()
    return found


def _space(top: Section) -> Raw:
    inline, path = top.get("searchSpace"), top.get("searchSpaceFile", "searchSpacePath")
    if not inline and not path:
        raise top.error("there is no search space: name its file, or write it as searchSpace")
    if inline and path:
        inline.warn(f"not used, as {path.place[-1]} replaces it")
    return spaces.in_file(path) if path else spaces.inline(inline)


def _seconds(text: str) -> float:
    seconds = parse_duration(f"{text}s" if text.isdigit() else text)
    if not 0 < seconds < 10**10:
        raise BadInput("it must be above 0, and under 300 years")
    return seconds
