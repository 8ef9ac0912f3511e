"""Starts a step where its job runs. It is sent as text, so it uses only the standard library."""

from __future__ import annotations

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from typing import Any

#: Names the runtime to use, where the first that is found is not the one.
_CHOICE = "JOBLEDGER_CONTAINER_RUNTIME"
_RUNTIMES = ("podman", "apptainer", "docker")
#: Where SageMaker's protocol has an image's server listen.
_PORT = 8080


def _wanted(plan: dict[str, Any]) -> tuple[str, ...]:
    image = plan["image"]
    if plan["on_host"]:
        return ("bwrap",)
    if image.endswith(".sif") or image.startswith(("/", "oras://", "library://")):
        return ("apptainer",)
    choice = os.environ.get(_CHOICE, "").lower()
    return tuple(each for each in _RUNTIMES if choice in ("", each))


def runtime_for(plan: dict[str, Any]) -> str | None:
    return next(filter(shutil.which, _wanted(plan)), None)


def discard(runtime: str | None, name: str) -> None:
    """These containers are not their client's children, and outlive it."""
    for words in (["kill"], ["rm", "--force"]) if runtime in ("podman", "docker") else ():
        with suppress(OSError, subprocess.TimeoutExpired):
            subprocess.run([str(runtime), *words, name], capture_output=True, timeout=30)


def _say(notice: str) -> None:
    print(f"jobledger: {notice}", file=sys.stderr, flush=True)


def _on_host(plan: dict[str, Any]) -> list[str]:
    """The host's whole tree, but for /opt/ml."""
    argv = ["bwrap", *(["--unshare-net"] if plan["is_isolated"] else [])]
    for top in ("/", "/opt/"):
        for path in (top + name for name in (os.listdir(top) if os.path.isdir(top) else ())):
            if os.path.islink(path) and path not in ("/opt", "/opt/ml"):
                argv += ["--symlink", os.readlink(path), path]
            elif path not in ("/opt", "/opt/ml"):
                argv += ["--dev-bind-try", path, path]
    for inside, outside in plan["mounts"].items():
        argv += ["--bind", outside, inside]
    return [*argv, "--chdir", plan["directory"] or "/opt/ml", "--", *plan["command"]]


def _names(plan: dict[str, Any]) -> list[str]:
    """Their values stay off the command line, since some are secrets."""
    wanted = set(plan["names"])
    return [name for name in os.environ if name in wanted or name.startswith("JOBLEDGER_")]


def _mounts(plan: dict[str, Any]) -> list[str]:
    """As CSV, which all three read, so that a path may hold `:` and `,`."""
    rows = ((f"source={path}", f"target={inside}") for inside, path in plan["mounts"].items())
    quoted = (",".join('"' + field.replace('"', '""') + '"' for field in row) for row in rows)
    return [f"--mount=type=bind,{row}" for row in quoted]


def _apptainer(plan: dict[str, Any]) -> list[str]:
    command, image = plan["command"], plan["image"]
    for name, value in [*((name, os.environ[name]) for name in _names(plan)), *plan["env"].items()]:
        if name.isascii() and name.isidentifier() and name != "HOME":
            os.environ[f"APPTAINERENV_{name}"] = value
        else:  # With one such name, it would set none at all.
            _say(f"Apptainer cannot set the variable {name}")
    if "CUDA_VISIBLE_DEVICES" in os.environ:
        os.environ["APPTAINERENV_CUDA_VISIBLE_DEVICES"] = os.environ["CUDA_VISIBLE_DEVICES"]
    argv = ["apptainer", "exec" if command else "run", "--cleanenv", "--no-eval"]
    argv += ["--writable-tmpfs", "--no-mount=home,cwd", *_mounts(plan)]
    argv += ["--nv"] * plan["gpus"] + ["--net", "--network=none"] * plan["is_isolated"]
    is_whole = image.endswith(".sif") or image.startswith("/") or "://" in image
    argv += [f"--pwd={plan['directory'] or '/'}", image if is_whole else f"docker://{image}"]
    return [*argv, *(command or plan["arguments"])]


