"""Incidents as JSON and as text. The JSON is the same for the command, the API, `analyze` and webhooks."""

from collections.abc import Sequence
from datetime import timezone
from typing import TYPE_CHECKING, Any, Final

from msgspec.structs import asdict

from loopwatch_core.vocabulary import UNKNOWN
from loopwatch_processor.common import periods
from loopwatch_processor.common.codes import title
from loopwatch_processor.common.terminal import plain, table
from loopwatch_processor.common.wording import counted, percent, service_name
from loopwatch_processor.compare.rates import Share
from loopwatch_processor.incidents.model import Incident, Symptom

if TYPE_CHECKING:  # it loads the store, which `analyze` does without
    from loopwatch_processor.incidents.false_alarms import FalseAlarm

_NAME: Final = 48
_SYMPTOMS_SHOWN: Final = 4
_TIMES: Final = ("began", "opened", "last_seen", "resolved", "muted_until")
_TEXTS: Final = ("tenant", "value", "first_trace_id", "caught")
_AS_THEY_ARE: Final = (
    *("id", "service", "environment", "agent", "kind", "step", "measure", "severity", "state"),
    *("summary", "accepted", "usual_limit", "runs", "conversations"),
)


def json_incident(incident: Incident) -> dict[str, Any]:
    return {
        **{name: getattr(incident, name) for name in _AS_THEY_ARE},
        **{name: getattr(incident, name) or None for name in _TEXTS},
        **{name: _time(getattr(incident, name)) for name in _TIMES},
        "title": headline(incident),
        **_shares(incident),
        "series": [{"start": _time(each.start), **_share(Share(each.hits, each.total))} for each in incident.series],
        "changed": [asdict(each) | {"at": _time(each.at)} for each in incident.changed],
        "symptoms": [asdict(each) | {"value": each.value or None} | _shares(each) for each in incident.symptoms],
        "history": [
            {"at": _time(each.at), "event": each.event, "who": each.who or None, "why": each.why or None}
            for each in incident.history
        ],
    }


def json_false_alarm(mark: "FalseAlarm") -> dict[str, Any]:
    return {name: value or None for name, value in mark._asdict().items()} | {"at": _time(mark.at)}


def _time(at: int | None) -> str | None:
    return None if at is None else periods.rfc3339(at)


def _shares(about: Incident | Symptom) -> dict[str, Any]:
    return {"before": _share(about.before), "after": _share(about.after)}


def _share(share: Share) -> dict[str, Any]:
    return {"rate": share.rate if share.total else None, "runs": round(share.total)}


def headline(about: Incident | Symptom) -> str:
    """What got worse, and by how much."""
    usually = f"usually {percent(about.before.rate)}" if about.before.total else "with no past"
    name = f"the {about.kind} of {about.agent}" if about.step == UNKNOWN else about.step or about.agent
    return f"{plain(name, _NAME)}: {plain(about.summary)}, {percent(about.after.rate)} ({usually})"


def whereabouts(incident: Incident) -> str:
    tenant = f", tenant {plain(incident.tenant, _NAME)}" if incident.tenant else ""
    return service_name(plain(incident.service, _NAME), plain(incident.environment, _NAME)) + tenant


def evidence(incident: Incident, zone: timezone | None = None) -> list[tuple[str, str]]:
    """Labelled lines, of which one label may have several."""
    hit = counted(incident.runs, "run")
    if incident.conversations:
        hit += f" in {counted(incident.conversations, 'conversation')}"
    lines = [("where", f"{whereabouts(incident)}, agent {incident.agent}")]
    lines += [("began", periods.local(incident.began, zone=zone)), ("hit", hit)]
    lines += [("failed after", incident.caught), ("first trace", incident.first_trace_id)]
    for each in incident.changed:
        was = f", after {each.before}" if each.before else ""
        lines.append(("changed", f"{each.what} {each.after} came at {periods.local(each.at, zone=zone)}{was}"))
    lines += (("explains", headline(each)) for each in incident.symptoms[:_SYMPTOMS_SHOWN])
    if (more := len(incident.symptoms) - _SYMPTOMS_SHOWN) > 0:
        lines.append(("explains", f"and {more:,} more"))
    return [(label, plain(text)) for label, text in lines if text]


def details(incident: Incident, with_history: bool = True) -> list[str]:
    lines = evidence(incident)
    if incident.muted_until:
        lines.append(("muted until", periods.local(incident.muted_until)))
    for entry in incident.history if with_history else ():
        signed = (f" by {entry.who}" if entry.who else "") + (f": {entry.why}" if entry.why else "")
        lines.append((entry.event, plain(periods.local(entry.at) + signed)))
    heading = f"{incident.id}  {incident.severity}, {incident.state}  {headline(incident)}"
    return [heading, *(f"  {label:<14}{text}" for label, text in lines)]


def incidents_table(found: Sequence[Incident]) -> list[str]:
    rows = [("id", "state", "severity", "began", "service", "runs", "what")]
    for each in found:
        began = periods.local(each.began, with_seconds=False)
        rows.append((each.id, each.state, each.severity, began, whereabouts(each), f"{each.runs:,}", headline(each)))
    return table(rows, "<<<<<><")


def false_alarms_table(marks: Sequence["FalseAlarm"]) -> list[str]:
    rows: list[tuple[str, ...]] = [("false alarm", "service", "tool", "marked", "by", "why")]
    for mark in marks:
        names = (plain(name or "any", _NAME) for name in (mark.service, mark.step))
        at = periods.local(mark.at, with_seconds=False)
        rows.append((title(mark.code), *names, at, plain(mark.who, _NAME), plain(mark.why, 100)))
    return table(rows, "<<<<<<")
