"""The tables through which replicas share breakers, and their queries. Every method may raise StoreError.

In the tables, `name` is a BreakerId as JSON, and `id` its digest.
"""

import secrets
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Final, NamedTuple

import msgspec
from sqlalchemy import BigInteger, Column, Connection, Double, LargeBinary, Table, Text, delete, func, select, update
from xxhash import xxh3_128_digest

from loopwatch_core.breakers.fleet.policy import BreakerId, State
from loopwatch_core.breakers.fleet.states import CLOSED, Breaker
from loopwatch_core.breakers.fleet.windows import Window
from loopwatch_core.vocabulary import ACTIONS
from loopwatch_processor.fleet.breakers.state_cache import Subscriber
from loopwatch_processor.store.database import Database, StoreError, storable
from loopwatch_processor.store.rows import Filter, in_batches
from loopwatch_processor.store.schema import ROW_ID, metadata, required
from loopwatch_processor.store.series import labels_where

# One with no row is closed.
_breakers = Table(
    "breakers",
    metadata,
    Column("id", LargeBinary, primary_key=True),
    *required(BigInteger, "version"),  # random, so that a row made anew is not taken for the old one
    *required(Text, "name", "breaker"),
)

# Each replica writes its own rows, and reads everyone's.
_windows = Table(
    "breaker_windows",
    metadata,
    Column("id", LargeBinary, primary_key=True),
    Column("replica", Text, primary_key=True),
    *required(Text, "name", "buckets"),
    *required(Double, "written_at"),
)

_watchers = Table(
    "breaker_watchers",
    metadata,
    Column("replica", Text, primary_key=True),
    *required(Text, "agents"),
    *required(Double, "written_at"),
)

_changes = Table(
    "breaker_changes",
    metadata,
    Column("id", ROW_ID, primary_key=True),
    *required(Text, "service", "environment", "tool", "key"),
    *required(Double, "at"),
    *required(Text, "previous", "state", "who", "why", "trace_id"),
)


WATCHERS_VALID_FOR: Final = 15.0
_ATTEMPTS: Final = 50
_KEPT_CHANGES: Final = 10_000

_decode_name = msgspec.json.Decoder(BreakerId).decode
_decode_breaker = msgspec.json.Decoder(Breaker).decode
_decode_window = msgspec.json.Decoder(Window).decode
_decode_agents = msgspec.json.Decoder(list[tuple[Subscriber, int]]).decode


class BreakerChange(NamedTuple):
    breaker: BreakerId
    at: float
    previous: State
    state: State
    who: str  # empty if the processor made it
    why: str
    trace_id: str


