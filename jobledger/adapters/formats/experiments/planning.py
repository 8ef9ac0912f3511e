"""An experiment as people describe it, in Python or in a native file."""

from collections.abc import Mapping
from datetime import timedelta
from difflib import get_close_matches
from typing import Annotated, Any, Literal

from msgspec import Raw
from msgspec.structs import replace
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    TypeAdapter,
    ValidationError,
)

from jobledger.adapters.client.jobspec import JobSpec, describe, duration, faults
from jobledger.adapters.formats.experiments import spaces
from jobledger.domain.errors import BadInput
from jobledger.domain.experiment import decisions, tuning
from jobledger.domain.experiment.plan import MOST_AT_ONCE, Goal, Plan, Stopping, Tuning
from jobledger.domain.job.spec import Spec

_OPTIONS = TypeAdapter(dict[str, int])


def _lower(value: object) -> object:
    return value.lower().replace("imise", "imize") if isinstance(value, str) else value


def _by_name(value: object) -> object:
    return {"name": value} if isinstance(value, str) else value


def _tuning(value: object) -> Tuning:
    given = _by_name(value)
    if not isinstance(given, Mapping) or not isinstance(given.get("name"), str):
        raise BadInput("write a name, such as tpe, or {name: tpe, startup_trials: 20}")
    if "seed" in given:
        raise BadInput("write the seed beside the tuner, not inside it")
    options = _OPTIONS.validate_python({key: it for key, it in given.items() if key != "name"})
    tuning.check_options(found := Tuning(tuning.named(given["name"]), None, {**options}))
    return found


def _space(value: object) -> Raw:
    return value if isinstance(value, Raw) else spaces.checked(value)


def _job(value: object) -> Spec:
    return value if isinstance(value, Spec) else JobSpec.model_validate(value).to_spec()


class _Rule(BaseModel):
    model_config = ConfigDict(extra="forbid")

    name: Annotated[Literal["median", "halving"], BeforeValidator(_lower)]
    first_step: int = Field(default=1, ge=1, le=10**9)
    factor: int = Field(default=3, ge=2, le=10**9)


class Fields(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    search_space: Annotated[Any, PlainValidator(_space)]
    trial: Annotated[Any, PlainValidator(_job)] = None
    name: str | None = None
    tuner: Annotated[Any, PlainValidator(_tuning)] = Tuning()
    seed: int | None = Field(default=None, ge=0, lt=1 << 63)
    goal: Annotated[Goal, BeforeValidator(_lower)] = "minimize"
    metric: str = Field(default="default", min_length=1)
    target: float | None = Field(default=None, allow_inf_nan=False)
    concurrency: int | None = Field(default=None, ge=1, le=MOST_AT_ONCE)
    max_trials: int | None = Field(default=None, ge=1, le=10**9)
    max_duration: Annotated[float | None, PlainValidator(duration)] = None
    early_stop: Annotated[_Rule | None, BeforeValidator(_by_name)] = None

    def to_plan(self) -> Plan:
        fields = dict(self)
        fields["tuner"] = replace(self.tuner, seed=fields.pop("seed"))
        fields["early_stop"] = self.early_stop and Stopping(**dict(self.early_stop))
        return Plan(**fields)


def problem_of(invalid: ValidationError) -> tuple[tuple[str | int, ...], str]:
    """Where the likeliest cause is, and what it is. A misspelt field is also a missing one."""
    error = min(faults(invalid), key=lambda error: error["type"] != "extra_forbidden")
    if not (place := error["loc"]):
        return place, error["msg"]
    if place[0] == "trial" and place[1:]:
        return place, f"trial: {describe(error | {'loc': place[1:]})}"
    if error["type"] != "extra_forbidden":
        return place, describe(error | {"loc": (".".join(map(str, place)),)})
    what, model = ("early_stop", _Rule) if place[1:] else ("an experiment", Fields)
    near = get_close_matches(str(place[-1]).lower(), model.model_fields, 1)
    remedy = f"did you mean {near[0]!r}?" if near else f"it has {', '.join(model.model_fields)}"
    if not place[1:] and not near and place[0] in JobSpec.model_fields:
        remedy = "move it under 'trial'"
    return place, f"{what} has no field {place[-1]!r}: {remedy}"


def make_plan(
    search_space: Mapping[str, Any],
    trial: JobSpec | None = None,
    *,
    tuner: str | Mapping[str, Any] = "random",
    seed: int | None = None,
    goal: Goal = "minimize",
    metric: str = "default",
    target: float | None = None,
    concurrency: int | None = None,
    max_trials: int | None = None,
    max_duration: str | float | timedelta | None = None,
    early_stop: str | Mapping[str, Any] | None = None,
    name: str | None = None,
) -> Plan:
    """From the fields of a native experiment file. Raises `BadInput`, naming the field."""
    given = {field: value for field, value in locals().items() if value is not None}
    try:
        plan = Fields.model_validate(given).to_plan()
    except ValidationError as invalid:
        raise BadInput(problem_of(invalid)[1]) from None
    tuning.check(decisions.check(plan))
    return plan
