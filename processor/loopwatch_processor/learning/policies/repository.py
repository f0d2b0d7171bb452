"""The tables of policies, which this module reads, writes and keeps bounded.

Times are in nanoseconds, and version 0 is the default in the agent's code.
"""

from collections.abc import Callable, Sequence
from typing import Any, Final

from msgspec.structs import asdict, replace
from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    ColumnElement,
    Connection,
    Double,
    Integer,
    Row,
    Table,
    Text,
    delete,
    func,
    select,
    update,
)

from loopwatch_core.errors import UsageError
from loopwatch_processor.learning.policies.model import Canary, PolicyChange, PolicyState, PolicyTarget, PolicyVersion
from loopwatch_processor.store.database import Database, storable
from loopwatch_processor.store.schema import ROW_ID, metadata, required, series

# A name's numbers run across all services, so that NAME@VERSION always means one value.
versions = Table(
    "policy_versions",
    metadata,
    Column("name", Text, primary_key=True),
    Column("number", Integer, primary_key=True),
    *required(Text, "value", "service", "environment", "who", "why", "answers"),
    *required(Boolean, "is_json"),
    *required(BigInteger, "at", "signal_at"),
)

states = Table(
    "policy_states",
    metadata,
    *(Column(name, Text, primary_key=True) for name in ("service", "environment", "name")),
    *required(Integer, "current", "canary"),
    *required(Text, "earlier"),
    *required(BigInteger, "since", "began", "until"),
    *required(Double, "share"),
    *required(Boolean, "expired"),
)

changes = Table(
    "policy_changes",
    metadata,
    Column("id", ROW_ID, primary_key=True),
    *required(BigInteger, "at"),
    *required(Text, "service", "environment", "name", "action", "who", "why", "result"),
    *required(Integer, "number"),
)


MOST_POLICIES: Final = 500
KEPT_VERSIONS: Final = 200  # of each name, besides those that are in force or that a rollback may return to
KEPT_CHANGES: Final = 1_000  # of each policy

Step = Callable[[PolicyState], tuple[PolicyState, Sequence[PolicyChange]]]


class PolicyRecords:
    """The stored versions, states and history of policies."""

    def __init__(self, database: Database) -> None:
        self.database = database

    def states(self, name: str | None = None) -> list[PolicyState]:
        with self.database.read() as connection:
            return _states(connection, _matching(states, name=name))

    def version(self, name: str, number: int) -> PolicyVersion | None:
        with self.database.read() as connection:
            return _version(connection, name, number)

    def newest_number(self, name: str) -> int:
        with self.database.read() as connection:
            return _newest_number(connection, name)

    def history(self, limit: int | None = None, since: int = 0, **wanted: str | int | None) -> list[PolicyChange]:
        """Newest first. `wanted` names columns, and None matches anything."""
        query = select(changes).where(changes.c.at >= since, *_matching(changes, **wanted))
        with self.database.read() as connection:
            rows = connection.execute(query.order_by(changes.c.id.desc()).limit(limit))
            return [
                PolicyChange(_target(row), row.number, row.action, row.at, row.who, row.why, row.result) for row in rows
            ]

    def places_seen(self) -> set[tuple[str, str]]:
        """The services and environments that have sent runs."""
        query = select(series.c.service, series.c.environment).where(series.c.what == "run").distinct()
        with self.database.read() as connection:
            return {(row.service, row.environment) for row in connection.execute(query)}

    def add(self, version: PolicyVersion) -> PolicyVersion:
        """Gives it the next number."""
        target = PolicyTarget(version.service, version.environment, version.name)
        with self.database.write() as connection:
            self._locked(connection, target)
            while True:  # another service may take the number first
                version = replace(version, number=_newest_number(connection, version.name) + 1)
                connection.execute(self.database.insert(versions).values(asdict(version)).on_conflict_do_nothing())
                if _version(connection, version.name, version.number) == version:
                    break
            _note(connection, PolicyChange(target, version.number, "added", version.at, version.who, version.why))
            _forget_old_versions(connection, version)
        return version

    def change(self, target: PolicyTarget, step: Step) -> Sequence[PolicyChange]:
        """The step sees the latest state, and no other replica or command changes it meanwhile."""
        with self.database.write() as connection:
            state, made = step(self._locked(connection, target))
            connection.execute(update(states).where(*_matching(states, **target._asdict())).values(_row(state)))
            for change in made:
                _note(connection, change)
        return made

    def _locked(self, connection: Connection, target: PolicyTarget) -> PolicyState:
        query = select(states).where(*_matching(states, **target._asdict())).with_for_update()
        if connection.execute(query).first() is None:
            if connection.execute(select(func.count()).select_from(states)).scalar_one() >= MOST_POLICIES:
                raise UsageError(f"A store holds at most {MOST_POLICIES} policies.")
            connection.execute(self.database.insert(states).values(_row(PolicyState(target))).on_conflict_do_nothing())
        return _state(connection.execute(query).one())


def _matching(table: Table, **wanted: str | int | None) -> list[ColumnElement[bool]]:
    given = {name: storable(value) if isinstance(value, str) else value for name, value in wanted.items()}
    return [table.c[name] == value for name, value in given.items() if value is not None]


def _version(connection: Connection, name: str, number: int) -> PolicyVersion | None:
    row = connection.execute(select(versions).where(*_matching(versions, name=name, number=number))).mappings().first()
    return PolicyVersion(**row) if row else None


def _newest_number(connection: Connection, name: str) -> int:
    return connection.execute(select(func.max(versions.c.number)).where(*_matching(versions, name=name))).scalar() or 0


def _note(connection: Connection, change: PolicyChange) -> None:
    fields = asdict(change) | change.target._asdict() | {"who": storable(change.who), "why": storable(change.why)}
    connection.execute(changes.insert().values({name: value for name, value in fields.items() if name != "target"}))
    its = _matching(changes, **change.target._asdict())
    first_to_go = select(changes.c.id).where(*its).order_by(changes.c.id.desc()).offset(KEPT_CHANGES).limit(1)
    if (last := connection.execute(first_to_go).scalar()) is not None:
        connection.execute(delete(changes).where(*its, changes.c.id <= last))


def _forget_old_versions(connection: Connection, newest: PolicyVersion) -> None:
    in_use = [
        number
        for state in _states(connection, [states.c.name == newest.name])
        for number in (state.current, *state.earlier, state.canary.number if state.canary else state.current)
    ]
    is_old = versions.c.number <= newest.number - KEPT_VERSIONS
    connection.execute(delete(versions).where(versions.c.name == newest.name, is_old, versions.c.number.not_in(in_use)))


def _states(connection: Connection, conditions: Sequence[ColumnElement[bool]]) -> list[PolicyState]:
    return sorted(map(_state, connection.execute(select(states).where(*conditions))), key=lambda state: state.target)


def _target(row: Row[Any]) -> PolicyTarget:
    return PolicyTarget(row.service, row.environment, row.name)


def _state(row: Row[Any]) -> PolicyState:
    canary = Canary(row.canary, row.share, row.began, row.until) if row.until else None
    return PolicyState(_target(row), row.current, tuple(map(int, row.earlier.split())), row.since, row.expired, canary)


def _row(state: PolicyState) -> dict[str, Any]:
    canary = state.canary or Canary(0, 0.0, 0, 0)
    return state.target._asdict() | {
        "current": state.current,
        "earlier": " ".join(map(str, state.earlier)),
        "since": state.since,
        "expired": state.expired,
        "canary": canary.number,
        "share": canary.share,
        "began": canary.began,
        "until": canary.until,
    }