class BreakerStore:
    def __init__(self, database: Database, on_change: Callable[[BreakerChange, Breaker], None]) -> None:
        self._database = database
        self._on_change = on_change
        self._replica = secrets.token_hex(8)  # new at each start, so the rows from before it still add up

    def fingerprint(self) -> tuple[object, ...]:
        """It differs after any breaker has changed."""
        with self._database.read() as connection:
            return tuple(connection.execute(_FINGERPRINT).one())

    def breakers(self) -> dict[BreakerId, Breaker]:
        with self._database.read() as connection:
            rows = connection.execute(select(_breakers.c.name, _breakers.c.breaker)).all()
        return {_decode_name(name): _decode_breaker(breaker) for name, breaker in rows}

    def change(self, name: BreakerId, step: Callable[[Breaker], Breaker]) -> Breaker:
        """Compare-and-swap: `step` runs again if another thread or replica was quicker."""
        for _ in range(_ATTEMPTS):
            version, before = self._read(name)
            after = step(before)
            if after == before:
                return after
            is_news = (after.state, after.since) != (before.state, before.since)
            change = BreakerChange(name, after.since, before.state, after.state, after.who, after.why, after.trace_id)
            with self._database.write() as connection:
                if not self._swap(connection, name, version, after):
                    continue
                if is_news:
                    _record(connection, change)
            if is_news:
                self._on_change(change, after)
            return after
        raise StoreError(f"The breaker {name} is being changed by too many at once. Try again.")

    def tools_called(self, service: str, environment: str) -> set[str]:
        """As far back as counts are kept. An empty service or environment matches all."""
        with self._database.read() as connection:
            steps = labels_where(connection, Filter(service=service or None, environment=environment or None), "step")
        return {labels.step for labels in steps.values() if labels.kind in ACTIONS}

    def history(self, matching: BreakerId, limit: int) -> list[BreakerChange]:
        """The newest first."""
        columns = _changes.c
        wanted = [columns[part] == storable(value) for part, value in matching._asdict().items() if value]
        with self._database.read() as connection:
            rows = connection.execute(select(_changes).where(*wanted).order_by(columns.id.desc()).limit(limit))
            return [BreakerChange(BreakerId(*row[1:5]), *row[5:]) for row in rows]

    def save_windows(self, windows: Mapping[BreakerId, Window], now: float) -> None:
        if not windows:
            return
        insert = self._database.insert(_windows)
        newer = {"buckets": insert.excluded.buckets, "written_at": insert.excluded.written_at}
        rows = [
            {"id": _id(name), "replica": self._replica, "name": _json(name), "buckets": _json(its), "written_at": now}
            for name, its in windows.items()
        ]
        with self._database.write() as connection:
            connection.execute(insert.on_conflict_do_update(index_elements=["id", "replica"], set_=newer), rows)

    def remove_windows(self, names: Sequence[BreakerId]) -> None:
        columns = _windows.c
        for ids in in_batches(map(_id, names)):
            with self._database.write() as connection:
                connection.execute(delete(_windows).where(columns.replica == self._replica, columns.id.in_(ids)))

    def windows(self, names: Sequence[BreakerId] | None = None) -> dict[BreakerId, list[Window]]:
        """Of all replicas."""
        columns = _windows.c
        wanted = [] if names is None else [columns.id.in_([_id(name) for name in names])]
        with self._database.read() as connection:
            rows = connection.execute(select(columns.name, columns.buckets).where(*wanted)).all()
        found: defaultdict[BreakerId, list[Window]] = defaultdict(list)
        for name, buckets in rows:
            found[_decode_name(name)].append(_decode_window(buckets))
        return dict(found)

    def save_agents(self, agents: Counter[Subscriber], now: float) -> None:
        row = {"agents": _json(list(agents.items())), "written_at": now}
        insert = self._database.insert(_watchers).values(replica=self._replica, **row)
        with self._database.write() as connection:
            connection.execute(insert.on_conflict_do_update(index_elements=["replica"], set_=row))

    def agents_elsewhere(self, now: float) -> Counter[Subscriber]:
        columns = _watchers.c
        is_live = columns.replica != self._replica, columns.written_at > now - WATCHERS_VALID_FOR
        with self._database.read() as connection:
            rows = connection.scalars(select(columns.agents).where(*is_live)).all()
        return sum((Counter(dict(_decode_agents(row))) for row in rows), Counter())

    def forget(self, name: BreakerId, closed_before: float) -> None:
        version, breaker = self._read(name)
        if breaker.state == "closed" and breaker.since < closed_before:
            columns = _breakers.c
            with self._database.write() as connection:
                connection.execute(delete(_breakers).where(columns.id == _id(name), columns.version == version))

    def forget_old(self, counted_before: float, changed_before: float) -> None:
        with self._database.write() as connection:
            connection.execute(delete(_windows).where(_windows.c.written_at < counted_before))
            connection.execute(delete(_watchers).where(_watchers.c.written_at < counted_before - WATCHERS_VALID_FOR))
            surplus = (connection.scalar(select(func.max(_changes.c.id))) or 0) - _KEPT_CHANGES
            connection.execute(delete(_changes).where((_changes.c.id <= surplus) | (_changes.c.at < changed_before)))

    def _read(self, name: BreakerId) -> tuple[int | None, Breaker]:
        columns = _breakers.c
        with self._database.read() as connection:
            row = connection.execute(select(columns.version, columns.breaker).where(columns.id == _id(name))).first()
        return (row.version, _decode_breaker(row.breaker)) if row else (None, CLOSED)

    def _swap(self, connection: Connection, name: BreakerId, version: int | None, breaker: Breaker) -> bool:
        table, new = _breakers, {"version": secrets.randbits(40), "breaker": _json(breaker)}
        if version is None:
            insert = self._database.insert(table).values(id=_id(name), name=_json(name), **new)
            added = connection.execute(insert.on_conflict_do_nothing(), execution_options={"preserve_rowcount": True})
            return added.rowcount == 1
        swap = update(table).where(table.c.id == _id(name), table.c.version == version).values(new)
        return connection.execute(swap).rowcount == 1


_FINGERPRINT: Final = select(func.count(), func.sum(_breakers.c.version))


def _record(connection: Connection, change: BreakerChange) -> None:
    row = change._asdict()
    row |= row.pop("breaker")._asdict()
    texts = {column: storable(value) for column, value in row.items() if isinstance(value, str)}
    connection.execute(_changes.insert().values(row | texts))


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def _id(name: BreakerId) -> bytes:
    return xxh3_128_digest(msgspec.json.encode(name))
