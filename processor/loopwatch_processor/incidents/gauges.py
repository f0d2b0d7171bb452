"""Incidents as metrics, which the alerts and the dashboards read."""

from collections.abc import Iterable
from typing import Final

from loopwatch_processor.common.nanoseconds import SECOND
from loopwatch_processor.common.terminal import plain
from loopwatch_processor.incidents.model import Incident, Symptom
from loopwatch_processor.metrics.catalogue import (
    INCIDENT_BEGAN,
    INCIDENT_COVERS,
    INCIDENT_OPEN,
    INCIDENT_RATE,
    INCIDENT_RUNS,
    Metric,
)
from loopwatch_processor.metrics.series import Labels

_LONGEST_SUMMARY: Final = 120


def gauges_of(incidents: Iterable[Incident]) -> dict[Metric, dict[Labels, float]]:
    """Of the incidents that are going on or were accepted."""
    gauges: dict[Metric, dict[Labels, float]] = {
        metric: {} for metric in (INCIDENT_OPEN, INCIDENT_RATE, INCIDENT_RUNS, INCIDENT_BEGAN, INCIDENT_COVERS)
    }
    for incident in incidents:
        service, state = (incident.service, incident.environment), "accepted" if incident.accepted else incident.state
        parts: list[Incident | Symptom] = [incident, *incident.symptoms]
        gauges[INCIDENT_COVERS] |= {(*service, each.step, _measure(each), state): 1 for each in parts}
        if state not in ("open", "acknowledged"):
            continue
        place = incident.tenant, incident.agent, incident.kind, incident.step
        what = incident.measure, incident.value, plain(incident.summary, _LONGEST_SUMMARY)
        symptoms = ",".join(sorted(set(map(_measure, incident.symptoms))))
        gauges[INCIDENT_OPEN][(*service, *place, *what, symptoms, incident.severity, state, incident.id)] = 1
        named = *service, incident.id
        gauges[INCIDENT_RUNS][named], gauges[INCIDENT_BEGAN][named] = incident.runs, incident.began // SECOND
        shares = {"before": incident.before, "after": incident.after}
        gauges[INCIDENT_RATE] |= {(*named, period): share.rate for period, share in shares.items() if share.total}
    return gauges


def _measure(about: Incident | Symptom) -> str:
    return f"{about.measure}:{about.value}".removesuffix(":")
