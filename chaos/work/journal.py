"""A file of records that survives its writer's death."""

import json
import os
from pathlib import Path
from typing import Any


class Journal:
    def __init__(self, path: Path) -> None:
        self._path = path

    def write(self, **record: Any) -> None:
        """A line break comes first, so a record that a kill tears cannot spoil the next."""
        file = os.open(self._path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o644)
        try:
            os.write(file, f"\n{json.dumps(record)};".encode())
        finally:
            os.close(file)

    def last(self, key: str) -> Any:
        """The latest whole record that begins with that key."""
        text = self._path.read_text() if self._path.exists() else ""
        lines = (line for line in reversed(text.split("\n")) if line.startswith(f'{{"{key}"'))
        return next((json.loads(line[:-1]) for line in lines if line.endswith("};")), None)
