"""Running the peers' harness, which is kept beside the repository."""

import json
import os
import statistics
import subprocess
import sys
from pathlib import Path

from benchmarks.measuring import RUNS

_REPOSITORY = Path(__file__).resolve().parents[1]
_HARNESS = _REPOSITORY.parent / "shared" / "peers"


def is_there() -> bool:
    if not _HARNESS.is_dir():
        print(f"{_HARNESS} is not there, so no peer is run.", file=sys.stderr)
    return _HARNESS.is_dir()


def run(server: str, workload: str, *peers: str) -> dict[str, dict[str, float]]:
    """Each peer's median figures. They take turns, so that a slow minute slows them all."""
    python = _environment()
    command = [python, "run.py", server, "--workloads", workload, "--peers", *peers]
    env = os.environ | {"PYTHONPYCACHEPREFIX": str(python.parents[1] / "cache")}
    figures: dict[str, dict[str, list[float]]] = {peer: {} for peer in peers}
    for _ in range(RUNS):
        lines = subprocess.check_output(command, cwd=_HARNESS, env=env).splitlines()
        for line in map(json.loads, lines[1:]):
            for name, value in line.items():
                if isinstance(value, int | float):
                    figures[line["peer"]].setdefault(name, []).append(value)
    return {
        peer: {name: statistics.median(values) for name, values in its.items()}
        for peer, its in figures.items()
    }


def _environment() -> Path:
    """The peers pin their own versions, so they and Jobledger share an environment apart."""
    place = Path(sys.prefix, "peers")
    if not (place / "installed").exists():
        subprocess.run([sys.executable, "-m", "venv", place], check=True)
        wanted = ["-r", _HARNESS / "requirements.txt", "--editable", _REPOSITORY]
        subprocess.run([place / "bin/pip", "install", "--quiet", *wanted], check=True)
        (place / "installed").touch()
    return place / "bin/python"
