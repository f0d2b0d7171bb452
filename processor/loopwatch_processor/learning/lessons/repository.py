"""The stored lessons, and what people do to them. Every change is recorded with a name.

Lessons are few and are read all at once, so each is one JSON document; `changed_at` is in nanoseconds. Released blocks
are lessons too. They are read from the review queue itself, so it does not matter what released them.
"""

import hashlib
import re
import time
from collections.abc import Callable, Collection
from typing import Any, Final, Literal

import msgspec
from msgspec.structs import replace
from sqlalchemy import BigInteger, Column, Connection, LargeBinary, Row, Table, Text, delete, select

from loopwatch_core.config import Settings
from loopwatch_core.errors import UsageError
from loopwatch_core.shared.lessons import (
    LONGEST_TEXT,
    Kind,
    Lesson,
    Scope,
    State,
    as_name,
    as_quote,
    one_line,
    state_of,
    weight,
)
from loopwatch_core.vocabulary import DRILL, UNKNOWN
from loopwatch_processor.common.nanoseconds import SECOND
from loopwatch_processor.learning.admission.feedback import Signature
from loopwatch_processor.learning.reflect.proposals import Proposal
from loopwatch_processor.learning.reflect.remedies import remedy_for
from loopwatch_processor.store.database import Database
from loopwatch_processor.store.schema import metadata, required, reviews

lessons = Table(
    "lessons",
    metadata,
    Column("id", Text, primary_key=True),
    *required(BigInteger, "changed_at"),
    *required(LargeBinary, "document"),
)


_LATEST: Final = 1_000


def released_lessons(connection: Connection, now: int, half_life: float) -> list[Lesson]:
    column = reviews.c
    is_feedback = column.state == "released", column.kind == "blocked", column.environment != DRILL
    query = select(*(each for each in column if each.name != "content")).where(*is_feedback)
    found: dict[object, Lesson] = {}
    for row in connection.execute(query.order_by(column.decided_at.desc(), column.id).limit(_LATEST)).all():
        lesson = _lesson_of(row)
        if lesson.scope == "project":
            found.setdefault((row.service, row.environment, lesson.agent, lesson.text), lesson)
        elif state_of(lesson, now, half_life) == "active":
            found[row.id] = _lesson_of(row, connection.scalar(select(column.content).where(column.id == row.id)))
        else:
            found[row.id] = lesson
    return list(found.values())


def _lesson_of(row: Row[Any], content: str | None = None) -> Lesson:
    """Only the conversation that lost the content may get it back. With none, the whole service hears without it."""
    step = as_name(row.step)
    return Lesson(
        id=row.id,
        text=f"What was blocked at {step} was fine: a reviewer has released it."
        if row.conversation
        else f"A guardrail has blocked something at {step} by mistake. If a result is withheld, say so.",
        quote=as_quote(content or ""),
        scope="task" if row.conversation else "project",
        kind="fact",
        source=f"quarantine item {row.id}",
        at=row.decided_at,
        failure=True,
        service=row.service,
        environment=row.environment,
        conversation=row.conversation,
        agent="" if row.feedback_to == UNKNOWN else row.feedback_to,
    )


Action = Literal["confirm", "overturn", "approve"]

MOST_LIVE: Final = 300  # for one project, since each of its agents holds them all
_MOST_KEPT: Final = 5_000
_MOST_EVENTS: Final = 20
_LONGEST_NAME: Final = 200
_KEPT_FOR: Final = 180 * 86400 * SECOND  # since the last change to one that reaches nobody any more
_LIVE: Final = ("active", "unapproved")
_ID: Final = re.compile(r"[0-9a-f]{4,16}")
_DONE: Final = {"confirm": "confirmed", "overturn": "overturned", "approve": "approved"}


class LessonEvent(msgspec.Struct, frozen=True):
    at: int
    action: str
    by: str
    note: str = ""


