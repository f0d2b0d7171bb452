"""Feeds slices to the monitors, and opens, follows and resolves an incident for each change that they find.

It touches no store and reads no clock, so `serve`, `analyze` and the simulation all run the same code.
"""

import hashlib
from collections import defaultdict
from collections.abc import Iterable
from copy import deepcopy
from functools import partial
from typing import Final

from loopwatch_core.config.tool_rules import Rules
from loopwatch_processor.common.nanoseconds import DAY, HOUR, MINUTE
from loopwatch_processor.compare.measures import Measure
from loopwatch_processor.compare.rates import Share
from loopwatch_processor.incidents.model import ID_DIGITS, HistoryEntry, HistoryEvent, Incident, Symptom
from loopwatch_processor.incidents.monitor import Monitor, Subject
from loopwatch_processor.incidents.triage import TOGETHER, ActiveAlarm, causes_first, is_explained, severity_of
from loopwatch_processor.pipeline.counts import Place
from loopwatch_processor.pipeline.slices import Slice

REOPENS_WITHIN: Final = DAY
UNSEEN_FOR: Final = 3 * DAY  # a step that is no longer called cannot recover

_CALM_FOR: Final = 5 * MINUTE
_LONGEST_CALM: Final = 2 * HOUR
_STORM: Final = 5  # incidents of one service that began together. Any more are taken as part of the first
_MAX_SYMPTOMS: Final = 50


class Monitors(dict[Subject, Monitor]):
    """The monitors at hand."""

    def find(self, subject: Subject) -> Monitor | None:
        """A subclass may fetch it from elsewhere."""
        return self.get(subject)


