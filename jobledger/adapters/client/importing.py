"""The part of the Python API that imports other schedulers' history."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

from jobledger.adapters.client.connection import Connection
from jobledger.domain.errors import BadInput, NotFound
from jobledger.domain.quantities import parse_duration

if TYPE_CHECKING:
    import threading

    from jobledger.adapters.importer.importer import ImportResult
    from jobledger.adapters.watching.watcher import Poll
    from jobledger.domain.site.events import Dialect
    from jobledger.engine.imports.port import Import


class Importing(Connection):
    def import_history(
        self,
        *paths: str | os.PathLike[str],
        site: str,
        timezone: str | None = None,
        columns: Sequence[str] | None = None,
        dialect: "Dialect | None" = None,
        on_problem: Callable[[str], None] | None = None,
        on_progress: Callable[[int], None] | None = None,
    ) -> "ImportResult":
        """Import files or folders, plain or gzipped; `-` is standard input. A repeat adds nothing.

        A record that cannot be read is counted, and its file and line go to `on_problem`; the rest
        go on. `on_progress` gets the bytes read since its last call.
        """
        from jobledger.adapters.importer.importer import Importer

        importer = Importer(self.port, site, timezone, columns, dialect, on_problem, on_progress)
        return importer.run([os.fspath(path) for path in paths])

    def watch_site(
        self,
        site: str,
        *,
        once: bool = False,
        interval: str | float = 30,
        scheduler: str | None = None,
        options: Mapping[str, str] | None = None,
        stop: "threading.Event | None" = None,
        on_poll: "Callable[[Poll], None] | None" = None,
        on_problem: Callable[[str], None] | None = None,
    ) -> "Poll":
        """Record every job and node of a Slurm or PBS cluster: once, or until `stop` is set.

        `options`, such as `ssh`, outrank the site's. It gives the last poll's counts, with the
        events of all the polls.
        """
        import threading

        from jobledger.adapters.watching.watcher import Watcher

        seconds = parse_duration(interval) if isinstance(interval, str) else interval
        if not 0 < seconds <= 86400:
            raise BadInput("the interval must be above 0, and a day at most")
        watcher = Watcher(self.port, site, scheduler, options or {}, on_problem or (lambda _: None))
        return watcher.run(
            None if once else seconds, stop or threading.Event(), on_poll or (lambda _: None)
        )

    def imports(self) -> list["Import"]:
        """Each import of a content that the ledger had not read before, oldest first."""
        return self.port.imports.listing()

    def retract(
        self, which: str | os.PathLike[str], *, site: str | None = None, reason: str | None = None
    ) -> dict[str, int]:
        """Void an import, named by its id or by its file or folder. What others reported too stays.

        Gives the number of jobs changed, for each import that it names.
        """
        if not os.fspath(which):
            # As a path this is the current folder, and an unset shell variable would void it all.
            raise BadInput("name the import to retract: see `jobledger import --list`")
        path = os.path.abspath(which)
        found = [
            each.id
            for each in self.imports()
            if site in (None, each.site)
            and (each.id == which or f"{each.file}/".startswith(f"{path}/"))
        ]
        if not found:
            raise NotFound(f"nothing was imported as {which}: see `jobledger import --list`")
        return {id: self.port.imports.retract(id, reason) for id in found}
