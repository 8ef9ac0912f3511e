"""Projections that keep an aggregate's whole state as JSON, beside a few columns to find it by."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, Generic, Protocol, TypeVar

from msgspec import json

from jobledger.domain.event import Fact, Recorded
from jobledger.store import log
from jobledger.store.database import Database, Parameters


class Document(Protocol):
    @property
    def stream(self) -> str: ...

    @property
    def version(self) -> int: ...


S = TypeVar("S", bound=Document)
_CHUNK = 2000


class Table(Generic[S]):
    """A stream's name is the prefix, and then the key's numbers with dots between them."""

    def __init__(
        self,
        name: str,
        prefix: str,
        kind: type[S],
        fold: Callable[[Sequence[Recorded]], S],
        evolve: Callable[[S, Fact], S],
        key: Sequence[str],
        copied: Sequence[str],
    ) -> None:
        self.name, self.prefix, self._key = name, prefix, key
        self.fold, self.evolve = fold, evolve
        self.decode = json.Decoder(kind).decode
        self._fields = (*key, *copied)
        self._rows = f"json_populate_recordset(NULL::jobledger.{name}, {{}}::json)"
        changes = ", ".join(f"{column} = excluded.{column}" for column in (*copied, "body"))
        upsert = f"""INSERT INTO jobledger.{name} SELECT new.* FROM {self._rows} new {{}}
                     ON CONFLICT ({", ".join(key)}) DO UPDATE SET {changes}"""
        self._save = upsert.format("$1", "").encode()
        self._append = log.append_with(upsert.format("(SELECT $9::text)", ", head"))
        self._its = " AND ".join(f"stored.{column} = wanted.{column}" for column in key)
        self._load = f"""SELECT '[' || string_agg(stored.body, ',') || ']'
            FROM {self._rows.format("$1")} wanted, LATERAL (
                SELECT body FROM jobledger.{name} stored WHERE {self._its} LIMIT 1
            ) stored""".encode()
        self._decode_all = json.Decoder(list[kind]).decode  # type: ignore[valid-type]

    def _encode(self, states: Iterable[S]) -> bytes:
        rows: list[dict[str, Any]] = [
            {"body": json.encode(state).decode()} | {f: getattr(state, f) for f in self._fields}
            for state in states
        ]
        return json.encode(rows)

    def save(self, database: Database, states: Iterable[S]) -> None:
        database.queue(self._save, self._encode(states))

    def append(self, database: Database, batch: log.Batch, states: Iterable[S]) -> None:
        """Write events and the states that they lead to, in one statement."""
        log.queue(database, [*batch.parameters(None, False), self._encode(states)], self._append)

    def load(self, database: Database, ids: Iterable[str]) -> list[S]:
        """Those that exist."""
        keys = [dict(zip(self._key, map(int, id.split(".")), strict=True)) for id in ids]
        if not keys or not database.is_set_up:
            return []
        found: list[S] = self._decode_all(database.call(self._load, json.encode(keys))[0] or b"[]")
        return found

    def select(self, database: Database, rest: str, parameters: Parameters = None) -> list[S]:
        rows = database.rows(f"SELECT body FROM jobledger.{self.name} {rest}", parameters)
        return [self.decode(body) for (body,) in rows]

    def folded(self, database: Database) -> Iterator[dict[str, S]]:
        """Every stream's state by its name, in chunks."""
        streams = log.read_streams(database, self.prefix)
        while chunk := {each[0].stream: self.fold(each) for each in islice(streams, _CHUNK)}:
            yield chunk

    def differing(self, database: Database, states: dict[str, S]) -> list[str]:
        """The streams whose row is missing, or says something else."""
        query = f"""SELECT ordinality FROM {self._rows.format("%s")} WITH ORDINALITY wanted
                    WHERE NOT EXISTS (SELECT FROM jobledger.{self.name} stored WHERE {self._its}
                    AND to_jsonb(stored) = to_jsonb(wanted) - 'ordinality' OFFSET 0)"""
        names, rows = list(states), self._encode(states.values()).decode()
        return [names[place - 1] for (place,) in database.rows(query, [rows])]

    def strays(self, database: Database, remove: bool) -> list[str]:
        """The streams that the table has rows for, and the log does not have."""
        stream = f"'{self.prefix}' || concat_ws('.', {', '.join(self._key)})"
        where = f"""FROM jobledger.{self.name} WHERE NOT EXISTS (SELECT FROM jobledger.ledger_events
                    WHERE originator_id = {stream} AND originator_version = 1)"""
        query = f"DELETE {where} RETURNING {stream}" if remove else f"SELECT {stream} {where}"
        return [name for (name,) in database.rows(query)]
