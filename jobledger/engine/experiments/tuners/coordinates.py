"""Points as a sampler sees them: a choice is an option's index, and a number is its quantile.

In quantiles every distribution is uniform from 0 to 1, so Optuna needs no normal distribution.
"""

from collections.abc import Callable, Mapping
from typing import Any

from jobledger.domain.experiment.ranges import Range
from jobledger.domain.experiment.space import Choice, Point, Space

#: By a key that is unique across nested choices.
Coordinates = dict[str, float]
#: Parameters that are always present together, by key.
Group = Mapping[str, Choice | Range]


def group_of(space: Space, prefix: str = "") -> Group:
    return {f"{prefix}{i}": parameter for i, parameter in enumerate(space.parameters.values())}


def locate(space: Space, point: Mapping[str, Any], prefix: str = "") -> Coordinates:
    """A point from an earlier space lacks the coordinates that do not fit this one."""
    found: Coordinates = {}
    for name, (key, parameter) in zip(
        space.parameters, group_of(space, prefix).items(), strict=True
    ):
        if name not in point:
            continue
        if isinstance(parameter, Range):
            if (quantile := parameter.quantile_of(point[name])) is not None:
                found[key] = quantile
        elif (index := parameter.index_of(point[name])) is not None:
            found[key] = index
            if isinstance(option := parameter.options[index], Space):
                found |= locate(option, point[name], f"{key}.{index}.")
    return found


def build(space: Space, sample: Callable[[Group], Coordinates], prefix: str = "") -> Point:
    """`sample` is asked for the parameters that can vary: the outer ones, then each option's."""
    group = group_of(space, prefix)
    free = {key: parameter for key, parameter in group.items() if parameter.size != 1}
    chosen = sample(free) if free else {}
    values: list[Any] = []
    for key, parameter in group.items():
        if isinstance(parameter, Range):
            values.append(parameter.at(chosen.get(key, 0.5)))
            continue
        option = parameter.options[index := int(chosen.get(key, 0))]
        is_nested = isinstance(option, Space)
        values.append(build(option, sample, f"{key}.{index}.") if is_nested else option)
    return space.point(values)
