"""The date, as one process and its children see it."""

import struct
import subprocess
from pathlib import Path


class Clock:
    def __init__(self, directory: Path, name: str) -> None:
        library, self._offset = directory / "skew.so", directory / f"{name}.clock"
        if not library.exists():
            source = Path(__file__).with_name("skew.c")
            subprocess.run(["cc", "-shared", "-fPIC", "-o", library, source, "-ldl"], check=True)
        self._offset.touch()
        self.skew(0)
        self.env = {"LD_PRELOAD": str(library), "CHAOS_CLOCK": str(self._offset)}

    def skew(self, seconds: float) -> None:
        with self._offset.open("r+b") as file:
            file.write(struct.pack("q", round(seconds * 1e9)))