class StoredLesson(msgspec.Struct, frozen=True):
    """A lesson with the history of its changes."""

    lesson: Lesson
    history: list[LessonEvent] = []


class LessonRepository:
    """The lessons in the store, and the operations on them."""

    def __init__(self, database: Database, settings: Settings, clock: Callable[[], int] = time.time_ns) -> None:
        self._database, self._half_life, self._clock = database, settings.lesson_half_life, clock

    def state_of(self, lesson: Lesson) -> State:
        return state_of(lesson, self._clock(), self._half_life)

    def weight_of(self, lesson: Lesson) -> float:
        return weight(lesson, self._clock(), self._half_life) if self.state_of(lesson) == "active" else 0.0

    def all(self) -> list[StoredLesson]:
        """Newest first."""
        with self._database.read() as connection:
            return self._all(connection)

    def live(self) -> list[StoredLesson]:
        return [entry for entry in self.all() if self.state_of(entry.lesson) in _LIVE]

    def add(
        self,
        text: str,
        by: str,
        *,
        scope: Scope = "project",
        kind: Kind = "inference",
        source: str = "",
        failure: bool = False,
        note: str = "",
        **address: str,
    ) -> StoredLesson:
        """Adding the same again changes nothing, unless it had lapsed. `address` has fields of a Lesson."""
        text, source = _typed("text", text, LONGEST_TEXT), _typed("source", source.strip() or by)
        address = {name: _typed(name, value) for name, value in address.items() if value}
        _check_address(scope, address)
        identity = hashlib.blake2b(repr((scope, text, sorted(address.items()))).encode(), digest_size=6).hexdigest()
        lesson = Lesson(
            id=identity, text=text, scope=scope, kind=kind, source=source, at=self._clock(), failure=failure
        )
        with self._database.write() as connection:
            entries = self._all(connection)
            old = next((entry for entry in entries if entry.lesson.id == identity), None)
            if old is not None and self.state_of(old.lesson) in _LIVE:
                return old
            event = self._event("added", by, note)
            return self._put(connection, entries, replace(lesson, **address), [*(old.history if old else ()), event])

    def accept(self, proposal: Proposal, by: str, text: str = "", note: str = "") -> StoredLesson:
        """The lesson goes where the evidence came from, and no further."""
        agent = "" if proposal.agent == UNKNOWN else proposal.agent
        return self.add(
            text or proposal.lesson or _lesson_for_an_unseen_model(proposal),
            by,
            source=f"proposal {proposal.id}",
            failure=True,
            note=note,
            service=proposal.service,
            environment=proposal.environment,
            agent=agent,
        )

    def change(self, given_id: str, action: Action, by: str, note: str = "") -> StoredLesson | None:
        """By its id, or by the start of it. Making the same change again changes nothing."""
        digits = given_id.strip().lower()
        if not _ID.fullmatch(digits):
            raise UsageError(f"{given_id[:40]!r} is not a lesson's id. `loopwatch lessons list` shows the ids.")
        with self._database.write() as connection:
            connection.execute(select(lessons.c.id).where(lessons.c.id.startswith(digits)).with_for_update()).all()
            entries = self._all(connection)
            found = [entry for entry in entries if entry.lesson.id.startswith(digits)]
            if len(found) > 1:
                raise UsageError(f"Several lessons start with {digits}. Give more of the id.")
            if not found or getattr(found[0].lesson, _DONE[action]):
                return next(iter(found), None)
            changed = _changed(found[0].lesson, action, self._clock())
            return self._put(connection, entries, changed, [*found[0].history, self._event(_DONE[action], by, note)])

    def erase(self, conversations: Collection[str]) -> None:
        """Removes the lessons that belong to these conversations."""
        with self._database.write() as connection:
            for entry in self._all(connection):
                if entry.lesson.conversation and entry.lesson.conversation in conversations:
                    connection.execute(delete(lessons).where(lessons.c.id == entry.lesson.id))

    def _all(self, connection: Connection) -> list[StoredLesson]:
        found = {each.id: StoredLesson(each) for each in released_lessons(connection, self._clock(), self._half_life)}
        for document in connection.scalars(select(lessons.c.document)):
            entry = msgspec.json.decode(document, type=StoredLesson)
            found[entry.lesson.id] = entry
        return sorted(found.values(), key=lambda entry: (-entry.lesson.at, entry.lesson.id))

    def _event(self, action: str, by: str, note: str) -> LessonEvent:
        return LessonEvent(self._clock(), action, _typed("name", by), one_line(note)[:LONGEST_TEXT])

    def _put(
        self, connection: Connection, entries: list[StoredLesson], lesson: Lesson, history: list[LessonEvent]
    ) -> StoredLesson:
        others = [entry for entry in entries if entry.history and entry.lesson.id != lesson.id]
        live = [entry.lesson for entry in others if self.state_of(entry.lesson) in _LIVE]
        rivals = sum(_owner(other) == _owner(lesson) for other in live)
        if not lesson.overturned and (rivals >= MOST_LIVE or len(live) >= _MOST_KEPT):
            raise UsageError(
                f"There is room for {MOST_LIVE} lessons in a project, and {_MOST_KEPT:,} in all. Overturn some."
            )
        # Blocked content stays in the review queue, and goes when its item does.
        entry = StoredLesson(replace(lesson, quote=""), history[-_MOST_EVENTS:])
        row = {"changed_at": self._clock(), "document": msgspec.json.encode(entry)}
        insert = self._database.insert(lessons).values(id=lesson.id, **row)
        connection.execute(insert.on_conflict_do_update(index_elements=["id"], set_=row))
        lapsed = [each for each in others if self.state_of(each.lesson) not in _LIVE]
        lapsed.sort(key=lambda each: -each.history[-1].at)
        too_old = self._clock() - _KEPT_FOR
        gone = [each.lesson.id for at, each in enumerate(lapsed) if at >= _MOST_KEPT or each.history[-1].at < too_old]
        connection.execute(delete(lessons).where(lessons.c.id.in_(gone)))
        return entry


