"""Events with their names and free text replaced, so that a history can be shared.

`_KEPT` lists what may stay. Of any other field, text gets an alias, a word from a closed list
stays, and anything else is dropped. So a field that is added later gives nothing away.
"""

import re
from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any

from msgspec import inspect

from jobledger.domain import repeats
from jobledger.domain.capacity import BUILT_IN
from jobledger.domain.event import Fact, Recorded
from jobledger.domain.experiment.plan import CHANGEABLE
from jobledger.domain.imports import IMPORT_PREFIX
from jobledger.domain.ledger import CONTEXT_PREFIX, LEDGER_STREAM
from jobledger.domain.pipeline.definition import TYPES
from jobledger.domain.policy.events import POLICY_STREAM
from jobledger.domain.policy.state import Policy
from jobledger.domain.resources.obfuscation import Obfuscation
from jobledger.domain.retention import SETTINGS
from jobledger.domain.sanity import CHECKS
from jobledger.domain.site.description import Description
from jobledger.domain.site.events import SITE_PREFIX
from jobledger.domain.site.state import EVERYONE, LOCAL
from jobledger.domain.token import TOKEN_PREFIX
from jobledger.domain.webhook import WEBHOOK_PREFIX
from jobledger.domain.worker import WORKER_PREFIX

#: By struct: times, amounts, switches and job numbers.
_KEPT = {
    "Array": "ranges throttle",
    "ArrayEnded": "succeeded failed cancelled",
    "AttemptFailed": "retry_at",
    "Dependency": "job",
    "Description": "cpus memory gpus walltime",
    "Evidence": "job attempt failed_at seconds exit_code",
    "ExperimentChanged": "next_trial",
    "Branch": "outcome",
    "File": "size",
    "ModelRegistered": "version",
    "PipelineCreated": "steps",
    "StepDecided": "outcome",
    "StepFaulted": "retry_at",
    "StepPassedOn": "count",
    "StepPlanned": "needs dependants",
    "StepReset": "unmet is_forced",
    "StepStarted": "job experiment",
    "ImportFinished": "records rejected periods",
    "Node": "cpus memory gpus",
    "Outcome": "exit_code signal cpu_seconds peak_memory",
    "Plan": "concurrency max_trials max_duration",
    "Policy": """max_lfns max_sandbox_size retries infrastructure_retries backoff backoff_factor
                 backoff_max stall_after lost_after backfill ageing half_life quarantine_jobs
                 max_priority quarantine_owners quick_failure probe_after keep_output
                 keep_sandboxes keep_rerun_sandboxes""",
    "Quarantined": "probe_at more",
    "Resources": "cpus memory gpus",
    "Role": "replicas cpus memory gpus",
    "Rule": "amount soft",
    "Script": "torque cpus nodes tasks cpus_per_task",
    "Sighting": "submitted_at polled cpus memory gpus walltime is_order is_undated turn",
    "Spec": """cpus memory gpus walltime singleton priority start_after hold retries never_twice
               fresh_directory""",
    "Stalled": "last_heard_at",
    "Stopping": "first_step factor",
    "Submitted": "key_index needs_scheduler",
    "Term": "keep set_at",
    "TokenGranted": "expires_at",
    "TrialCancelled": "is_interrupted",
    "TrialOf": "experiment number",
    "TrialProposed": "job",
    "Volume": "read_only",
    "WebhookAdded": "after is_unveiled",
    "WebhookReset": "after",
    "WebhookRotated": "overlap",
    "WorkerJoined": "only experiment has_site_token hands_over pipeline leaves_at",
}
#: Fields that name a stream or a source record, and must still name it afterwards.
_REFERENCES = {"Adopted.worker", "Matched.worker", "Retracted.sources", "SiteRetracted.sources"}
#: Fields that name a step, as `PIPELINE.NUMBER`.
_STEPS = {
    "ExperimentStarted.step",
    "ModelRegistered.step",
    "StepSucceeded.cached",
    "Submitted.step",
}
#: An alias here would name a file that the new ledger does not have.
_DROPPED = {"File.digest", "Script.digest"}
#: These hold JSON, which an alias is not.
_DROPPED |= {f"{each}.extensions" for each in ("Description", "Directory", "FileServer", "Grid")}
#: Jobledger's own words, which tell nothing of a site.
_WORDS = {"", EVERYONE, LOCAL, "PBS_ALL", "PBS_GENERIC", *BUILT_IN, *CHECKS}
_WORDS |= {*Description.__struct_fields__, *CHANGEABLE, *TYPES, *SETTINGS}

