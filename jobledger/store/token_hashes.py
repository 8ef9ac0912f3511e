"""The SHA-256 of each token that has not been revoked."""

from jobledger.store.database import Database


def put(database: Database, token: str, digest: bytes) -> None:
    database.rows("INSERT INTO jobledger.token_hashes VALUES (%s, %b)", [token, digest])


def get(database: Database, token: str) -> bytes | None:
    query = b"SELECT encode(hash, 'hex') FROM jobledger.token_hashes WHERE token = $1"
    row = database.call(query, token.encode())
    return bytes.fromhex(row[0].decode()) if row and row[0] else None


def drop(database: Database, token: str) -> None:
    database.rows("DELETE FROM jobledger.token_hashes WHERE token = %s", [token])


def held(database: Database) -> set[str]:
    return {token for (token,) in database.rows("SELECT token FROM jobledger.token_hashes")}