def _owner(lesson: Lesson) -> str:
    return lesson.project or lesson.service


def _changed(lesson: Lesson, action: Action, now: int) -> Lesson:
    if action == "overturn":
        return replace(lesson, overturned=True)
    if lesson.overturned:
        raise UsageError(f"Lesson {lesson.id} was overturned. If it holds after all, add it again.")
    if lesson.scope == "task":
        raise UsageError(f"Lesson {lesson.id} belongs to one task and ends with it. Add a project's lesson instead.")
    if action == "confirm":
        return replace(lesson, confirmed=True)
    return replace(lesson, scope="global", approved=True, at=now, project="", service="", environment="", agent="")


def _check_address(scope: Scope, address: dict[str, str]) -> None:
    if scope == "global":
        if address:
            raise UsageError(f"A global lesson is for everyone, so it can have no {next(iter(address))}.")
    elif not address.keys() & {"project", "service"}:
        raise UsageError("Say which project the lesson is for. Unless `project` is set, that is the service's name.")
    elif (scope == "task") != ("conversation" in address):
        raise UsageError("A task's lesson needs its conversation, and no other lesson can have one.")


def _typed(what: str, text: str, longest: int = _LONGEST_NAME) -> str:
    line = one_line(text)
    if not 0 < len(line) <= longest:
        raise UsageError(f"A lesson's {what} must have 1 to {longest} characters, not {len(line):,}.")
    return line


def _lesson_for_an_unseen_model(proposal: Proposal) -> str:
    """Whoever accepts a proposal that has no lesson knows of a model that the traces do not show."""
    about = proposal.agent, proposal.evidence.steps[0], proposal.evidence.codes[0], ""
    return remedy_for(Signature(proposal.service, proposal.environment, *about)).lesson
