"""The detector as a job of the processor. It reads what all replicas have stored, and one of them runs it at a time."""

import logging
import time
from bisect import bisect_left
from collections.abc import Callable
from itertools import accumulate
from typing import Final

import msgspec
from sqlalchemy import Connection, delete, func, or_, select

from loopwatch_core.bounded import WarningLimiter
from loopwatch_core.config.tool_rules import Rules
from loopwatch_core.text.fingerprints import digest
from loopwatch_processor.common import limits
from loopwatch_processor.common.nanoseconds import MINUTE, SECOND
from loopwatch_processor.incidents.detector import REOPENS_WITHIN, Detector, Monitors
from loopwatch_processor.incidents.monitor import STALE_AFTER, Monitor, Subject
from loopwatch_processor.incidents.notify import TRIED_FOR, forget_messages
from loopwatch_processor.incidents.render import headline
from loopwatch_processor.incidents.repository import Incidents, incidents
from loopwatch_processor.pipeline.counts import Place
from loopwatch_processor.pipeline.slices import Slice, coarsened, decode_slices
from loopwatch_processor.store.database import Database
from loopwatch_processor.store.rows import in_batches
from loopwatch_processor.store.schema import DAY, incident_monitors, incident_slices

log = logging.getLogger(__name__)

MAX_MONITORS: Final = 50_000
MONITORS_KEPT_FOR: Final = 60 * DAY  # since their step last ran
_ROWS_AT_ONCE: Final = 200
_BYTES_AT_ONCE: Final = 8 << 20
_MONITORS_AT_ONCE: Final = 3_000  # each takes 10 KB while its round lasts
_MOST_SLICES: Final = 500  # in a round, so that the detector does less for each run the further it is behind
_WARN_EVERY: Final = 3600.0
_HELD_BACK: Final = (
    "in %r, %r got worse, but only in spans that came over %d minutes late, so no incident is opened. "
    "Unless that was a backlog, check the agent's clock."
)

_encode: Final = msgspec.msgpack.encode
_decode_monitor: Final = msgspec.msgpack.Decoder(Monitor).decode
_monitors: Final = incident_monitors.c


def _id_of(subject: Subject) -> int:
    return digest(_encode(subject)) >> 1


def _subjects_of(slices: list[Slice]) -> set[Subject]:
    return {
        Subject(Place(each.origin.service, each.origin.environment, each.agent, *step), each.tenant)
        for each in slices
        for step in each.parts
    }


class _StoredMonitors(Monitors):
    """Those with an alarm, those of the slices' steps and of all their agents, and any other that is asked for."""

    def __init__(self, database: Database, slices: list[Slice]) -> None:
        self._database = database
        self._documents: dict[int, bytes] = {}  # as they were read. One that is not stored has an empty one
        with database.read() as connection:
            alarmed = connection.scalars(select(_monitors.id).where(_monitors.alarmed)).all()
        self._read({*alarmed, *map(_id_of, _subjects_of(slices))})
        self._read({_id_of(Subject(subject.place.runs, subject.tenant)) for subject in self})

    def find(self, subject: Subject) -> Monitor | None:
        if subject not in self:
            self._read({_id_of(subject)})
        return self.get(subject)

    def save(self, connection: Connection, now: int) -> None:
        documents = ((_id_of(subject), each, _encode(each)) for subject, each in self.items())
        rows = [
            {"id": key, "alarmed": bool(monitor.alarmed), "stored_at": now, "document": document}
            for key, monitor, document in documents
            if document != self._documents.get(key)
        ]
        insert = self._database.insert(incident_monitors)
        changes = {name: insert.excluded[name] for name in ("alarmed", "stored_at", "document")}
        if rows:
            connection.execute(insert.on_conflict_do_update(index_elements=["id"], set_=changes), rows)

    def _read(self, ids: set[int]) -> None:
        if not (ids := ids - self._documents.keys()):
            return
        self._documents |= dict.fromkeys(ids, b"")
        with self._database.read() as connection:
            for some in in_batches(ids):
                for key, document in connection.execute(
                    select(_monitors.id, _monitors.document).where(_monitors.id.in_(some))
                ):
                    try:
                        monitor = _decode_monitor(document)
                    except msgspec.DecodeError as error:
                        log.error("a step's past cannot be read, and is learned afresh; please report this: %s", error)
                    else:
                        self[monitor.subject], self._documents[key] = monitor, document


