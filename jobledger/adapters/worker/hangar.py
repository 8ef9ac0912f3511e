"""A site's pilots at its scheduler, and their files in the spool, which outlast any worker."""

import os
import shlex
import sys
from collections.abc import Collection
from typing import Self, cast

from msgspec import json
from msgspec.structs import replace

from jobledger.adapters.executors import installed
from jobledger.adapters.executors.batch import settings
from jobledger.adapters.executors.batch.plugin import Batch
from jobledger.adapters.executors.batch.scheduler import Request
from jobledger.adapters.executors.batch.shell import Outage, Shell
from jobledger.adapters.executors.batch.spool import Spool
from jobledger.adapters.worker.access import Access
from jobledger.domain.site import pilots
from jobledger.domain.site.state import Site

#: The credential is gone from the disk before the pilot starts a job.
_SCRIPT = """\
#!/bin/bash
exec >>{files}.out 2>&1
exec <{files}.key || exit
rm -f {files}.key
exec {command}
"""
_LIST = 'cd "$1" && for f in *.id; do [ -e "$f" ] && echo "${f%.id} $(<"$f")"; done; true'


class Hangar:
    """Each pilot has NAME.id, written before it is submitted, NAME.key and its output."""

    def __init__(self, site: Site, ledger: str) -> None:
        self.settings = settings.read(site.description)
        self.shell = Shell(self.settings)
        batch = cast(Batch, installed.load(str(site.executor)))
        self.scheduler = batch.scheduler(self.shell, self.settings)
        self._site, self._prefix = site.name, pilots.name_prefix(ledger, site.name)
        self.root = ""

    @classmethod
    def open(cls, site: Site, ledger: str) -> tuple[Self, dict[str, str | None]]:
        """With the pilots that are in it: their ids, if known, by name."""
        hangar = cls(site, ledger)
        try:
            hangar.enter(hangar._prefix)
            lines = hangar.shell.script(_LIST, hangar.root).decode(errors="replace").splitlines()
        except BaseException:
            hangar.close()
            raise
        return hangar, {name: id or None for name, _, id in (s.partition(" ") for s in lines)}

    def enter(self, directory: str) -> None:
        self.root = Spool.open(self.shell, self.settings, directory).root

    def close(self) -> None:
        self.shell.close()

    def new_name(self) -> str:
        return self._prefix + os.urandom(3).hex()

    def launch(
        self, name: str, kept: pilots.Pilots, access: Access, stay: float | None = None
    ) -> str:
        """Gives its id. With `stay`, it leaves after so many seconds, whatever its walltime."""
        files = f"{self.root}/{name}"
        self._write('umask 077; : >"$1.id" && cat >"$1.key"', files, json.encode(access))
        python = self.settings.python or ("python3" if self.shell.is_remote else sys.executable)
        command = [
            *(["env", f"SSL_CERT_FILE={kept.ca_file}"] if kept.ca_file else []),
            python, "-P", "-m", "jobledger", "worker", f"--site={self._site}", "--read-access",
            f"--pilot={kept.walltime if stay is None else stay:f}s", f"--idle={kept.idle:f}s",
            f"--slots={kept.cpus}", f"--gpus={kept.gpus}",
            *([f"--memory={kept.memory}b"] if kept.memory else []),
        ]  # fmt: skip
        script = _SCRIPT.format(files=shlex.quote(files), command=shlex.join(command))
        return self.submit(
            Request(
                name, f"{files}.log", kept.cpus, kept.memory, kept.gpus, kept.walltime,
                kept.queue, kept.account,
            ),
            script,
        )  # fmt: skip

    def submit(self, request: Request, script: str) -> str:
        own = (self.settings.directives,) if self.settings.directives else ()
        request = replace(
            request, queue=request.queue or self.settings.queue, kept=own, may_rerun=False,
            account=request.account or self.settings.account,
        )  # fmt: skip
        return self.scheduler.submit(request, script)

    def remember(self, name: str, id: str) -> None:
        self._write('cat >"$1.id"', f"{self.root}/{name}", id.encode())

    def output(self, name: str) -> list[str]:
        """The last lines of the scheduler's own log, and of what the job printed."""
        code = 'for end in log out; do tail -c 2000 "$1.$end" 2>/dev/null; done; true'
        text = self.shell.script(code, f"{self.root}/{name}").decode(errors="replace")
        return list(filter(None, map(str.strip, text.splitlines())))

    def last_words(self, name: str) -> str:
        return "; ".join(self.output(name)[-2:])

    def forget(self, names: Collection[str]) -> None:
        code = 'cd "$1" && while IFS= read -rd "" n; do rm -f -- "$n".{key,log,out,id}; done'
        self.shell.script(code, self.root, items=names)

    def _write(self, code: str, files: str, content: bytes) -> None:
        done = self.shell.run(["bash", "-c", code, "jobledger", files], content)
        if done.status:
            raise Outage(f"cannot write in {self.root}: {done.complaint}")
