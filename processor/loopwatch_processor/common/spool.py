"""Sorts more than memory holds, in a temporary file that has no name and so ends with the process."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import groupby
from operator import itemgetter
from typing import Final, Generic, TypeVar

import msgspec

from loopwatch_core.errors import UsageError

T = TypeVar("T")

_SETUP: Final = """
    PRAGMA journal_mode = OFF; PRAGMA secure_delete = OFF;
    CREATE TABLE places (key BLOB, place INTEGER); CREATE TABLE items (item BLOB)
"""
_IN_ORDER: Final = """
    SELECT key, row FROM (SELECT key, rowid AS row, min(place) OVER (PARTITION BY key) AS first FROM places)
    ORDER BY first, key, row
"""

_encode = msgspec.msgpack.Encoder().encode


class Spool(Generic[T]):
    """Takes items in any order, and gives them back once."""

    def __init__(self, kind: type[T]) -> None:
        self.count = 0
        self._decode = msgspec.msgpack.Decoder(kind).decode
        self._database: sqlite3.Connection | None = None

    def add(self, item: T, place: int, key: bytes = b"") -> None:
        """Items with one key stay together, at the lowest of their places."""
        self.count += 1
        with _disk_errors():
            if self._database is None:
                self._database = sqlite3.connect("")
                self._database.executescript(_SETUP)
            self._database.execute("INSERT INTO places VALUES (?, ?)", (key or self.count, min(place, 2**63 - 1)))
            self._database.execute("INSERT INTO items VALUES (?)", (_encode(item),))

    def take(self) -> Iterator[list[T]]:
        """The items of each key, by place."""
        database, self._database, self.count = self._database, None, 0
        if database is None:
            return
        with _disk_errors(), closing(database):
            for _, rows in groupby(database.execute(_IN_ORDER), itemgetter(0)):
                found = (database.execute("SELECT item FROM items WHERE rowid = ?", row[1:]) for row in rows)
                yield [self._decode(each.fetchone()[0]) for each in found]


@contextmanager
def _disk_errors() -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        raise UsageError(f"A temporary file failed ({error}). Set TMPDIR to a folder with room.") from error
