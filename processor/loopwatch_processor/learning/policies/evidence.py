"""What gates and canaries have shown about a version."""

from typing import NamedTuple

from loopwatch_core.policies import label
from loopwatch_processor.learning.gate.records import GateRecord, GateRecords
from loopwatch_processor.learning.policies.records import PolicyRecords
from loopwatch_processor.learning.policies.rows import PolicyState, PolicyTarget, PolicyVersion, Result


class VersionEvidence(NamedTuple):
    gate: GateRecord | None  # the latest
    canary: Result  # of the latest that showed anything

    @property
    def is_evaluated(self) -> bool:
        return self.gate is not None or bool(self.canary)

    @property
    def has_helped(self) -> bool:
        """Real traffic has the last word."""
        if self.canary in ("better", "worse"):
            return self.canary == "better"
        return self.gate is not None and self.gate.accepted and self.gate.gain_shown

    def objection(self, state: PolicyState, number: int) -> str | None:
        """To a promotion."""
        name, gate = state.target.name, self.gate
        if self.canary == "worse":
            return "its canary was significantly worse"
        if gate is None:
            return f"it has passed no gate. Run `loopwatch gate` with --candidate-name {label(name, number)}"
        if not gate.accepted:
            reason = gate.reasons.partition("\n")[0].rstrip(".") or "no gain"
            return f"its latest gate rejected it ({reason})"
        baseline = next((part for part in gate.baseline.split(",") if part.startswith(f"{name}@")), None)
        if baseline not in (None, label(name, state.current)):
            return f"its gate compared it with {baseline}, but the current version is {label(name, state.current)}"
        return None


def evidence_for(records: PolicyRecords, target: PolicyTarget, version: PolicyVersion) -> VersionEvidence:
    """A verdict from before the version was added is about something else of that name."""
    verdicts = GateRecords(records.database).of(label(version.name, version.number))
    gate = next((each for each in verdicts if each.at >= version.at and each.service in ("", target.service)), None)
    results = (change.result for change in records.history(None, 0, number=version.number, **target._asdict()))
    return VersionEvidence(gate, next((result for result in results if result not in ("", "not_evaluated")), ""))


def evidence_for_current(records: PolicyRecords, state: PolicyState) -> VersionEvidence:
    version = records.version(state.target.name, state.current)
    return evidence_for(records, state.target, version) if version else VersionEvidence(None, "")
