"""Specs and events in a few words."""

import shlex
from collections.abc import Callable
from typing import Any

from jobledger.adapters.client.times import to_datetime
from jobledger.adapters.client.views import EventInfo, JobInfo
from jobledger.adapters.commands import experiment_wording, site_wording
from jobledger.adapters.commands.terminal import plural
from jobledger.domain.job.spec import Role, Spec
from jobledger.domain.quantities import format_duration, format_size, format_time

_FORMATS: dict[str, Callable[[Any], str]] = {"memory": format_size, "walltime": format_duration}
_ENTRYPOINT = "the image's own command"
_UNSHOWN = ("submitted_at", "is_order", "turn")


def what_runs(spec: Spec) -> str:
    if spec.roles:
        return f"{spec.framework}: " + ", ".join(f"{r.replicas} {r.name}" for r in spec.roles)
    if spec.function is None:
        return shlex.join(spec.command) or (_ENTRYPOINT if spec.image else "")
    arguments = [bytes(spec.args)[1:-1].decode(), bytes(spec.kwargs)[1:-1].decode()]
    return f"{spec.function}({', '.join(filter(None, arguments))})"


def capacity(cpus: int, memory: int, gpus: int) -> str:
    return f"{plural(cpus, 'CPU')}, {format_size(memory)}, {plural(gpus, 'GPU')}"


def _needs(cpus: float | None, memory: int | None, gpus: int, walltime: float | None) -> str:
    resources = [
        cpus and f"{cpus:.10g} CPU{'s' * (cpus != 1)}",
        memory and format_size(memory),
        gpus and f"{gpus} GPU{'s' * (gpus != 1)}",
        walltime and format_duration(walltime),
    ]
    return ", ".join(str(each) for each in resources if each)


def _role(role: Role, spec: Spec) -> str:
    command = shlex.join(role.command or spec.command) or _ENTRYPOINT
    needs = _needs(role.cpus, role.memory, role.gpus, None)
    return f"{command} ({', '.join(filter(None, [role.image, needs]))})"


def observed_lines(job: JobInfo) -> dict[str, object]:
    return {
        "imported as": f"{job.site}:{job.native_id}",
        "name": job.name,
        "needs": _needs(job.cpus, job.memory_bytes, job.gpus, job.walltime_seconds),
        **{name: getattr(job, name) for name in ("account", "project", "queue")},
    }


def spec_lines(spec: Spec) -> dict[str, object]:
    lists = {
        "sites": spec.sites,
        "banned sites": spec.banned_sites,
        "tags": spec.tags,
        "resources": [f"{name}={amount}" for name, amount in (spec.resources or {}).items()],
        "after": [*map(str, spec.after), *["singleton"] * spec.singleton],
        "inputs": spec.input_sandbox,
        "input data": spec.input_data,
        "outputs": spec.outputs,
        "output data": spec.output_data,
        "env": [f"{name}={value}" for name, value in (spec.env or {}).items()],
        "volumes": [f"{each.kind} {each.source} at {each.mount}" for each in spec.volumes],
        "inherits": spec.inherit_env,
        "secrets": spec.secrets,
        "labels": [f"{name}={value}" for name, value in (spec.labels or {}).items()],
        "kept": spec.origin.kept if spec.origin else (),
    }
    plain = (
        "arch",
        "os",
        "array",
        "retries",
        "chdir",
        "stdin",
        "stdout",
        "stderr",
        "account",
        "project",
        "queue",
        "vo",
    )
    return {
        "name": spec.name,
        "runs": what_runs(spec),
        "image": spec.image,
        **{f"each {role.name}": _role(role, spec) for role in spec.roles},
        "needs": _needs(spec.cpus, spec.memory, spec.gpus, spec.walltime),
        **{name: getattr(spec, name) for name in plain},
        "priority": spec.priority or None,
        "start after": spec.start_after and to_datetime(spec.start_after),
        "submitted held": "yes" if spec.hold else None,
        "never twice": "yes" if spec.never_twice else None,
        **{name: ", ".join(values) for name, values in lists.items()},
        "file": spec.origin and f"{spec.origin.file} ({spec.origin.format})",
    }


def event_detail(event: EventInfo) -> str:
    data = dict(event.data)
    if spec := data.get("spec"):
        runs = spec.get("function") or shlex.join(spec.get("command", ()))
        return f"for {data['owner']}: {runs or spec.get('framework') or spec.get('image', '')}"
    if event.type == "context.recorded":
        return f"{data['user']} on {data['host']}, in {data['directory']}"
    if event.type in site_wording.EVENTS:
        return site_wording.EVENTS[event.type](data)
    if event.type in experiment_wording.EVENTS:
        return experiment_wording.EVENTS[event.type](data)
    if event.type in ("policy.limit-set", "policy.limit-unset"):
        return _limits(data, is_set=event.type == "policy.limit-set")
    if term := data.get("term"):
        keep = format_duration(term["keep"])
        return f"under the policy that {term['set_by']} set ({term['setting']}={keep})"
    if event.type == "job.excused":
        return f"the fault lay with {data['places'][-1]}, so the failure costs no retry"
    if event.type == "step.decided":
        return f"the condition was {str(data['outcome']).lower()}"
    outcome, seen = data.pop("outcome", {}), data.pop("sighting", {})
    data |= {name: _FORMATS.get(name, str)(seen[name]) for name in seen if name not in _UNSHOWN}
    if "periods" in data:
        data["periods"] = [" to ".join(map(format_time, period)) for period in data["periods"]]
    if "cause" in data and "message" in data:
        retry = f"; retry at {data['retry_at']}" if "retry_at" in data else ""
        return f"{data['cause']}: {data['message']}{retry}"
    if peak := outcome.get("peak_memory"):
        data["peak memory"] = format_size(peak)
    if (cpu := outcome.get("cpu_seconds")) is not None:
        data["cpu"] = format_duration(cpu)
    data |= {"result": outcome["result"]} if "result" in outcome else {}
    data |= {"files": [file["name"] for file in outcome["files"]]} if "files" in outcome else {}
    return "; ".join(f"{name}: {brief(value)}" for name, value in data.items())


def _limits(data: dict[str, Any], is_set: bool) -> str:
    from msgspec import convert

    from jobledger.domain.policy import limits
    from jobledger.domain.policy.events import Rule

    said = ", ".join(
        ("" if is_set else "no longer ")
        + limits.text_of(rule)
        + (f" at site {rule.site}" if rule.site else "")
        for rule in convert(data["rules"], list[Rule])
    )
    return f"{said}: {data['reason']}" if data.get("reason") else said


def brief(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(brief, value))
    if isinstance(value, dict):
        if value.keys() == {"kind", "job"}:
            return f"{value['kind']}:{value['job']}"
        return " ".join(f"{name}={brief(each)}" for name, each in value.items())
    return str(value)