class Detector:
    """Give it the monitors that have an alarm, and the incidents that are going on or may reopen."""

    def __init__(self, rules: Rules, monitors: Monitors | None = None) -> None:
        self.monitors = Monitors() if monitors is None else monitors
        self.incidents: dict[str, Incident] = {}
        self.news: list[Incident] = []  # each as it was after a change of state that is to be told
        self._rules = rules
        self._alarmed = {subject for subject, monitor in self.monitors.items() if monitor.alarmed}

    def see(self, whole: Slice, now: int) -> None:
        scope = whole.origin.service, whole.origin.environment, whole.agent
        for part in sorted(whole.parts.values(), key=lambda part: not part.kind):  # the agent's runs come last
            subject = Subject(Place(*scope, part.kind, part.step), whole.tenant)
            monitor = self.monitors.find(subject) or self._begin(subject)
            monitor.see(whole, part, now)
            if monitor.since_alarm:
                self._alarmed.add(subject)

    def review(self, now: int) -> None:
        """Brings the incidents up to date with the alarms."""
        by_incident: dict[str, list[ActiveAlarm]] = defaultdict(list)
        for active in self._active_alarms():
            by_incident[active.alarm.incident].append(active)
        unplaced = by_incident.pop("", [])
        for incident_id in list(by_incident):
            incident = self.incidents.get(incident_id)
            if incident is None or incident.resolved is not None:  # a person has ended it
                _clear(by_incident.pop(incident_id), as_normal=incident is not None and incident.accepted)
            else:
                by_incident[incident_id].sort(key=causes_first)
                by_incident[incident_id].sort(key=partial(_is_symptom, incident))
        opened = self._place(sorted(unplaced, key=causes_first), by_incident, now)
        for incident in self.incidents.values():
            if incident.muted_until and incident.muted_until <= now:
                incident.muted_until = None
                self._record(incident, "unmuted", now, is_news=incident.resolved is None and incident.id not in opened)
            if alarms := by_incident.get(incident.id):
                self._follow(incident, alarms, opened.get(incident.id), now)
            elif incident.resolved is None and now - incident.last_seen > UNSEEN_FOR:
                self._resolve(incident, [], now, "its step is no longer watched")

    def held_back(self) -> list[Place]:
        """Where there is an alarm that rests on a backlog alone."""
        return [each.measure.place for each in self._active_alarms() if not each.alarm.excursion.live_runs]

    def _begin(self, subject: Subject) -> Monitor:
        monitor = self.monitors[subject] = Monitor(subject)
        place, tenant = subject
        if place.kind == "model" and (runs := self.monitors.find(Subject(place.runs, tenant))):
            before = place._replace(step=runs.latest("model", but=place.step))
            if before.step and (other := self.monitors.find(Subject(before, tenant))):
                monitor.succeed(other)
        return monitor

    def _active_alarms(self) -> list[ActiveAlarm]:
        monitors = [self.monitors[subject] for subject in sorted(self._alarmed)]
        found = [
            ActiveAlarm(monitor, watch, watch.alarm) for monitor in monitors for watch in monitor.alarmed if watch.alarm
        ]
        self._alarmed = {each.monitor.subject for each in found}
        return found

    def _place(
        self, unplaced: list[ActiveAlarm], by_incident: dict[str, list[ActiveAlarm]], now: int
    ) -> dict[str, HistoryEvent]:
        """Gives each new alarm its incident. The first alarm in each list of `by_incident` explains the others."""
        opened: dict[str, HistoryEvent] = {}
        for active in unplaced:
            alarm = active.alarm
            if not alarm.is_live:
                if alarm.recovery.is_proven(alarm.excursion):
                    _clear([active])
            elif self._is_its_own_pace(active) or any(_was_accepted(active, each) for each in self.incidents.values()):
                _clear([active], as_normal=True)
            elif not self._join(active, by_incident):
                incident, opened[incident.id] = self._open(active, now)
                by_incident[incident.id], alarm.incident = [active], incident.id
        for incident_id in list(opened):  # the order of alarms cannot tell which of two steps comes first in a run
            alarms = by_incident.pop(incident_id)
            if opened[incident_id] == "opened" and (cause := _explanation(alarms[0], by_incident)):
                del opened[incident_id], self.incidents[incident_id]
                by_incident[cause] += alarms
                for each in alarms:
                    each.alarm.incident = cause
            else:
                by_incident[incident_id] = alarms
        return opened

    def _is_its_own_pace(self, active: ActiveAlarm) -> bool:
        """A model that is added for other work is not held to the speed of the first."""
        place = active.measure.place
        if (place.kind, active.measure.name) != ("model", "slower"):
            return False
        runs = self.monitors.find(Subject(place.runs, active.tenant))
        return runs is not None and runs.came_beside_another(place.step, active.began)

    def _join(self, active: ActiveAlarm, by_incident: dict[str, list[ActiveAlarm]]) -> bool:
        """Makes it the cause of an incident whose symptom showed first, or else a symptom of one."""
        for incident_id, alarms in by_incident.items():
            is_as_old = active.began <= self.incidents[incident_id].opened + TOGETHER
            if is_as_old and is_explained(alarms[0], active) and not is_explained(active, alarms[0]):
                alarms.insert(0, active)
                active.alarm.incident = incident_id
                return True
        together = [
            incident_id
            for incident_id, (head, *_) in by_incident.items()
            if head.measure.place[:2] == active.measure.place[:2] and abs(head.began - active.began) <= TOGETHER
        ]
        if found := _explanation(active, by_incident) or (together[0] if len(together) >= _STORM else ""):
            by_incident[found].append(active)
            active.alarm.incident = found
        return bool(found)

    def _open(self, head: ActiveAlarm, now: int) -> tuple[Incident, HistoryEvent]:
        place, measure = head.measure.place, head.measure
        for incident in self.incidents.values():
            may_reopen = incident.resolved and (now - incident.resolved <= REOPENS_WITHIN or incident.muted_until)
            if may_reopen and not incident.accepted and _is_part(head, incident):
                incident.resolved, incident.acknowledged, incident.opened = None, False, now
                return incident, "reopened"
        named = repr((place, head.tenant, measure.name, measure.value, head.began)).encode(errors="replace")
        incident_id = hashlib.sha256(named).hexdigest()[:ID_DIGITS]
        incident = Incident(id=incident_id, service=place.service, environment=place.environment, opened=now)
        self.incidents[incident_id] = incident
        return incident, "opened"

    def _follow(self, incident: Incident, alarms: list[ActiveAlarm], opening: HistoryEvent | None, now: int) -> None:
        _widen(alarms)
        self._describe(incident, alarms)
        alarm, severity = alarms[0].alarm, severity_of(alarms, self._rules, now)
        if opening:
            incident.severity = severity
            self._record(incident, opening, now)
        elif alarm.recovery.is_proven(alarm.excursion) and now - alarm.recovery.since >= _calm_needed(
            incident, alarms[0]
        ):
            self._resolve(incident, alarms, now)
        elif now - alarm.last_run > UNSEEN_FOR:
            self._resolve(incident, alarms, now, f"no run has shown how it is for {UNSEEN_FOR // DAY} days")
        elif severity == "page" and incident.severity != "page":
            incident.severity, incident.acknowledged = severity, False
            self._record(incident, "escalated", now)

    def _resolve(self, incident: Incident, alarms: list[ActiveAlarm], now: int, why: str = "") -> None:
        """A symptom that outlives its cause soon raises its alarm again, and then has an incident of its own."""
        _clear(alarms)
        incident.resolved = now
        self._record(incident, "resolved", now, why)

    def _record(self, incident: Incident, event: HistoryEvent, now: int, why: str = "", is_news: bool = True) -> None:
        incident.record(HistoryEntry(now, event, why=why))
        if is_news and not incident.muted_until:
            self.news.append(deepcopy(incident))

    def _describe(self, incident: Incident, alarms: list[ActiveAlarm]) -> None:
        head, *others = alarms
        measure, alarm, excursion = head.measure, head.alarm, head.alarm.excursion
        incident.agent, incident.kind, incident.step = measure.place[2:]
        incident.tenant, incident.measure, incident.value = head.tenant, measure.name, measure.value
        incident.summary, incident.began, incident.last_seen = measure.words, head.began, head.watch.last_hit
        incident.before, incident.after = excursion.before, _while_it_lasted(head)
        incident.usual_limit, incident.series = excursion.limit, alarm.series
        incident.runs, incident.first_trace_id = round(excursion.runs), excursion.first_trace_id.hex()
        incident.conversations = min(incident.runs, head.watch.conversations_hit())
        caught_at, caught = head.monitor.caught
        incident.caught = caught if caught_at >= head.began else ""
        # What came since the step last ran well may be the cause, however long ago that was.
        since = min([head.began - HOUR, *(hour.start for hour in head.watch.usual.hours[-1:])])
        if runs := self.monitors.find(Subject(measure.place.runs, head.tenant)):
            incident.changed = [each for each in runs.arrivals if since <= each.at <= head.began + MINUTE]
        symptoms = {each.measure[:3]: _symptom(each) for each in reversed(others) if each.measure[:3] != measure[:3]}
        incident.symptoms = list(reversed(symptoms.values()))[:_MAX_SYMPTOMS]


