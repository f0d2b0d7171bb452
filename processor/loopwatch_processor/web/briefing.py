"""All that is shown of one incident."""

from typing import NamedTuple

from msgspec.structs import replace

from loopwatch_core.model.findings import rank
from loopwatch_core.vocabulary import UNKNOWN
from loopwatch_processor.common.codes import is_tag
from loopwatch_processor.compare.measures import TYPES
from loopwatch_processor.incidents.model import Coincidence, Incident
from loopwatch_processor.store.rows import Filter, StoredChain, StoredFinding, StoredStep
from loopwatch_processor.store.store import Store
from loopwatch_processor.web.advice import NextSteps, advice_on, message_of
from loopwatch_processor.web.plot import Plot, plot_of_incident


class Briefing(NamedTuple):
    incident: Incident
    name: str  # of its step, or of the agent whose runs it is about
    unit: str  # what its rates are a share of
    plot: Plot | None
    advice: NextSteps
    chain_id: str  # empty if none is stored
    step: StoredStep | None  # this and the next two are from the first bad chain
    finding: StoredFinding | None
    evidence: str

    @property
    def changes(self) -> list[Coincidence]:
        """For each of version, model and policy, the arrival that is closest before it began."""
        began = self.incident.began
        closest_last = sorted(self.incident.changed, key=lambda each: (each.at <= began, -abs(each.at - began)))
        return list({each.what: each for each in closest_last}.values())

    @property
    def seen(self) -> str:
        """What the first bad chain shows of the cause. That a call failed or found nothing, the title says already."""
        found = self.finding
        return message_of(found) if found and (found.labels.reason or not is_tag(found.labels.code)) else ""


def brief(store: Store, incident: Incident) -> Briefing:
    chain = store.chain(incident.first_trace_id) if incident.first_trace_id else None
    finding, step = _in_the_chain(incident, chain) if chain else (None, None)
    if step is None and (other := _of_a_symptom(store, incident)):
        chain, (finding, step) = other, _in_the_chain(incident, other)
    said = (each.evidence for each in (chain.signals if chain else ()) if step and each.step_id == step.step_id)
    reason = incident.value if incident.measure == "reason" else step.reason if step else ""
    return Briefing(
        incident,
        f"{incident.agent}'s {incident.kind}" if incident.step == UNKNOWN else incident.step or incident.agent,
        TYPES[incident.measure].unit if incident.measure in TYPES else "runs",
        plot_of_incident(incident),
        advice_on(incident, finding, reason),
        chain.trace_id if chain else "",
        step,
        finding,
        next(said, ""),
    )


def _of_a_symptom(store: Store, incident: Incident) -> StoredChain | None:
    """A run in which only a result changed leaves no chain. The first in which that did harm has one."""
    codes = tuple(each.value for each in incident.symptoms if each.measure == "finding" and each.step == incident.step)
    codes += ("FDB-008",) * (incident.measure == "trimmed")
    where = Filter(service=incident.service, environment=incident.environment, agent=incident.agent, step=incident.step)
    found = store.first_finding(replace(where, codes=codes, since=incident.began)) if codes else None
    return store.chain(found.trace_id) if found else None


def _in_the_chain(incident: Incident, chain: StoredChain) -> tuple[StoredFinding | None, StoredStep | None]:
    """The finding that is closest to the incident's cause, and its step."""
    name = incident.step or incident.agent
    steps = {step.step_id: step for step in chain.steps if (step.agent, step.name) == (incident.agent, name)}
    # That a failure was ignored or repeated follows from it, and says nothing of why the step fails.
    follows = ("FDB-009", "FDB-010", "FDB-011", "FDB-012") if incident.measure in ("failed", "reason") else ()
    finding = min(
        (each for each in chain.findings if each.step_id in steps and each.labels.code not in follows),
        key=lambda each: (each.labels.code != incident.value, rank(each.labels.code)),
        default=None,
    )
    if finding is not None:
        return finding, steps[finding.step_id]
    return None, next((step for step in steps.values() if step.outcome in ("failed", "blocked", "empty")), None)
