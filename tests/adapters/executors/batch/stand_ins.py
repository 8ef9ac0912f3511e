"""Programs that come before the real ones on the login node, by the site's option `bin`."""

import shutil


class StandIns:
    def __init__(self, directory):
        self.directory = directory
        self.options = {"bin": str(directory)}
        directory.mkdir()

    def put(self, name, code):
        """In `code`, `real` runs the real program as asked, and `once` is true the first time."""
        draft = self.directory / "draft"
        draft.write_text(
            f'#!/bin/bash\ncd {self.directory}; echo "$*" >> {name}.calls; arguments=("$@")\n'
            f'real() {{ {shutil.which(name)} "${{arguments[@]}}"; }}\n'
            f"once() {{ mkdir {name}.once 2>/dev/null; }}\n{code}\n"
        )
        draft.chmod(0o755)
        draft.rename(self.directory / name)

    def remove(self, name):
        (self.directory / name).unlink()

    def calls(self, name):
        calls = self.directory / f"{name}.calls"
        return calls.read_text().splitlines() if calls.exists() else []
