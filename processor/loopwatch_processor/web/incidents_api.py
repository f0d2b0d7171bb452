"""The routes of the JSON API that list incidents, change their state, and mark false alarms."""

from typing import Final

import msgspec
from werkzeug import Response

from loopwatch_core.config import seconds
from loopwatch_core.errors import UsageError
from loopwatch_processor.incidents.model import STATES, Incident
from loopwatch_processor.incidents.operations import IncidentOperations
from loopwatch_processor.incidents.render import json_false_alarm, json_incident
from loopwatch_processor.incidents.repository import Incidents
from loopwatch_processor.web.filters import filter_of, limit_of, refuse_others
from loopwatch_processor.web.visit import Route, Signed, Visit, as_json, as_list


class _MuteBody(Signed):
    duration: str | float | None = msgspec.field(default=None, name="for")


class _FalseAlarmBody(Signed):
    code: str = ""
    service: str | None = None
    tool: str | None = None


def wanted_incidents(visit: Visit) -> list[Incident]:
    """Those that the query asks for."""
    wanted = filter_of(visit)
    return Incidents(visit.store.database).find(
        visit.choice("state", STATES),
        service=wanted.service,
        environment=wanted.environment,
        step=wanted.step,
        since=wanted.since,
        until=wanted.until,
        limit=limit_of(visit),
    )


def incidents(visit: Visit) -> Response:
    refuse_others(visit, "state", "service", "environment", "tool", "since", "until", "limit")
    return as_list(map(json_incident, wanted_incidents(visit)))


def incident(visit: Visit, incident_id: str) -> Response:
    refuse_others(visit)
    return as_json(json_incident(Incidents(visit.store.database).get(incident_id)))


def operate(visit: Visit, incident_id: str, verb: str) -> Response:
    body = visit.body(Signed)
    operation = getattr(IncidentOperations(visit.store.database), verb)
    return as_json(json_incident(operation(incident_id, visit.signature(body.who), body.why or "")))


def mute(visit: Visit, incident_id: str) -> Response:
    body = visit.body(_MuteBody)
    try:
        length = seconds(body.duration)
    except ValueError as error:
        raise UsageError('Say in `for` how long, as in "for": "2h".') from error
    operations = IncidentOperations(visit.store.database)
    return as_json(json_incident(operations.mute(incident_id, length, visit.signature(body.who), body.why or "")))


def false_alarms(visit: Visit) -> Response:
    refuse_others(visit)
    return as_list(map(json_false_alarm, IncidentOperations(visit.store.database).false_alarms()))


def mark_false_alarm(visit: Visit) -> Response:
    body, operations = visit.body(_FalseAlarmBody), IncidentOperations(visit.store.database)
    who = visit.signature(body.who)
    mark = operations.mark_false_alarm(body.code, who, body.why or "", service=body.service, step=body.tool)
    return as_json(json_false_alarm(mark))


def unmark_false_alarm(visit: Visit) -> Response:
    body, operations = visit.body(_FalseAlarmBody), IncidentOperations(visit.store.database)
    return as_json(json_false_alarm(operations.unmark_false_alarm(body.code, service=body.service, step=body.tool)))


ROUTES: Final = [
    Route("/api/v1/incidents", incidents),
    Route("/api/v1/incidents/<incident_id>", incident),
    Route("/api/v1/incidents/<incident_id>/<any(acknowledge, unmute, accept):verb>", operate, "POST"),
    Route("/api/v1/incidents/<incident_id>/mute", mute, "POST"),
    Route("/api/v1/false-alarms", false_alarms),
    Route("/api/v1/false-alarms", mark_false_alarm, "POST"),
    Route("/api/v1/false-alarms/undo", unmark_false_alarm, "POST"),
]