class Detection:
    """Each round is one transaction, so a slice counts once, and a change of state is stored with its message."""

    def __init__(self, database: Database, rules: Rules, clock: Callable[[], int] = time.time_ns) -> None:
        self.errors = 0
        self._database, self.rules, self._clock = database, rules, clock
        self._incidents = Incidents(database)
        self._warnings = WarningLimiter(_WARN_EVERY)

    def has_work(self) -> bool:
        is_followed = or_(incidents.c.resolved.is_(None), incidents.c.muted_until.is_not(None))
        waiting = select(incident_slices.c.id), select(incidents.c.id).where(is_followed)
        with self._database.read() as connection:
            return any(connection.execute(query.limit(1)).first() for query in waiting)

    def catch_up(self) -> None:
        while self._round():
            log.debug("the detector of incidents is catching up")

    def forget(self, max_age: float) -> None:
        """Removes the incidents that ended longer ago than this, and the monitors of steps that are gone."""
        now, at_rest = self._clock(), ~_monitors.alarmed
        oldest = select(_monitors.id).where(at_rest).order_by(_monitors.stored_at.desc()).offset(MAX_MONITORS)
        is_over = incidents.c.resolved < now - max(round(max_age * SECOND), REOPENS_WITHIN)
        with self._database.write() as connection:
            connection.execute(delete(incidents).where(is_over, incidents.c.muted_until.is_(None)))
            forget_messages(connection, now - 2 * TRIED_FOR * SECOND)
            connection.execute(delete(incident_monitors).where(_monitors.stored_at < now // SECOND - MONITORS_KEPT_FOR))
            if connection.execute(delete(incident_monitors).where(_monitors.id.in_(oldest))).rowcount:
                limits.hit("monitors")

    def _round(self) -> bool:
        """Whether more may wait. The slow part comes before the transaction, so the store's writer does not wait."""
        ids, slices, has_more = self._next_slices()
        now, monitors = self._clock(), _StoredMonitors(self._database, slices)
        detector = Detector(self.rules, monitors)
        for each in slices:
            try:
                detector.see(each, now)
            except (ArithmeticError, ValueError):  # or the same slice would stop every round
                self.errors += 1
                log.exception("some runs of %s could not be tested; please report this", each.origin.service)
        with self._database.write() as connection:
            taken = delete(incident_slices).where(incident_slices.c.id.in_(ids))
            if connection.execute(taken).rowcount != len(ids):
                log.info("another replica has taken over the detection of incidents")
                connection.rollback()
                return False
            self._review(connection, detector, now)
            monitors.save(connection, now // SECOND)
        return has_more

    def _next_slices(self) -> tuple[list[int], list[Slice], bool]:
        """The ids of the oldest rows, as many as a round may hold in memory, their slices, and whether more wait."""
        column = incident_slices.c
        oldest = select(column.id, func.length(column.slices)).order_by(column.id).limit(_ROWS_AT_ONCE)
        with self._database.read() as connection:
            sizes = connection.execute(oldest).all()
            fitting = sizes[: bisect_left(list(accumulate(size for _, size in sizes)), _BYTES_AT_ONCE) + 1]
            wanted = select(column.id, column.slices).where(column.id.in_([key for key, _ in fitting]))
            rows = connection.execute(wanted.order_by(column.id)).all() if fitting else []
        ids: list[int] = []
        slices: list[Slice] = []
        subjects: set[Subject] = set()
        for key, encoded in rows:
            ids.append(key)
            slices += (more := self._decoded(encoded))
            subjects |= _subjects_of(more)
            if len(subjects) >= _MONITORS_AT_ONCE:
                break
        return ids, coarsened(slices, _MOST_SLICES), len(ids) < len(sizes) or len(sizes) == _ROWS_AT_ONCE

    def _review(self, connection: Connection, detector: Detector, now: int) -> None:
        named = {watch.alarm.incident for each in detector.monitors.values() for watch in each.alarmed if watch.alarm}
        recent = self._incidents.lock_recent(connection, named - {""}, now - REOPENS_WITHIN)
        detector.incidents = {each.id: each for each in recent}
        before = {each.id: _encode(each) for each in recent}
        detector.review(now)
        for place in detector.held_back():
            if self._warnings.allows(place.service, now=now / SECOND):
                log.warning(_HELD_BACK, place.service, place.step or place.agent, STALE_AFTER // MINUTE)
        for incident in detector.news:
            self._incidents.save(connection, incident, is_news=True)
            log.info("incident %s %s: %s", incident.id, incident.history[-1].event, headline(incident))
        for incident in detector.incidents.values():
            if _encode(incident) != before.get(incident.id):
                self._incidents.save(connection, incident)

    def _decoded(self, slices: bytes) -> list[Slice]:
        try:
            return decode_slices(slices)
        except msgspec.DecodeError as error:
            self.errors += 1
            log.error("some runs cannot be read back, and are not tested for incidents; please report this: %s", error)
            return []
