"""Making an attempt's spool directory on the worker's machine, ready to be sent."""

import os
import sys
from collections.abc import Callable

from msgspec import Struct, json
from msgspec.structs import replace

from jobledger.adapters.executors.batch import variables
from jobledger.adapters.executors.batch.attempt import Attempt
from jobledger.adapters.executors.batch.cluster import Cluster
from jobledger.adapters.executors.local import environment, staging, wire
from jobledger.adapters.executors.local.dialects.script import signal_delay
from jobledger.adapters.executors.local.invocation import Invocation
from jobledger.adapters.executors.local.preparation import start_directory
from jobledger.adapters.executors.local.runner import launch, trials
from jobledger.adapters.executors.local.runner.command import invocation_of, shared_streams
from jobledger.adapters.storage import moves
from jobledger.adapters.trials import nni
from jobledger.domain.errors import Refused
from jobledger.domain.job.events import File
from jobledger.domain.job.spec import Spec
from jobledger.engine.messages import Order
from jobledger.engine.port import Port

#: Names in an attempt's directory. `job.sh` knows the first two as well.
STDOUT, STDERR, RESULT = (wire.output_path("job", 0, n) for n in ("stdout", "stderr", "result"))
RECORD, TASK, ANSWER, TRIAL = "record", "task", "answer", "trial"
METRICS = f"{TRIAL}/{nni.METRICS}"
_FUNCTION = f"{__package__}.function"


class Record(Struct, frozen=True):
    """What the worker that sees it end must know, which may be another."""

    directory: str
    inputs: tuple[File, ...]


def check(cluster: Cluster, attempt: Attempt) -> None:
    """Raises `Refused` for what no batch site, or not this one, can do."""
    spec, site = attempt.order.spec, attempt.site
    if spec.roles or spec.image or spec.volumes:
        raise Refused(
            f"site {site.name} cannot run a job with roles, an image or volumes: send it to a "
            "Kubernetes site, or start the container from a script"
        )
    if spec.function and cluster.shell.is_remote and not cluster.settings.python:
        raise Refused(
            "a function needs Jobledger on the cluster's nodes: install it there, and name its "
            f"Python with `jobledger site set {site.name} --option python=PATH`"
        )
    if spec.output_data:
        moves.check_can_store(site)


def make(
    cluster: Cluster,
    port: Port,
    attempt: Attempt,
    script: bytes | None,
    has_directory: bool,
    is_wanted: Callable[[], bool],
) -> None:
    """`has_directory`: the one that it was submitted from is on the cluster too."""
    here, there = cluster.outbox(attempt.token), cluster.spool.directory(attempt.token)
    order = variables.portable(attempt.order, cluster.shell.is_remote)
    spec, inputs = order.spec, tuple[File, ...]()
    os.mkdir(here, 0o700)
    if staging.starts_afresh(spec) or not has_directory:
        os.mkdir(f"{here}/work", 0o700)
        inputs = staging.fill(port, order, attempt.site, f"{here}/work", is_wanted)
    if not has_directory:
        if not (staging.starts_afresh(spec) or os.path.isabs(spec.chdir or "")):
            notice = f"jobledger: the cluster has no {order.context.directory}, so an empty "
            _write(f"{here}/{STDERR}", os.fsencode(f"{notice}directory stands in for it\n"))
        order = replace(order, context=replace(order.context, directory=f"{here}/work"))
    if script is not None:
        _write(f"{here}/script", script, 0o700)

    task = _task(cluster, attempt, order, here)
    assert task.surroundings is not None
    env = task.surroundings.env
    if spec.function is None:
        invocation = invocation_of(task, task.surroundings, cluster.scheduler.dialect)
        is_native = spec.script is not None and spec.script.dialect == cluster.scheduler.dialect
        env = env | variables.of_dialect(invocation.env, is_native) | launch.variables(task)
        if task.trial is not None:
            env = trials.set_up(task, env, lambda stream: f"../../job.0.{stream}")
    else:
        invocation = _function(cluster, order, task, here, there)

    # It was all worked out for this machine's copy, in which the sandbox could be looked at.
    words = [word.replace(here, there) for word in _plan(task, invocation, env)]
    if any("\0" in word for word in words):
        raise Refused("an argument or a variable holds a NUL character, which none can")
    _write(f"{here}/plan", b"".join(os.fsencode(word) + b"\0" for word in words))
    record = Record(invocation.directory.replace(here, there), inputs)
    _write(f"{here}/{RECORD}", json.encode(record))


def _task(cluster: Cluster, attempt: Attempt, order: Order, here: str) -> wire.Task:
    workplace, spec, context = cluster.workplace, order.spec, order.context
    site, is_remote = attempt.site, cluster.shell.is_remote
    env = variables.of_job(order, site, workplace.user, workplace.secret, is_remote)
    if staging.starts_afresh(spec):
        env["JOBLEDGER_SANDBOX"] = f"{here}/work"
    given = {"HOME": cluster.spool.home} | environment.given(order, site)
    around = wire.Surroundings(
        env, order.owner, context.host, context.directory, given, here, (), site.name
    )
    trial = wire.Trial(order.trial, f"{here}/{TRIAL}", f"{here}/{METRICS}") if order.trial else None
    return wire.Task(order.job, order.attempt, spec, start_directory(order, here), around, trial)


def _function(cluster: Cluster, order: Order, task: wire.Task, here: str, there: str) -> Invocation:
    if task.trial is not None:
        os.makedirs(os.path.dirname(f"{here}/{METRICS}"))
        task = replace(task, trial=wire.Trial(task.trial.of, None, f"{there}/{METRICS}"))
    sent = replace(task, directory=task.directory.replace(here, there), surroundings=None)
    _write(f"{here}/{TASK}", json.encode(sent))
    paths = dict.fromkeys((task.directory, order.context.import_path or order.context.directory))
    python = cluster.settings.python or sys.executable
    return Invocation((python, "-P", "-m", _FUNCTION, here, *paths), task.directory, {})


def _plan(task: wire.Task, invocation: Invocation, env: dict[str, str]) -> list[str]:
    """What `job.sh` reads: its settings, the variables to set or unset, a blank, and a command."""
    argv = invocation.argv
    if "=" in argv[0]:
        argv = ("/bin/sh", "-c", 'exec "$@"', "sh", *argv)  # `env` would take it for a variable.
    umask = task.spec.script and task.spec.script.umask
    return [
        invocation.directory,
        *(path or "" for path in (invocation.stdin, invocation.stdout, invocation.stderr)),
        *("y" * (invocation.append or is_shared) for is_shared in shared_streams(task)),
        "" if umask is None else f"{umask:o}",
        *_timers(task.spec),
        *(nni.UNSET if task.trial else ()),
        *(f"{name}={value}" for name, value in env.items()),
        "",
        *argv,
    ]


def _timers(spec: Spec) -> tuple[str, str, str]:
    """Slurm counts whole minutes. Those are left to the scheduler, whose operators can add time."""
    walltime, script = spec.walltime or 0, spec.script
    limit = f"{walltime:f}" if walltime % 60 else ""
    if walltime and script and script.signal and script.signal_target == "script":
        return limit, script.signal, f"{signal_delay(script, walltime):f}"
    return limit, "", ""


def _write(path: str, data: bytes, mode: int = 0o600) -> None:
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
        file.write(data)
