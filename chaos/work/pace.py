"""How the campaign tells clients what part of their work they may have submitted by now."""

import time
from pathlib import Path


def allow(directory: Path, part: float, is_last: bool = False) -> None:
    (draft := directory / "rig/pace.new").write_text(f"{part} {is_last}")
    draft.replace(directory / "rig/pace")


def may_go_past(directory: Path, part: float) -> bool:
    """Waits for leave. False if there will be none."""
    while True:
        allowed, is_last = (directory / "rig/pace").read_text().split()
        if is_last == "True":
            return part < 1
        if part < float(allowed):
            return True
        time.sleep(0.02)
