"""Database roles that may read the SQL views, and nothing else."""

from psycopg import sql

from jobledger.domain.errors import BadInput, Refused
from jobledger.store.database import Database

_LONGEST_NAME = 63


def grant(database: Database, role: str) -> bool:
    """True if the role had to be made."""
    is_reserved = role in ("public", "none") or role.startswith("pg_")
    if is_reserved or not role.isprintable() or not 0 < len(role.encode()) <= _LONGEST_NAME:
        raise BadInput(f"{role!r} cannot be a role's name: choose one such as grafana")
    name, place = sql.Identifier(role).as_string(), sql.Identifier(database.name()).as_string()
    with database.transaction():
        if not database.value("SELECT jobledger.create_views()"):
            raise Refused(
                "this role may not make the views: run this as the ledger's owner, after an "
                "administrator's `CREATE SCHEMA jobledger_views AUTHORIZATION <owner>`"
            )
        is_new = not database.value("SELECT true FROM pg_roles WHERE rolname = %s", [role])
        if is_new:
            try:
                database.rows(f"CREATE ROLE {name} LOGIN")
            except Refused:
                raise Refused(
                    f"this role may not create roles: have an administrator run "
                    f"`CREATE ROLE {name} LOGIN`, and then run this again"
                ) from None
            database.rows(
                f"ALTER ROLE {name} IN DATABASE {place} SET search_path = jobledger_views"
            )
        if database.value("SELECT has_schema_privilege(%s, 'jobledger', 'USAGE')", [role]):
            raise Refused(
                f"the role {name} can reach the ledger's own tables, so it would not be a reader "
                "of the views alone: choose another name"
            )
        database.rows(f"GRANT CONNECT ON DATABASE {place} TO {name}")
        database.rows(f"GRANT USAGE ON SCHEMA jobledger_views TO {name}")
        database.rows(f"GRANT SELECT ON ALL TABLES IN SCHEMA jobledger_views TO {name}")
    return is_new
