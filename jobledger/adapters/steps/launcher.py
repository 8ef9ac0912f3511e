"""Starts a step where its job runs. It is sent as text, so it uses only the standard library."""

from __future__ import annotations

import json
import os
import shutil
import sys
from typing import Any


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


def _in_image(runtime: str, plan: dict[str, Any]) -> list[str]:
    """Values stay off the command line, since some are secrets."""
    command, image, directory = plan["command"], plan["image"], plan["directory"]
    names = [name for name in os.environ if name in plan["names"] or name.startswith("JOBLEDGER_")]
    mounts = [f"{outside}:{inside}" for inside, outside in plan["mounts"].items()]
    if runtime == "apptainer":
        os.environ.update({f"APPTAINERENV_{name}": os.environ[name] for name in names})
        argv = [runtime, "exec" if command else "run", "--cleanenv", "--no-eval"]
        argv += ["--writable-tmpfs", *(f"--bind={mount}" for mount in mounts)]
        argv += ["--nv"] * plan["gpus"] + ["--net", "--network=none"] * plan["is_isolated"]
        argv += [f"--pwd={directory}"] if directory else []
        image = image if image.endswith(".sif") or "://" in image else f"docker://{image}"
        return [*argv, image, *(command or plan["arguments"])]
    argv = [runtime, "run", "--rm", "--init", *(f"--volume={mount}" for mount in mounts)]
    argv += [f"--env={name}" for name in names] + ["--network=none"] * plan["is_isolated"]
    if runtime == "docker":
        argv.append(f"--user={os.getuid()}:{os.getgid()}")  # Or root would own its files.
    if plan["gpus"]:
        devices = os.environ.get("CUDA_VISIBLE_DEVICES")
        argv.append(f'--gpus="device={devices}"' if devices else "--gpus=all")
    argv += [f"--workdir={directory}"] if directory else []
    argv += [f"--entrypoint={command[0]}"] if command else []
    return [*argv, image, *(command[1:] if command else plan["arguments"])]


def main(plan: dict[str, Any]) -> None:
    for notice in plan["notices"]:
        print(f"jobledger: {notice}", file=sys.stderr, flush=True)
    plan["mounts"] = plan["mounts"] or {os.getcwd(): os.getcwd()}
    plan["directory"] = os.getcwd() if plan["directory"] == "." else plan["directory"]
    wanted = ["bwrap"] if plan["on_host"] else ["podman", "apptainer", "docker"]
    if not (runtime := next(filter(shutil.which, wanted), None)):
        remedy = "install bubblewrap" if plan["on_host"] else "install one, or give --on-host"
        sys.exit(f"jobledger: {plan['image']} needs {' or '.join(wanted)} here: {remedy}")
    os.execvp(runtime, _on_host(plan) if plan["on_host"] else _in_image(runtime, plan))


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
