"""Events of the ledger itself, and of the places that jobs are submitted from."""

from collections.abc import Collection, Mapping

from jobledger.domain.event import Event

LEDGER_STREAM = "ledger"
CONTEXT_PREFIX = "context-"


class LedgerCreated(Event, frozen=True):
    TYPE = "ledger.created"
    uuid: str
    name: str


class Context(Event, frozen=True):
    """Where jobs were submitted from. It is stored once, however many jobs share it."""

    TYPE = "context.recorded"
    user: str
    group: str
    host: str
    directory: str
    #: Only `RECORDED_VARIABLES`.
    env: dict[str, str]
    #: The directory from which a Python submitter imports its own modules.
    import_path: str | None = None


#: The submitter's variables that the log may hold. Any other could be a secret.
RECORDED_VARIABLES = (
    *("PATH", "PYTHONPATH", "LD_LIBRARY_PATH"),
    *("VIRTUAL_ENV", "CONDA_PREFIX", "CONDA_DEFAULT_ENV", "LOADEDMODULES", "MODULEPATH"),
    *("LANG", "LANGUAGE", "LC_ALL", "LC_COLLATE", "LC_CTYPE", "LC_MESSAGES", "LC_MONETARY"),
    *("LC_NUMERIC", "LC_TIME"),
)


def is_ledger_credential(name: str) -> bool:
    """Whether a variable could give access to the ledger, and so never reaches a job."""
    if name.startswith("JOBLEDGER_"):
        return name != "JOBLEDGER_HOME"
    # libpq's variables have no underscore after PG; compilers' PGI does not count.
    return name.startswith("POSTGRES_") or (
        name.startswith("PG") and not name.startswith(("PGI", "PG_", "PGPLOT"))
    )


def inherited(names: Collection[str], environment: Mapping[str, str]) -> dict[str, str]:
    """The submitter's variables that a job asked for by name, or all of them for `*`."""
    return {
        name: value
        for name, value in environment.items()
        if ("*" in names or name in names) and not is_ledger_credential(name)
    }
