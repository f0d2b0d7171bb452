"""Where each policy stands, for the commands and the page."""

from typing import NamedTuple

from loopwatch_processor.learning.policies.evidence import VersionEvidence, evidence_for_current
from loopwatch_processor.learning.policies.records import PolicyRecords
from loopwatch_processor.learning.policies.rows import PolicyState
from loopwatch_processor.learning.policies.sequential import CanaryTrial
from loopwatch_processor.learning.policies.trials import trial_of


class Standing(NamedTuple):
    state: PolicyState
    evidence: VersionEvidence  # for the current version
    trial: CanaryTrial | None

    @property
    def is_flagged(self) -> bool:
        return self.state.expired and not self.evidence.has_helped


def standing_of(records: PolicyRecords, state: PolicyState) -> Standing:
    trial = trial_of(records.database, state, state.canary) if state.canary else None
    return Standing(state, evidence_for_current(records, state), trial)


def standings(records: PolicyRecords, name: str | None, service: str | None, environment: str | None) -> list[Standing]:
    """None matches anything."""
    return [
        standing_of(records, state)
        for state in records.states(name)
        if service in (None, state.target.service) and environment in (None, state.target.environment)
    ]
