"""Which tuners there are, and what each asks of its options and its search space."""

from difflib import get_close_matches

import msgspec

from jobledger.domain.errors import BadInput
from jobledger.domain.experiment import space
from jobledger.domain.experiment.plan import Plan, TunerName, Tuning
from jobledger.domain.experiment.ranges import Range

#: Every proposal of a trial reads the whole space. Its points are never listed.
MOST_PARTS, _LARGEST_SPACE = 200_000, 16 << 20
#: Each tuner's options. All are whole numbers, between these bounds.
OPTIONS: dict[TunerName, dict[str, tuple[int, int]]] = {
    "random": {},
    "grid": {},
    "batch": {},
    "tpe": {"startup_trials": (1, 10**6), "candidates": (1, 1000)},
    "cmaes": {"population": (4, 5000)},
}
_SPELLINGS: dict[str, TunerName] = {name: name for name in OPTIONS} | {
    "gridsearch": "grid",
    "tpelegacy": "tpe",
}
#: NNI's other tuners, and the nearest of ours.
_NEAREST: dict[str, str] = {
    **dict.fromkeys(("anneal", "smac", "metis", "gp", "dngo", "ppo", "networkmorphism"), "tpe"),
    **dict.fromkeys(("evolution", "regularizedevolution", "pbt"), "cmaes"),
    "hyperband": "random",
    "bohb": "tpe",
}


class NoSuchTuner(BadInput):
    def __init__(self, message: str, nearest: TunerName) -> None:
        super().__init__(message)
        self.nearest = nearest


def named(name: str) -> TunerName:
    """By our name or NNI's, in any letter case."""
    plain = name.lower().replace("-", "").replace("_", "").removesuffix("tuner")
    if plain in _SPELLINGS:
        return _SPELLINGS[plain]
    near = get_close_matches(plain, _SPELLINGS, 1)
    nearest = _SPELLINGS[_NEAREST.get(plain) or (near[0] if near else "tpe")]
    beside = ", with early stopping by halving" if plain in ("hyperband", "bohb") else ""
    raise NoSuchTuner(
        f"Jobledger has no tuner {name!r}. Of {', '.join(OPTIONS)}, the nearest is "
        f"{nearest}{beside}",
        nearest,
    )


def check(plan: Plan) -> None:
    check_options(plan.tuner)
    if len(plan.search_space) > _LARGEST_SPACE:
        raise BadInput(f"a search space may be {_LARGEST_SPACE >> 20} MiB of JSON: make it smaller")
    parameters = (loaded := space.load(plan.search_space)).parameters.values()
    if _parts(loaded) > MOST_PARTS:
        raise BadInput(
            f"a search space may have {MOST_PARTS:,} parameters and options in all: write a range, "
            "such as randint, for a long list of numbers"
        )
    if plan.tuner.name == "batch":
        batch_of(plan)
    if plan.tuner.name == "cmaes" and not any(
        isinstance(parameter, Range) and parameter.size != 1 for parameter in parameters
    ):
        raise BadInput(
            "the cmaes tuner needs a numeric parameter that is not inside a choice: use tpe"
        )


def _parts(of: object) -> int:
    if isinstance(of, space.Space):
        return sum(1 + _parts(parameter) for parameter in of.parameters.values())
    return sum(1 + _parts(option) for option in of.options) if isinstance(of, space.Choice) else 0


def check_options(tuner: Tuning) -> None:
    known = OPTIONS[named(tuner.name)]
    if tuner.seed is not None and not 0 <= tuner.seed < 1 << 63:
        raise BadInput(f"a seed must be from 0 to 2**63 - 1, not {tuner.seed}")
    for name, value in tuner.options.items():
        if name not in known:
            has = f"it has {', '.join(known)}" if known else "it has none"
            raise BadInput(f"the {tuner.name} tuner has no option {name!r}: {has}")
        least, most = known[name]
        if type(value) is not int or not least <= value <= most:
            raise BadInput(f"{name} must be a whole number from {least} to {most:,}, not {value}")


def batch_of(plan: Plan) -> list[space.Point]:
    """The batch tuner's space is one choice, and each option is all of a trial's parameters."""
    (name, parameter), *others = msgspec.json.decode(plan.search_space).items()
    points: list[space.Point] = parameter["_value"]
    if others or parameter["_type"] != "choice" or not all(isinstance(p, dict) for p in points):
        raise space.BadSpace(
            "the batch tuner takes one choice, whose options are sets of parameters such as "
            '{"lr": 0.1, "depth": 3}. To try every combination, use grid',
            (name,),
        )
    return points
