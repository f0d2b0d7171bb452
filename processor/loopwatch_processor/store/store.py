"""The store as commands, the page and the API read it."""

from collections.abc import Sequence
from typing import Literal

from loopwatch_core.config import Settings
from loopwatch_processor.store import outcomes, queries
from loopwatch_processor.store.database import Database
from loopwatch_processor.store.reviews import Reviews
from loopwatch_processor.store.rows import (
    Count,
    Filter,
    Labels,
    Page,
    StoredChain,
    StoredEvaluation,
    StoredFinding,
    What,
)


class Store:
    """The read side of the store, and its review queue.

    Thread-safe. A method raises UsageError for a bad id or cursor, and StoreError if the database fails.
    """

    def __init__(self, database: Database) -> None:
        self.database = database
        self.reviews = Reviews(database)

    @classmethod
    def open(cls, settings: Settings) -> "Store":
        """The store that a processor with these settings writes, whether or not it is running."""
        return cls(Database.open(settings, create=False))

    def __enter__(self) -> "Store":
        return self

    def __exit__(self, *_: object) -> None:
        self.database.close()

    def findings(
        self, wanted: Filter, limit: int = 50, after: str | None = None, whole_steps: bool = False
    ) -> Page[StoredFinding]:
        """Newest first. With `whole_steps`, a page runs over its limit to keep one step's findings together."""
        with self.database.read() as connection:
            return queries.findings_page(connection, wanted, limit, after, whole_steps)

    def first_finding(self, wanted: Filter) -> StoredFinding | None:
        """The oldest that is stored with those labels, and not before `since`."""
        with self.database.read() as connection:
            return queries.first_finding(connection, wanted)

    def finding_sample(self, wanted: Filter, limit: int) -> list[tuple[bytes, bytes, Labels]]:
        """The trace, step and labels of the newest findings, which is several times as quick as `findings`."""
        with self.database.read() as connection:
            return queries.finding_sample(connection, wanted, limit)

    def chain(self, trace_id: str) -> StoredChain | None:
        """By its id, or by the start of it. None for an uneventful run, which leaves only counts."""
        with self.database.read() as connection:
            return queries.chain(connection, trace_id)

    def totals(self, wanted: Filter, what: Sequence[What] = ()) -> list[Count]:
        """One for each set of labels. The range is cut to whole minutes, and after a week to whole hours."""
        with self.database.read() as connection:
            return queries.totals(connection, wanted, what)

    def timeline(self, wanted: Filter, width: Literal[60, 3600], what: Sequence[What] = ()) -> list[Count]:
        """One for each set of labels and each minute or hour, oldest first. Minutes are kept for a week."""
        with self.database.read() as connection:
            return queries.timeline(connection, wanted, what, width)

    def history(self, wanted: Filter, what: Sequence[What], width: int, starts: range) -> list[Count]:
        """The timeline of one step, in the periods of that width which begin at those seconds."""
        with self.database.read() as connection:
            return queries.history(connection, wanted, what, width, starts)

    def evaluations(self, wanted: Filter, name: str | None = None, limit: int = 100_000) -> list[StoredEvaluation]:
        """Newest first."""
        with self.database.read() as connection:
            return outcomes.evaluations(connection, wanted, name, limit)

    def extent(self) -> tuple[int, int] | None:
        """The range of time that holds all counts, or None if there are none."""
        with self.database.read() as connection:
            return queries.extent(connection)