def _explanation(symptom: ActiveAlarm, by_incident: dict[str, list[ActiveAlarm]]) -> str:
    return next(
        (key for key, alarms in by_incident.items() if any(is_explained(symptom, each) for each in alarms[:20])), ""
    )


def _widen(alarms: list[ActiveAlarm]) -> None:
    """Once a second tenant has the same fault, the incident is no longer the first one's."""
    same = [each for each in alarms if each.measure[:3] == alarms[0].measure[:3]]
    if len({each.tenant for each in same if each.tenant}) > 1:
        alarms.sort(key=lambda each: bool(each.tenant) or each.measure[:3] != same[0].measure[:3])


def _clear(alarms: Iterable[ActiveAlarm], as_normal: bool = False) -> None:
    for each in alarms:
        each.monitor.clear(each.watch, as_normal)


def _calm_needed(incident: Incident, head: ActiveAlarm) -> int:
    """A short fault may end as quickly. One that keeps coming back has to stay away for longer each time."""
    returns = sum(entry.event == "reopened" for entry in incident.history)
    return (
        min(_LONGEST_CALM, _CALM_FOR << returns) if returns else min(_CALM_FOR, head.alarm.recovery.since - head.began)
    )


def _while_it_lasted(active: ActiveAlarm) -> Share:
    excursion, recovery = active.alarm.excursion, active.alarm.recovery
    if not recovery.is_under_way:
        return excursion.after
    return Share(excursion.hits - recovery.hits, excursion.total - recovery.total)


def _symptom(active: ActiveAlarm) -> Symptom:
    measure = active.measure
    named = *measure.place[2:], measure.name, measure.value, measure.words
    return Symptom(*named, active.alarm.excursion.before, _while_it_lasted(active))


def _is_same(measure: Measure, told: Incident | Symptom) -> bool:
    return (*measure.place[2:], *measure[1:3]) == (told.agent, told.kind, told.step, told.measure, told.value)


def _is_symptom(incident: Incident, active: ActiveAlarm) -> bool:
    return active.tenant != incident.tenant or not _is_same(active.measure, incident)


def _is_of_its_service(active: ActiveAlarm, incident: Incident) -> bool:
    is_its_tenant = not (active.tenant and incident.tenant) or active.tenant == incident.tenant
    return is_its_tenant and active.measure.place[:2] == (incident.service, incident.environment)


def _is_part(active: ActiveAlarm, incident: Incident) -> bool:
    """Whether the incident has had this alarm before. Of a muted one, only the cause counts."""
    told: list[Incident | Symptom] = [incident, *(() if incident.muted_until else incident.symptoms)]
    return _is_of_its_service(active, incident) and any(_is_same(active.measure, each) for each in told)


def _was_accepted(active: ActiveAlarm, incident: Incident) -> bool:
    """Whether it is a symptom, slow to show, of a change that has been accepted."""
    if not (incident.accepted and incident.resolved and _is_of_its_service(active, incident)):
        return False
    measure = active.measure
    is_its_own = measure.name in ("failed", "run_state") and measure.place.step != incident.step
    is_related = measure.place.step == incident.step or measure.place.kind in ("", "agent", "model")
    return is_related and not is_its_own and incident.began - TOGETHER <= active.began <= incident.resolved
