"""Opening a connection to PostgreSQL, with the settings that Jobledger relies on."""

from typing import Any

import psycopg

from jobledger.domain.errors import BadInput, Refused, Unreachable

# A pooler makes up the process id that it greets its clients with, and so gets no row. And
# compiling a list's query would take a hundred times as long as running it. An append outside a
# transaction must see what was committed while it waited for the lock, on any server.
_SET_UP_SESSION = """SELECT set_config('jit', 'off', false),
set_config('bytea_output', 'hex', false),
set_config('default_transaction_isolation', 'read committed', false) WHERE pg_backend_pid() = %s"""


def connect(url: str) -> psycopg.Connection[Any]:
    try:
        options: dict[str, Any] = psycopg.conninfo.conninfo_to_dict(url)
    except psycopg.ProgrammingError:
        # The library's message would repeat the text, and with it any password.
        raise BadInput(
            "the database is not named by a PostgreSQL connection string: set JOBLEDGER_DB or "
            "--db to one such as postgresql://user@host:5432/name"
        ) from None
    defaults: dict[str, Any] = {
        "connect_timeout": 10,
        "application_name": "jobledger",
        # Without these, a server that vanishes leaves its clients waiting for hours.
        "keepalives_idle": 10,
        "keepalives_interval": 5,
        "keepalives_count": 3,
    }
    options = defaults | options | {"client_encoding": "utf8"}
    try:
        connection = psycopg.connect(autocommit=True, **options)
        if (major := connection.info.server_version // 10_000) < 14:
            connection.close()
            raise Refused(f"the server is PostgreSQL {major}: Jobledger needs 14 or later")
        if not connection.execute(_SET_UP_SESSION, [connection.info.backend_pid]).fetchone():
            connection.prepare_threshold = None
        return connection
    except psycopg.Error as error:
        raise Unreachable(
            f"cannot reach the ledger: {first_line(error)}. Check that the server runs, and "
            "JOBLEDGER_DB or --db"
        ) from None


def is_pooled(connection: psycopg.Connection[Any]) -> bool:
    """If so, each transaction may get another session, and nothing may be left in one."""
    return connection.prepare_threshold is None


def split_password(url: str) -> tuple[str, str | None]:
    options: dict[str, Any] = psycopg.conninfo.conninfo_to_dict(url)
    password = options.pop("password", None)
    return psycopg.conninfo.make_conninfo(**options), password


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]
