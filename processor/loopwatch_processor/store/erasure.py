"""Erases conversations from the store, and records a digest of each for the processors that may hold more of it."""

import hashlib
import time
from collections.abc import Collection, Mapping
from typing import Final

from sqlalchemy import Table, delete, func, select

from loopwatch_core.errors import UsageError
from loopwatch_processor.common.nanoseconds import SECOND
from loopwatch_processor.store import schema
from loopwatch_processor.store.database import Database, StoreError, storable
from loopwatch_processor.store.rows import LATEST, in_batches

_LONGEST_ID: Final = 200  # as the pipeline cuts it
_CLOCK_SKEW: Final = 60 * SECOND  # an agent's clock may be ahead of ours

# For a conversation's digest, the time up to which its steps are erased. The conversation may go on afterwards.
Erased = Mapping[bytes, int]


def digest_of(conversation: str) -> bytes:
    return hashlib.sha256(storable(conversation[:_LONGEST_ID]).encode()).digest()


def erase(database: Database, conversations: Collection[str]) -> int:
    """Removes every row of these conversations' traces, also from SQLite's files. Returns the number of traces."""
    if not conversations or not all(each.strip() for each in conversations):
        raise UsageError("Give the id of the conversation to erase. It cannot be empty.")
    digests = sorted(set(map(digest_of, conversations)))
    insert = database.insert(schema.erasures)
    with database.write() as connection:
        connection.execute(
            insert.on_conflict_do_update(index_elements=["digest"], set_={"at": insert.excluded.at}),
            [{"digest": digest, "at": time.time_ns()} for digest in digests],
        )
    traces = _remove(database, dict.fromkeys(digests, LATEST))
    _overwrite(database)  # even if no row was found, since an earlier attempt may have failed here
    return traces


def recorded(database: Database) -> Erased:
    with database.read() as connection:
        return {row.digest: row.at + _CLOCK_SKEW for row in connection.execute(select(schema.erasures))}


def erase_again(database: Database, erased: Erased) -> None:
    """For what was on its way to the store when it was erased."""
    if _remove(database, erased):
        _overwrite(database)


def _remove(database: Database, erased: Erased) -> int:
    traces: set[bytes] = set()
    found: set[str] = set()
    with database.read() as connection:
        for table in _tables_with("conversation", "trace_id", "at"):
            column = table.c
            began = select(column.conversation, func.min(column.at)).where(column.conversation != "")
            starts = connection.execute(began.group_by(column.conversation)).all()
            for conversation, start in starts:
                if start <= (until := erased.get(digest_of(conversation), -1)):
                    its_rows = column.conversation == conversation, column.at <= until
                    traces.update(connection.scalars(select(column.trace_id).where(*its_rows)))
                    found.add(conversation)
    traces.discard(b"")  # of evaluations that name only their conversation
    with database.write() as connection:
        for table in _tables_with("conversation", "trace_id", "at"):
            for conversation in found:
                until = erased[digest_of(conversation)]
                connection.execute(delete(table).where(table.c.conversation == conversation, table.c.at <= until))
        for table in _tables_with("trace_id", "stored_at"):
            for some in in_batches(traces):
                connection.execute(delete(table).where(table.c.trace_id.in_(some)))
    return len(traces) or len(found)


def _tables_with(*columns: str) -> list[Table]:
    """Found by their columns, so that a table that is added later is not forgotten."""
    return [table for table in schema.metadata.sorted_tables if all(name in table.c for name in columns)]


def _overwrite(database: Database) -> None:
    database.rewrite_file()
    if not database.empty_log():
        raise StoreError(
            f"The rows are deleted, but a program that is reading {database.description} keeps copies of them "
            "in its write-ahead log. Erase again when it has finished."
        )