_NUMBERED = r"(job-\d+(\[\d+\])?|(experiment|pipeline|model)-\d+|(trial|step)-\d+\.\d+)(@\d+)?"
_OWN = re.compile(rf"{_NUMBERED}|{LEDGER_STREAM}|{POLICY_STREAM}", re.ASCII)
_STEP = re.compile(r"\d+\.\d+", re.ASCII)
_SOURCE = re.compile(rf"({IMPORT_PREFIX}.*):(\d+)", re.ASCII)
_SITE_EVENT = re.compile(rf"({SITE_PREFIX}.*)(@\d+)", re.ASCII)
_PREFIXES = (
    SITE_PREFIX,
    WORKER_PREFIX,
    CONTEXT_PREFIX,
    IMPORT_PREFIX,
    TOKEN_PREFIX,
    WEBHOOK_PREFIX,
)

_Change = Callable[[Any], Any]


class Anonymiser:
    """The same text gets the same alias, in whichever field it stands."""

    def __init__(self, key: bytes, uuid: str) -> None:
        self._uuid = uuid
        self._obfuscated = lru_cache(1 << 16)(Obfuscation(key).alias)
        self._changer = cache(lambda cls: self._for_struct(_described(cls)))

    def event(self, event: Recorded) -> Recorded:
        fact = event.fact
        data = self._changer(type(fact.data))(fact.data)
        caused_by = fact.caused_by and self._reference(fact.caused_by)
        return Recorded(
            event.position, self._reference(event.stream), event.version, event.type,
            event.recorded_at, self._alias(event.actor),
            Fact(fact.occurred_at, data, fact.attempt, caused_by),
        )  # fmt: skip

    def _alias(self, text: str) -> str:
        return text if text in _WORDS else self._obfuscated(text)

    def _reference(self, text: str) -> str:
        if _OWN.fullmatch(text):
            return text
        if event := _SITE_EVENT.fullmatch(text):
            return self._stream(event[1]) + event[2]
        if source := _SOURCE.fullmatch(text):
            return f"{self._stream(source[1])}:{source[2]}"
        return self._stream(text)

    def _step(self, text: str) -> str:
        return text if _STEP.fullmatch(text) else self._alias(text)

    def _stream(self, name: str) -> str:
        prefix = next(filter(name.startswith, _PREFIXES), "")
        return prefix + self._alias(name.removeprefix(prefix))

    def _for_type(self, kind: inspect.Type, text: _Change | None = None) -> _Change | None:
        """What hides a value of this type. None if only dropping it does."""
        match kind:
            case inspect.StrType():
                return text or self._alias
            case inspect.LiteralType() | inspect.EnumType():
                return _unchanged
            case inspect.StructType():
                return self._for_struct(kind)
            case inspect.UnionType(types=(only, inspect.NoneType())):
                inner = self._for_type(only, text)
                return inner and (lambda value: None if value is None else inner(value))
            case inspect.VarTupleType(item_type=item):
                each = self._for_type(item, text)
                return each and (lambda values: tuple(map(each, values)))
            case inspect.DictType(key_type=inspect.StrType(), value_type=item):
                entry, alias = self._for_type(item, text), self._alias
                return entry and (lambda values: {alias(k): entry(v) for k, v in values.items()})
        return None

    def _for_struct(self, kind: inspect.StructType) -> _Change:
        changes = []
        for field in kind.fields:
            change = self._for_field(kind.cls.__name__, field)
            if change or field.required:
                changes.append((field.name, change or _blank(field.type)))
        cls = kind.cls
        return lambda value: cls(**{name: hide(getattr(value, name)) for name, hide in changes})

    def _for_field(self, struct: str, field: inspect.Field) -> _Change | None:
        name = f"{struct}.{field.name}"
        if field.name in _KEPT.get(struct, "").split():
            return _unchanged
        if name in _DROPPED:
            return None
        if name in _STEPS:
            return self._for_type(field.type, self._step)
        if name == "ImportFinished.repeats":
            return lambda text: text if repeats.FORM.fullmatch(text) else ""
        if name == "LedgerCreated.uuid":
            return lambda _: self._uuid
        if name == "PolicyChanged.settings":
            return self._for_settings()
        return self._for_type(field.type, self._reference if name in _REFERENCES else None)

    def _for_settings(self) -> _Change:
        """They are stored as a dictionary of some of the policy's fields."""
        policy = _described(Policy)
        changes = {f.name: c for f in policy.fields if (c := self._for_field("Policy", f))}
        return lambda settings: {k: changes[k](v) for k, v in settings.items() if k in changes}


def _described(cls: type) -> inspect.StructType:
    found = inspect.type_info(cls)
    assert isinstance(found, inspect.StructType)
    return found


def _unchanged(value: Any) -> Any:
    return value


_BLANKS: dict[type, Any] = {
    inspect.IntType: 0, inspect.FloatType: 0.0, inspect.BoolType: False, inspect.DictType: {},
    inspect.VarTupleType: (), inspect.ListType: [], inspect.BytesType: b"",
}  # fmt: skip


def _blank(kind: inspect.Type) -> _Change:
    """For a field that must be dropped, and has no default."""
    blank = _BLANKS.get(type(kind))
    return lambda _: blank
