"""The review queue: what guardrails blocked, and runs that completed despite a surprise."""

import re
import time
from typing import Any, Final

from sqlalchemy import Connection, Row, func, select, tuple_, update

from loopwatch_core.errors import UsageError
from loopwatch_processor.common.nanoseconds import SECOND
from loopwatch_processor.store.database import Database, storable
from loopwatch_processor.store.rows import Decision, Page, Review, ReviewKind, ReviewState, RuleRecord, read_cursor
from loopwatch_processor.store.schema import reviews

MAX_GROUPS: Final = 20_000  # of a rule's items in one state and service. Only ids in names make so many
_ID: Final = re.compile(r"[0-9a-f]{4,16}")
_MAX_NAME: Final = 200
_MAX_NOTE: Final = 2_000


class AlreadyDecided(UsageError):
    """The error for a review that someone has decided otherwise."""


class Reviews:
    def __init__(self, database: Database) -> None:
        self._database = database

    def page(
        self,
        state: ReviewState = "pending",
        *,
        kind: ReviewKind | None = None,
        rule: str | None = None,
        service: str | None = None,
        conversation: str | None = None,
        limit: int = 50,
        after: str | None = None,
    ) -> Page[Review]:
        """The backlog comes oldest first, as a queue does, and the other states newest first."""
        given = {"kind": kind, "rule": rule, "service": service, "conversation": conversation}
        conditions = [reviews.c[name] == storable(value) for name, value in given.items() if value is not None]
        place, is_queue = tuple_(reviews.c.at, reviews.c.id), state == "pending"
        if after is not None:
            conditions.append(place > read_cursor(after) if is_queue else place < read_cursor(after))
        order = (reviews.c.at, reviews.c.id) if is_queue else (reviews.c.at.desc(), reviews.c.id.desc())
        query = select(reviews).where(reviews.c.state == state, *conditions).order_by(*order).limit(limit + 1)
        with self._database.read() as connection:
            items = list(map(_review, connection.execute(query)))
        return Page(items[:limit], f"{items[limit - 1].at:x}-{items[limit - 1].id}" if len(items) > limit else None)

    def get(self, given_id: str) -> Review | None:
        """By its id, or by the start of it."""
        digits = given_id.strip().lower()
        if not _ID.fullmatch(digits):
            raise UsageError(f"{given_id[:40]!r} is not an item's id: that is 16 hex digits, or at least the first 4.")
        query = select(reviews).where(reviews.c.id.between(digits.ljust(16, "0"), digits.ljust(16, "f"))).limit(2)
        with self._database.read() as connection:
            found = list(map(_review, connection.execute(query)))
        if len(found) > 1:
            raise UsageError(f"Several items start with {digits}. Give more of the id.")
        return found[0] if found else None

    def decide(self, given_id: str, decision: Decision, by: str, note: str = "") -> Review | None:
        """The first decision stands. Making the same one again changes nothing."""
        if (review := self.get(given_id)) is None:
            return None
        record = {"decided_by": storable(by[:_MAX_NAME]), "note": storable(note[:_MAX_NOTE]) or None}
        undecided = update(reviews).where(reviews.c.id == review.id, reviews.c.state.in_(("pending", "expected")))
        with self._database.write() as connection:
            # Retention counts from the decision, or an item that waited long would go as soon as it was released.
            connection.execute(
                undecided.values(state=decision, decided_at=time.time_ns(), stored_at=int(time.time()), **record)
            )
        review = self.get(review.id)
        if review is not None and review.state != decision:
            raise AlreadyDecided(f"Item {review.id} was already {review.state} by {review.decided_by}.")
        return review

    def rules(self) -> list[RuleRecord]:
        """The longest backlog first."""
        group = [reviews.c[name] for name in ("rule", "state", "kind", "service", "environment")]
        query = select(*group, func.count(), func.min(reviews.c.stored_at)).group_by(*group)
        records: dict[tuple[str, ...], RuleRecord] = {}
        with self._database.read() as connection:
            rows = connection.execute(query.order_by(func.count().desc()).limit(MAX_GROUPS))
            for rule, state, kind, service, environment, total, oldest in map(tuple, rows):
                key = service, environment, kind, rule
                record = records.setdefault(key, RuleRecord(*key))
                setattr(record, state, total)
                if state == "pending":
                    record.waiting_since = oldest * SECOND
        return sorted(records.values(), key=lambda record: (-record.pending, record.rule, record.service))


def of_trace(connection: Connection, trace_id: bytes) -> list[Review]:
    return list(map(_review, connection.execute(select(reviews).where(reviews.c.trace_id == trace_id))))


def _review(row: Row[Any]) -> Review:
    fields = {name: getattr(row, name) for name in Review.__struct_fields__}
    return Review(**fields | {name: fields[name].hex() for name in ("trace_id", "step_id", "span_id")})