def _podman_or_docker(runtime: str, plan: dict[str, Any], port: int | None) -> list[str]:
    command, memory = plan["command"], plan["memory"]
    devices = os.environ.get("CUDA_VISIBLE_DEVICES")
    argv = [runtime, "run", "--rm", f"--name={plan['name']}", "--security-opt=label=disable"]
    argv += _mounts(plan) + [f"--env={name}" for name in _names(plan)]
    argv += [f"--env={name}={value}" for name, value in plan["env"].items()]
    argv += ["--network=none"] * plan["is_isolated"] + ["--interactive"] * plan["has_stdin"]
    argv += [f"--add-host={plan['host']}:127.0.0.1"] if plan["host"] else []
    argv += [f"--publish=127.0.0.1:{port}:{_PORT}"] if port else []
    argv += [f"--shm-size={memory // 2}"] if memory else []
    if runtime == "docker":
        # Or root would own its files. Its daemon's processes are beyond the worker's sight.
        argv += ["--init", f"--user={os.getuid()}:{os.getgid()}"]
        argv += [f"--memory={memory}"] if memory else []
        argv += [f'--gpus="device={devices}"' if devices else "--gpus=all"] * plan["gpus"]
    else:
        # Its root is the user who runs it. Before version 5 it takes --gpus, and does nothing.
        argv.append("--user=0:0")
        argv += [f"--device=nvidia.com/gpu={n}" for n in (devices or "all").split(",")] * plan[
            "gpus"
        ]
    argv += [f"--workdir={plan['directory']}"] if plan["directory"] else []
    argv += [f"--entrypoint={command[0]}"] if command else []
    image = plan["image"].split("docker://", 1)[-1]
    return [*argv, image, *(command[1:] if command else plan["arguments"])]


def _free_port(runtime: str, held: ExitStack) -> int:
    """Under Apptainer the server has the host's own port, so steps take turns for it."""
    if runtime != "apptainer":
        with socket.create_server(("127.0.0.1", 0)) as probe:
            return int(probe.getsockname()[1])
    turn, tries = held.enter_context(socket.socket(socket.AF_UNIX)), 0
    while tries < 100:
        with suppress(OSError):
            if not turn.getsockname():
                turn.bind(f"\0jobledger-serve-{_PORT}")
            tries += 1
            socket.create_server(("127.0.0.1", _PORT)).close()
            return _PORT
        time.sleep(0.1)
    sys.exit(f"jobledger: under Apptainer the model's server needs port {_PORT}, which is taken")


def _supervise(runtime: str, plan: dict[str, Any]) -> int:
    """Gives a status, or minus a signal. However this is told to stop, no container is left."""
    told: list[int] = []
    with ExitStack() as held:
        port = _free_port(runtime, held) if plan["client"] else None
        argv = (
            _apptainer(plan) if runtime == "apptainer" else _podman_or_docker(runtime, plan, port)
        )
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, lambda number, _: told.append(number))
        last = container = subprocess.Popen(argv)
        if port:
            last = subprocess.Popen([sys.executable, "-I", "-c", *plan["client"], str(port)])
        while not told and container.poll() is None and last.poll() is None:
            time.sleep(0.05)
        if (status := -told[0] if told else last.poll()) is None:
            _say(f"the model's server ended with status {container.returncode} before its work did")
        if container.poll() is None or container.returncode < 0 or told:
            container.terminate()
            with suppress(subprocess.TimeoutExpired):
                container.wait(plan["grace"] or 0.2)
            discard(runtime, plan["name"])
        for process in (container, last):
            process.kill()
            process.wait()
    return 1 if status is None else status


def main(plan: dict[str, Any]) -> None:
    for notice in plan["notices"]:
        _say(notice)
    plan["mounts"] = plan["mounts"] or {os.getcwd(): os.getcwd()}
    plan["directory"] = os.getcwd() if plan["directory"] == "." else plan["directory"]
    if not (wanted := _wanted(plan)):
        sys.exit(f"jobledger: {_CHOICE} must be {' or '.join(_RUNTIMES)}")
    if not (runtime := runtime_for(plan)):
        remedy = "install bubblewrap" if plan["on_host"] else "install one, or give --on-host"
        sys.exit(f"jobledger: {plan['image']} needs {' or '.join(wanted)} here: {remedy}")
    if plan["on_host"]:
        os.execvp(runtime, _on_host(plan))
    if plan["before"]:  # That attempt's worker may have been killed, and its launcher with it.
        discard(runtime, plan["before"])
    if (status := _supervise(runtime, plan)) < 0:
        with suppress(OSError):
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    sys.exit(status)


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
