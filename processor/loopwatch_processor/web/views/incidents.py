"""`/` has what got worse, or else whether the quiet can be trusted. `/incidents/ID` has one incident."""

import time
from typing import Final

from werkzeug import Response
from werkzeug.utils import redirect

from loopwatch_core.config import seconds
from loopwatch_core.errors import UsageError
from loopwatch_core.vocabulary import DRILL
from loopwatch_processor.incidents.false_alarms import FalseAlarm
from loopwatch_processor.incidents.model import Incident
from loopwatch_processor.incidents.operations import IncidentOperations
from loopwatch_processor.incidents.repository import Incidents
from loopwatch_processor.store.rows import Filter
from loopwatch_processor.web.briefing import brief
from loopwatch_processor.web.filters import as_typed, filter_of_form
from loopwatch_processor.web.links import url
from loopwatch_processor.web.visit import Route, Tab, Visit
from loopwatch_processor.web.watched import checks_of, narrowed, watched_steps

_DEFAULT_SINCE: Final = "7d"  # of those that are resolved
_MOST_CARDS: Final = 10
_MOST_LISTED: Final = 100


def incidents(visit: Visit) -> Response:
    asked = as_typed(visit, "service", "environment", "since", "until")
    if visit.given("version"):  # only the health figures can be narrowed to one
        return redirect(url("/health", **asked, version=visit.given("version")), 303)
    wanted, problem = filter_of_form(visit, _DEFAULT_SINCE)
    if not (asked["since"] or asked["until"]):
        asked["since"] = _DEFAULT_SINCE
    if wanted is None:
        return visit.page("incidents", 400, asked=asked, choices={"service": [], "environment": []}, problem=problem)
    now, found = time.time_ns(), _found(visit, wanted)
    going_on = [each for each in found if each.state in ("open", "acknowledged")]
    everywhere = watched_steps(visit.store, now)
    steps = narrowed(everywhere, wanted)
    return visit.page(
        "incidents",
        asked=asked,
        choices={
            name: sorted({getattr(step.place, name) for step in everywhere}) for name in ("service", "environment")
        },
        problem="",
        going_on=going_on,
        cards=[brief(visit.store, each) for each in going_on[:_MOST_CARDS]],
        muted=[each for each in found if each.state == "muted"],
        resolved=[each for each in found if each.state == "resolved"],
        is_cut=len(found) == _MOST_LISTED,
        steps=steps,
        checks=checks_of(visit.store, steps, now) if steps else [],
        marks=IncidentOperations(visit.store.database).false_alarms(),
        extent=None if steps else visit.store.extent(),
    )


def _found(visit: Visit, wanted: Filter) -> list[Incident]:
    """One that is going on shows whatever the period, or a link to last week would look as if all were well."""
    found = Incidents(visit.store.database).find(
        service=wanted.service, environment=wanted.environment, since=wanted.since, limit=_MOST_LISTED
    )
    found = [each for each in found if each.resolved is None or wanted.until is None or each.began < wanted.until]
    return [each for each in found if wanted.environment or each.environment != DRILL]


def incident(visit: Visit, incident_id: str) -> Response:
    return _page(visit, Incidents(visit.store.database).get(incident_id))


def change(visit: Visit, incident_id: str, verb: str) -> Response:
    form, operations = visit.request.form, IncidentOperations(visit.store.database)
    before, why = Incidents(visit.store.database).get(incident_id), form.get("why", "").strip()
    try:
        who = visit.signature(form.get("who"))
        length = _length(form.get("for", "")) if verb == "mute" else 0.0
        if verb in ("accept", "false-alarm") and not why:
            raise UsageError("Say why. This lasts, and whoever meets it later will want to know.")
    except UsageError as error:  # shown in the form, with what was typed
        return _page(visit, before, str(error))
    if before.resolved is None or verb == "unmute":
        if verb == "mute":
            operations.mute(before.id, length, who, why)
        elif verb == "false-alarm":
            operations.mark_false_alarm(form.get("code", ""), who, why, service=before.service, step=before.step)
        else:
            getattr(operations, verb)(before.id, who, why)
    after = Incidents(visit.store.database).get(before.id)
    last = after.history[-1]
    is_marked = verb == "false-alarm" and before.resolved is None
    is_a_repeat = last.who == who and last.why.endswith(why)
    if after.revision == before.revision and not (is_marked or is_a_repeat):
        stood = next(each for each in reversed(after.history) if each.event != "muted" or after.state == "muted")
        what_stands = f"It was already {stood.event}" + (f" by {stood.who}" if stood.who else "")
        return visit.too_late(what_stands, stood.why, why, f"/incidents/{after.id}")
    return visit.done(url(f"/incidents/{after.id}", did=verb), who)


def _length(typed: str) -> float:
    try:
        return seconds(typed)
    except ValueError as error:
        raise UsageError(f"The length of a mute {error}.") from error


def _page(visit: Visit, shown: Incident, problem: str = "") -> Response:
    briefing = brief(visit.store, shown)
    code = shown.value if shown.measure == "finding" else briefing.finding.labels.code if briefing.finding else ""
    # A mark is offered only where it would end the incident.
    mark = FalseAlarm(code, shown.service, shown.step, "", "", 0)
    return visit.page(
        "incident",
        400 if problem else 200,
        briefing=briefing,
        code_to_mark=code if code and shown.step and mark.explains(shown) else "",
        problem=problem,
        typed=visit.request.form,
    )


ROUTES: Final = [
    Route("/", incidents, tab=Tab("Incidents", 10, "Incidents", "i")),
    Route("/incidents", incidents, under="/"),
    Route("/incidents/<incident_id>", incident, under="/"),
    Route(
        "/incidents/<incident_id>/<any(acknowledge, mute, unmute, accept, 'false-alarm'):verb>",
        change,
        "POST",
        under="/",
    ),
]
