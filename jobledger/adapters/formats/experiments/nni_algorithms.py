"""NNI's tuners, advisors and assessors, as ours."""

from typing import cast

from jobledger.adapters.formats.experiments.section import Section, folded
from jobledger.domain.experiment import tuning
from jobledger.domain.experiment.plan import Goal, Stopping, TunerName, Tuning

_TPE_ARGUMENTS = {"n_startup_jobs": "startup_trials", "n_ei_candidates": "candidates"}
#: They tell each trial for how long to train. Halving stops trials instead, so it is no stand-in.
_BUDGETED = ("hyperband", "bohb")


def read(top: Section) -> tuple[Tuning, Stopping | None, Goal]:
    tuner, advisor, assessor = top.get("tuner"), top.get("advisor"), top.get("assessor")
    if tuner and advisor:
        raise advisor.error("an advisor is a tuner too: remove one of them")
    tuner = advisor or tuner
    arguments, judging = tuner.get("classArgs"), assessor.get("classArgs")
    written = _name(tuner, "builtinTunerName", "builtinAdvisorName")
    name = _tuner(tuner, written)
    options = _tpe_options(arguments.get("tpe_args")) if name == "tpe" else {}
    seed = arguments.get("seed").whole(0, (1 << 63) - 1)
    goal = _goal(tuner, arguments, written, assessor, judging)
    arguments.leave_rest(f"the {name} tuner has no such settings")
    return Tuning(name, seed, {**options}), _stopping(assessor, judging), goal


def _name(section: Section, *v1_names: str) -> str | None:
    """A built-in algorithm's name, or else the class of the user's own."""
    name, own = section.get("name", *v1_names).text(), section.get("className").text()
    for key in ("codeDir", "codeDirectory", "classFileName"):
        section.get(key)
    section.leave_rest("Jobledger's own code tunes and assesses")
    if section and not (name or own):
        raise section.error("it needs a name")
    return name or (own and f"class {own}")


def _tuner(section: Section, written: str | None) -> TunerName:
    if folded(written or "") in _BUDGETED:
        section.warn("trials get no TRIAL_BUDGET parameter: let each train to its end")
    if other := section.file.start.tuner:
        return tuning.named(other)
    if written is None:
        section.obstacle("there is none: name one, or add --tuner tpe")
        return "tpe"
    try:
        return tuning.named(written)
    except tuning.NoSuchTuner as lack:
        section.obstacle(f"{lack}: start it with --tuner {lack.nearest}")
        return lack.nearest


def _tpe_options(arguments: Section) -> dict[str, int]:
    options = {}
    for theirs, ours in _TPE_ARGUMENTS.items():
        least, most = tuning.OPTIONS["tpe"][ours]
        if (value := arguments.get(theirs).whole(0, most)) is not None:
            options[ours] = max(value, least)
    arguments.leave_rest("Optuna's TPE sets these itself")
    return options


def _goal(
    tuner: Section, arguments: Section, written: str | None, assessor: Section, judging: Section
) -> Goal:
    """NNI's tuner and assessor have a mode each. TPE's default is to minimise, and Medianstop's to
    maximise."""
    modes = [it.get("optimize_mode").one_of("minimize", "maximize") for it in (arguments, judging)]
    tunes = modes[0] or ("minimize" if folded(written or "").startswith("tpe") else None)
    judges = modes[1] or ("maximize" if assessor else None)
    if tunes and judges and tunes != judges:
        (assessor.obstacle if modes[1] else assessor.warn)(
            f"in NNI it would {judges} while the tuner would {tunes}, and an experiment has one "
            f"goal, here to {tunes}: give both the same optimize_mode"
        )
    if not (tunes or judges):
        tuner.warn("there is no optimize_mode in its classArgs, so the lowest result is the best")
    return cast(Goal, tunes or judges or "minimize")


def _stopping(assessor: Section, arguments: Section) -> Stopping | None:
    if (name := _name(assessor, "builtinAssessorName")) is None:
        return None
    if folded(name) != "medianstop":
        assessor.obstacle(
            f"Jobledger has no assessor {name!r}. The nearest is Medianstop: name that, or remove "
            "the assessor"
        )
    first_step = arguments.get("start_step").whole() or 1
    arguments.leave_rest("the median rule has no such settings")
    return Stopping("median", first_step)
