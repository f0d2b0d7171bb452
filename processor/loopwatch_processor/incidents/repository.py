"""The incidents in the store, and the outbox of their changes."""

import re
from collections.abc import Iterable
from typing import Final

import msgspec
from sqlalchemy import BigInteger, Column, ColumnElement, Connection, Index, LargeBinary, Table, Text, or_, select

from loopwatch_core.errors import UsageError
from loopwatch_processor.incidents.model import ID_DIGITS, Incident, IncidentState, by_urgency
from loopwatch_processor.store.database import Database, storable
from loopwatch_processor.store.rows import clamped
from loopwatch_processor.store.schema import ROW_ID, metadata, required

_ID: Final = re.compile(rf"[0-9a-f]{{4,{ID_DIGITS}}}")

incidents = Table(
    "incidents",
    metadata,
    Column("id", Text, primary_key=True),
    *required(Text, "service", "environment", "step", "state"),
    *required(BigInteger, "began"),
    Column("resolved", BigInteger),
    Column("muted_until", BigInteger),
    *required(LargeBinary, "document"),
    Index("incidents_by_end", "resolved"),
)

# The incident as it was after each change of state, written in the transaction that made the change.
outbox = Table(
    "incident_outbox",
    metadata,
    Column("id", ROW_ID, primary_key=True),
    *required(Text, "incident"),
    *required(BigInteger, "at"),
    *required(LargeBinary, "document"),
    sqlite_autoincrement=True,  # or an id would be given again once the table was empty
)

decode_incident: Final = msgspec.msgpack.Decoder(Incident).decode


class NoSuchIncident(UsageError):
    """The error for an id that no incident has."""


class Incidents:
    """Reads and writes incidents. People change them through `IncidentOperations`."""

    def __init__(self, database: Database) -> None:
        self.database = database

    def find(
        self,
        state: IncidentState | None = None,
        *,
        service: str | None = None,
        environment: str | None = None,
        step: str | None = None,
        since: int | None = None,
        until: int | None = None,
        limit: int = 50,
    ) -> list[Incident]:
        """The most urgent first. With `since` or `until`, those that were going on at some time between them."""
        column = incidents.c
        given = {"state": state, "service": service, "environment": environment, "step": step}
        conditions = [column[name] == storable(value) for name, value in given.items() if value is not None]
        if until is not None:
            conditions.append(column.began < clamped(until))
        ended = select(column.document).where(*conditions, column.resolved >= clamped(since or 0))
        with self.database.read() as connection:
            found = self.where(connection, column.resolved.is_(None), *conditions)
            found += map(decode_incident, connection.scalars(ended.order_by(column.resolved.desc()).limit(limit)))
        return sorted({each.id: each for each in found}.values(), key=by_urgency)[:limit]

    def unresolved(self) -> list[Incident]:
        with self.database.read() as connection:
            return self.where(connection, incidents.c.resolved.is_(None))

    def get(self, given_id: str) -> Incident:
        """By its id, or by the start of it."""
        with self.database.read() as connection:
            return self.one(connection, given_id)

    def one(self, connection: Connection, given_id: str, lock: bool = False) -> Incident:
        digits = given_id.strip().lower()
        if not _ID.fullmatch(digits):
            raise UsageError(
                f"{given_id[:40]!r} is not an incident's id: that is {ID_DIGITS} hex digits, or at least the first 4."
            )
        starts_so = incidents.c.id.between(digits.ljust(ID_DIGITS, "0"), digits.ljust(ID_DIGITS, "f"))
        found = self.where(connection, starts_so, lock=lock)
        if not found:
            raise NoSuchIncident(f"There is no incident {digits}. `loopwatch incidents` shows the ids.")
        if len(found) > 1:
            raise UsageError(f"Several incidents start with {digits}. Give more of the id.")
        return found[0]

    def where(self, connection: Connection, *conditions: ColumnElement[bool], lock: bool = False) -> list[Incident]:
        """With `lock`, nobody else changes them until the transaction ends."""
        query = select(incidents.c.document).where(*conditions).order_by(incidents.c.id)
        return list(map(decode_incident, connection.scalars(query.with_for_update() if lock else query)))

    def lock_recent(self, connection: Connection, ids: Iterable[str], resolved_since: int) -> list[Incident]:
        """Those that are going on or may reopen, and those with these ids."""
        column = incidents.c
        may_reopen = or_(column.resolved >= resolved_since, column.muted_until.is_not(None))
        found = self.where(connection, or_(column.resolved.is_(None), may_reopen), lock=True)
        for other in sorted(set(ids) - {each.id for each in found}):
            found += self.where(connection, column.id == other, lock=True)
        return found

    def save(self, connection: Connection, incident: Incident, is_news: bool = False) -> None:
        """`is_news` is whether the last entry of its history is to be told."""
        document = msgspec.msgpack.encode(incident)
        row = {name: getattr(incident, name) for name in incidents.c.keys() if name != "document"}  # noqa: SIM118
        row |= {name: storable(row[name]) for name in ("service", "environment", "step")} | {"document": document}
        upsert = self.database.insert(incidents).values(row).on_conflict_do_update(index_elements=["id"], set_=row)
        connection.execute(upsert)
        if is_news:
            at = incident.history[-1].at
            connection.execute(outbox.insert().values(incident=incident.id, at=at, document=document))
