"""What people do to incidents. The command line, the API and the page all come here."""

import time
from collections.abc import Callable
from typing import Final

from sqlalchemy import Connection, delete

from loopwatch_core.errors import UsageError
from loopwatch_core.model.findings import CATALOGUE
from loopwatch_processor.common.codes import codes_in
from loopwatch_processor.common.nanoseconds import SECOND
from loopwatch_processor.incidents.false_alarms import FalseAlarm, stored_false_alarms
from loopwatch_processor.incidents.model import HistoryEntry, HistoryEvent, Incident
from loopwatch_processor.incidents.repository import Incidents, incidents
from loopwatch_processor.store.database import Database, storable
from loopwatch_processor.store.schema import DAY, false_alarms

LONGEST_MUTE: Final = 90 * DAY
_MAX_NAME: Final = 200
_MAX_NOTE: Final = 2_000


class AlreadyResolved(UsageError):
    """The error for an operation that only an incident which is going on can take."""


class IncidentOperations:
    """Each operation is one transaction, and is recorded with who and why. Repeating one changes nothing."""

    def __init__(self, database: Database, clock: Callable[[], int] = time.time_ns) -> None:
        self._database, self._clock = database, clock
        self._incidents = Incidents(database)

    def acknowledge(self, incident_id: str, who: str, why: str = "") -> Incident:
        """Somebody is on it. It ends a mute, and it still resolves by itself."""
        with self._database.write() as connection:
            incident = self._going_on(connection, incident_id)
            if incident.state != "acknowledged":
                incident.acknowledged, incident.muted_until = True, None
                self._record(connection, incident, "acknowledged", who, why)
        return incident

    def mute(self, incident_id: str, seconds: float, who: str, why: str = "") -> Incident:
        """No alert and no notification for this long, even if it resolves and reopens meanwhile."""
        if not 1 <= seconds <= LONGEST_MUTE:
            raise UsageError(f"A mute lasts from 1s to {LONGEST_MUTE // DAY}d. To end an incident for good, accept it.")
        with self._database.write() as connection:
            incident = self._incidents.one(connection, incident_id, lock=True)
            is_news = incident.state not in ("muted", "resolved")
            incident.muted_until = self._clock() + round(seconds * SECOND)
            self._record(connection, incident, "muted", who, why, is_news)
        return incident

    def unmute(self, incident_id: str, who: str, why: str = "") -> Incident:
        with self._database.write() as connection:
            incident = self._incidents.one(connection, incident_id, lock=True)
            if incident.muted_until:
                incident.muted_until = None
                self._record(connection, incident, "unmuted", who, why, is_news=incident.resolved is None)
        return incident

    def accept(self, incident_id: str, who: str, why: str = "") -> Incident:
        """The change is the new normal: the incident ends, and its measures are compared with their new level."""
        with self._database.write() as connection:
            incident = self._incidents.one(connection, incident_id, lock=True)
            if not incident.accepted:
                _check_going_on(incident)
                incident.accepted, incident.resolved, incident.muted_until = True, self._clock(), None
                self._record(connection, incident, "accepted", who, why)
        return incident

    def false_alarms(self) -> list[FalseAlarm]:
        return stored_false_alarms(self._database)

    def mark_false_alarm(
        self, code: str, who: str, why: str = "", *, service: str | None = None, step: str | None = None
    ) -> FalseAlarm:
        """Findings of this code are wrong, in this service and at this step, or wherever those are not given."""
        mark = FalseAlarm(_code(code), _name(service), _name(step), _who(who), _why(why), self._clock())
        insert = self._database.insert(false_alarms).values(mark._asdict())
        with self._database.write() as connection:
            connection.execute(insert.on_conflict_do_nothing())
            for incident in self._incidents.where(connection, incidents.c.resolved.is_(None), lock=True):
                if mark.explains(incident):
                    incident.resolved = mark.at
                    why_resolved = f"{mark.code} is a false alarm" + (f": {mark.why}" if mark.why else "")
                    self._record(connection, incident, "resolved", who, why_resolved)
        return next((each for each in self.false_alarms() if each.key == mark.key), mark)

    def unmark_false_alarm(self, code: str, *, service: str | None = None, step: str | None = None) -> FalseAlarm:
        key = _code(code), _name(service), _name(step)
        mark = next((each for each in self.false_alarms() if each.key == key), None)
        if mark is None:
            raise UsageError(f"{key[0]} has no such mark. `loopwatch findings false-alarm` lists them.")
        column = false_alarms.c
        with self._database.write() as connection:
            same = column.code == mark.code, column.service == mark.service, column.step == mark.step
            connection.execute(delete(false_alarms).where(*same))
        return mark

    def _going_on(self, connection: Connection, incident_id: str) -> Incident:
        incident = self._incidents.one(connection, incident_id, lock=True)
        _check_going_on(incident)
        return incident

    def _record(
        self, connection: Connection, incident: Incident, event: HistoryEvent, who: str, why: str, is_news: bool = True
    ) -> None:
        incident.record(HistoryEntry(self._clock(), event, _who(who), _why(why)))
        self._incidents.save(connection, incident, is_news)


def _check_going_on(incident: Incident) -> None:
    if incident.resolved is not None:
        raise AlreadyResolved(f"Incident {incident.id} is resolved already. Nothing was changed.")


def _code(given: str) -> str:
    codes = codes_in([given], "code")
    if len(codes) != 1 or codes[0] not in CATALOGUE:
        raise UsageError(f"{given[:40]!r} is not one finding's code. The codes are {', '.join(CATALOGUE)}.")
    return codes[0]


def _name(given: str | None) -> str:
    if given and len(given) > _MAX_NAME:
        raise UsageError(f"A name has at most {_MAX_NAME} characters.")
    return storable((given or "").strip())


def _who(given: str) -> str:
    if not given.strip():
        raise UsageError("Say who you are: every change is recorded with a name.")
    return storable(given.strip()[:_MAX_NAME])


def _why(given: str) -> str:
    return storable(given.strip()[:_MAX_NOTE])
