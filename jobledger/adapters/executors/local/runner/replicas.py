"""Run a distributed job's replicas, and end as Kubeflow's operator would end it.

A program of its own, `replicas.py PLAN`, which imports nothing of Jobledger's.
"""

import json
import os
import re
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import ExitStack
from typing import IO, Any

_HOST = "127.0.0.1"
#: Seconds that peers get to finish once the job has succeeded, and any replica to obey SIGTERM.
_LINGER, _GRACE = 10.0, 3.0
_REFERENCE = re.compile(r"\$(?:\$|\(([^)]*)\))")

Plan = dict[str, Any]


def main() -> None:
    plan: Plan = json.loads(sys.argv[1])
    replicas = [(role, index) for role in plan["roles"] for index in range(role["replicas"])]
    ports = _free_ports(len(replicas))
    variables = _tensorflow if plan["framework"] == "tensorflow" else _pytorch
    gpus = iter(plan["gpus"])
    # The worker signals every replica itself, and their last words should still be copied.
    signal.signal(signal.SIGTERM, lambda *_: None)
    running: dict[str, subprocess.Popen[bytes]] = {}
    copiers, code = [], None
    for rank, (role, index) in enumerate(replicas):
        name, env = f"{role['name']}-{index}", dict(os.environ)
        for key, value in role["env"].items():
            env[key] = _expanded(value, env) if role["expands"] else value
        env |= variables(plan, replicas, ports, rank)
        if plan["gpus"]:
            env["CUDA_VISIBLE_DEVICES"] = ",".join(next(gpus) for _ in range(role["gpus"]))
        argv = [_expanded(word, env) if role["expands"] else word for word in role["command"]]
        aside = {
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.STDOUT,
        }
        try:
            process = subprocess.Popen(argv, env=env, **(aside if rank else {}))  # type: ignore[call-overload]
        except OSError as error:
            _say(f"{name}: {argv[0]}: {error.strerror}")
            code = 127 if isinstance(error, FileNotFoundError) else 126
            break
        running[name] = process
        if rank:
            copiers.append(threading.Thread(target=_copy, args=(name, process.stdout), daemon=True))
            copiers[-1].start()

    code = _await_end(running, plan["deciders"]) if code is None else code
    if code == 0:
        _wait([p for name, p in running.items() if not name.startswith("ps-")], _LINGER)
    for process in running.values():
        process.terminate()
    _wait(list(running.values()), _GRACE)
    # A replica's own children may hold its pipe; the runner ends those.
    until = time.monotonic() + 0.5
    for copier in copiers:
        copier.join(max(until - time.monotonic(), 0))
    if code < 0:
        if -code != signal.SIGKILL:
            signal.signal(-code, signal.SIG_DFL)
        os.kill(os.getpid(), -code)
    os._exit(code)


def _await_end(running: "dict[str, subprocess.Popen[bytes]]", deciders: list[str]) -> int:
    """The first failure's status, or 0 once these replicas have succeeded."""
    names = {process.pid: name for name, process in running.items()}
    left = set(deciders)
    while left:
        ended = os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOWAIT)
        assert ended is not None
        name = names[ended.si_pid]
        if code := running[name].wait():
            how = f"was killed by signal {-code}" if code < 0 else f"exited with status {code}"
            _say(f"{name} {how}, which fails the attempt")
            return code
        left.discard(name)
    return 0


def _wait(processes: "list[subprocess.Popen[bytes]]", seconds: float) -> None:
    until = time.monotonic() + seconds
    while time.monotonic() < until and any(process.poll() is None for process in processes):
        time.sleep(0.01)


def _tensorflow(
    plan: Plan, replicas: list[tuple[Plan, int]], ports: list[int], rank: int
) -> dict[str, str]:
    """As under the operator, a lone replica is not told that it is in a cluster."""
    cluster: dict[str, list[str]] = {}
    for (role, _), port in zip(replicas, ports, strict=True):
        cluster.setdefault(role["name"], []).append(f"{_HOST}:{port}")
    task = {"type": replicas[rank][0]["name"], "index": replicas[rank][1]}
    config = {"cluster": cluster, "task": task, "environment": "cloud"}
    return {"TF_CONFIG": json.dumps(config)} if len(replicas) > 1 else {}


def _pytorch(
    plan: Plan, replicas: list[tuple[Plan, int]], ports: list[int], rank: int
) -> dict[str, str]:
    """Those that begin with PET_ are torchrun's options."""
    per_node = plan["processes_per_node"]
    found = {
        "MASTER_ADDR": _HOST, "MASTER_PORT": ports[0], "RANK": rank,
        "WORLD_SIZE": len(replicas) * (int(per_node) if per_node.isdigit() else 1),
        "PET_MASTER_ADDR": _HOST, "PET_MASTER_PORT": ports[0], "PET_NODE_RANK": rank,
        "PET_NNODES": len(replicas), "PET_NPROC_PER_NODE": per_node, "PYTHONUNBUFFERED": 1,
    }  # fmt: skip
    return {name: str(value) for name, value in found.items() if value != ""}


def _free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        held = [stack.enter_context(socket.create_server((_HOST, 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in held]


def _expanded(text: str, env: dict[str, str]) -> str:
    """As the kubelet reads a manifest: `$(NAME)` if there is such a variable, and `$$`."""
    return _REFERENCE.sub(lambda m: "$" if m[1] is None else env.get(m[1], m[0]), text)


def _copy(name: str, stream: IO[bytes]) -> None:
    while line := stream.readline(4000):
        os.write(2, b"[%b] %b\n" % (name.encode(), line.removesuffix(b"\n")))


def _say(message: str) -> None:
    os.write(2, f"jobledger: {message}\n".encode(errors="replace"))


if __name__ == "__main__":
    main()
