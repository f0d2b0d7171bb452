"""Where a reflection starts: each open incident calls for a change, and has a proposal."""

from collections.abc import Container, Iterable
from typing import Final

from msgspec.structs import replace

from loopwatch_core.vocabulary import DRILL
from loopwatch_processor.common.wording import counted, percent
from loopwatch_processor.incidents.model import Incident, by_urgency
from loopwatch_processor.incidents.repository import Incidents
from loopwatch_processor.learning.admission.checks import AdmissionCheck, Need
from loopwatch_processor.learning.admission.feedback import Place, Signature
from loopwatch_processor.learning.reflect.proposals import Proposal, ProposalEvidence
from loopwatch_processor.learning.reflect.remedies import Agent, remedy_for, remedy_for_measure
from loopwatch_processor.store.rows import Filter
from loopwatch_processor.store.store import Store

_CODES: Final = {
    "failed": "FDB-001",
    "reason": "FDB-001",
    "silent": "FDB-003",
    "empty": "FDB-002",
    "withheld": "FDB-007",
    "shape": "FDB-004",
    "fields_lost": "FDB-004",
    "fields_retyped": "FDB-004",
}


def open_incidents(store: Store, wanted: Filter) -> list[Incident]:
    """The most urgent first."""
    return [
        each
        for each in sorted(Incidents(store.database).unresolved(), key=by_urgency)
        if wanted.service in (None, each.service) and wanted.environment in (None, each.environment)
        if each.environment != DRILL
    ]


def needs_of(incidents: Iterable[Incident]) -> dict[Place, Need]:
    needs: dict[Place, Need] = {}
    for each in incidents:
        reason = f"incident {each.id} is {each.state} ({_problem(each)})"
        needs.setdefault((each.service, each.environment), Need(each.service, each.environment, True, "runs", reason))
    return needs


def with_incidents(
    proposals: list[Proposal], incidents: list[Incident], without_model: Container[Agent], now: int
) -> list[Proposal]:
    """Marks the proposals that answer an incident, and adds one for each incident that no finding tells of."""
    at_step: dict[tuple[str, ...], Incident] = {}
    for each in incidents:
        at_step.setdefault((each.service, each.environment, each.agent, each.step or each.agent), each)
    marked, needs = [], needs_of(incidents)
    for proposal in proposals:
        places = ((proposal.service, proposal.environment, proposal.agent, step) for step in proposal.evidence.steps)
        incident = next((at_step[place] for place in places if place in at_step), None)
        # One whose evidence ended before the incident began is about something else.
        marked.append(
            replace(proposal, incident=incident.id)
            if incident and proposal.last_signal_at >= incident.began
            else proposal
        )
    answered = {proposal.incident for proposal in marked}
    return marked + [
        _propose(each, needs[each.service, each.environment], without_model, now)
        for each in at_step.values()
        if each.id not in answered
    ]


def _problem(incident: Incident) -> str:
    before = f"from {percent(incident.before.rate)}" if incident.before.total else "with no past"
    rates = f"in {percent(incident.after.rate)} of runs, {before}"
    return f"{incident.step or incident.agent}: {incident.summary} {rates}"


def _propose(incident: Incident, need: Need, without_model: Container[Agent], now: int) -> Proposal:
    code = incident.value if incident.measure == "finding" else _CODES.get(incident.measure, "")
    if code == "FDB-001" and incident.kind == "model":
        code = "FDB-019"
    reason = incident.value if incident.measure == "reason" else ""
    step = incident.step or incident.agent
    signature = Signature(incident.service, incident.environment, incident.agent, step, code, reason)
    has_model = signature[:3] not in without_model
    remedy = remedy_for(signature, has_model) if code else remedy_for_measure(signature, incident.measure, has_model)
    traces = [incident.first_trace_id] if incident.first_trace_id else []
    return Proposal(
        id=incident.id,
        service=incident.service,
        environment=incident.environment,
        agent=incident.agent,
        problem=_problem(incident),
        evidence=ProposalEvidence(incident.runs, {"trace": incident.runs}, [step], [code or incident.measure], traces),
        layer=remedy.layer,
        change=remedy.change,
        change_kind=remedy.kind,
        lesson=remedy.lesson,
        expected_effect=f"At most {counted(incident.runs, 'run')} since the incident began would have gone better.",
        score=float(incident.runs),
        checks=[AdmissionCheck("incident", True, "the step is worse than it usually is, by more than chance")],
        need=need,
        first_signal_at=incident.began,
        last_signal_at=incident.last_seen,
        proposed_at=now,
        incident=incident.id,
    )
