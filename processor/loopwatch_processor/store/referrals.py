"""Which verdicts go to a reviewer."""

import hashlib
import time
from collections import Counter
from collections.abc import Callable
from typing import Any, Final, NamedTuple, cast

from loopwatch_core.bounded import put_bounded
from loopwatch_core.config.tool_rules import Rules
from loopwatch_core.model.findings import findings_of_verdict, root_findings
from loopwatch_core.model.steps import Finding, Step
from loopwatch_core.text import masking
from loopwatch_core.vocabulary import DRILL
from loopwatch_processor.common import limits
from loopwatch_processor.pipeline.chains.judged import Judged, was_blocked
from loopwatch_processor.pipeline.record import Record
from loopwatch_processor.store.database import storable
from loopwatch_processor.store.rows import ReviewKind, ReviewState
from loopwatch_processor.store.schema import HOUR
from loopwatch_processor.store.writer import step_id_of

SURPRISES_PER_SERVICE: Final = 200  # in an hour
SURPRISES_IN_ALL: Final = 2_000
_UNNAMED_RULE: Final = "a guardrail"
_MAX_REMEMBERED: Final = 10_000


class Referral(NamedTuple):
    identity: bytes  # the same for the same item, so that it is stored once
    kind: ReviewKind
    state: ReviewState
    rule: str
    step: Step
    feedback_to: str
    summary: str

    def row(self, trace_id: bytes, at: int, now: int, rules: Rules) -> dict[str, Any]:
        step, origin = cast("Record", self.step), self.step.origin
        names = {"service": origin.service, "environment": origin.environment, "version": origin.version}
        names |= {"agent": step.agent, "step": step.name, "conversation": step.conversation}
        names |= {"rule": self.rule, "feedback_to": self.feedback_to, "summary": self.summary}
        return {name: storable(value) for name, value in names.items()} | {
            "id": hashlib.blake2b(self.identity, digest_size=8).hexdigest(),
            "kind": self.kind,
            "state": self.state,
            "trace_id": trace_id,
            "step_id": step_id_of(step),
            "span_id": step.span_id,
            "at": at,
            "stored_at": now,
            "content": storable(masking.render_private(step.reported.withheld, also=rules.mask))
            if step.reported.withheld and self.kind == "blocked" and rules.store_evidence
            else None,
        }


class Referrals:
    """Every block is an item. A surprise is one only if asked for, and then once for each version, step and finding.

    With ids in names, everything comes for the first time, and what waits for a reviewer keeps its row. Hence a quota.
    """

    def __init__(self, rules: Rules, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._hour_began = clock()
        self._queued: Counter[str] = Counter()  # surprises in this hour, by service
        self._familiar: dict[tuple[object, ...], None] = {}
        self.use_rules(rules)

    def use_rules(self, rules: Rules) -> None:
        self._expected, self._queues_surprises = rules.expected, rules.review_surprises

    def of(self, judged: Judged) -> list[Referral]:
        signals = judged.signals + judged.stated_signals
        found = [self._block(judged, signal.step, signal.feedback_to) for signal in signals if was_blocked(signal)]
        found += (self._block(judged, guardrail, guardrail.agent) for guardrail in judged.blocks)
        if self._queues_surprises and judged.runs and judged.runs[-1].state == "completed":
            findings = judged.findings
            if len(judged.steps) < len(judged.context):  # what the calls themselves showed was handed out earlier
                findings = findings + [each for signal in signals for each in findings_of_verdict(signal.step)]
            found += self._surprises(findings, [referral.step for referral in found])
        return found

    def _block(self, judged: Judged, step: Step, feedback_to: str) -> Referral:
        is_guardrail = step.kind == "guardrail"
        rule = step.blocked_by or (step.name if is_guardrail else _UNNAMED_RULE)
        summary = f"{rule} blocked " + (f"a message of {step.agent}" if is_guardrail else f"the result of {step.name}")
        is_expected = rule in self._expected or step.origin.environment == DRILL
        state: ReviewState = "expected" if is_expected else "pending"
        return Referral(judged.trace_id + step_id_of(step), "blocked", state, rule, step, feedback_to, summary)

    def _surprises(self, findings: list[Finding], blocked: list[Step]) -> list[Referral]:
        return [
            _surprise(finding)
            for finding in root_findings(findings)
            if _signature(finding) not in self._familiar
            and finding.step.origin.environment != DRILL
            and not any(finding.step is step for step in blocked)
            and self._admit(finding)
        ]

    def _admit(self, finding: Finding) -> bool:
        """One that is past the quota stays unfamiliar, so it is queued if it comes again in a quieter hour."""
        service, now = finding.step.origin.service, self._clock()
        if now - self._hour_began >= HOUR:
            self._hour_began, self._queued = now, Counter()
        if self._queued[service] >= SURPRISES_PER_SERVICE or self._queued.total() >= SURPRISES_IN_ALL:
            limits.hit("surprises")
            return False
        put_bounded(self._familiar, _signature(finding), None, _MAX_REMEMBERED)
        self._queued[service] += 1
        return True


def _signature(finding: Finding) -> tuple[object, ...]:
    return finding.step.origin, finding.step.agent, finding.step.name, finding.code


def _surprise(finding: Finding) -> Referral:
    step, origin = finding.step, finding.step.origin
    identity = repr((origin.service, origin.environment, origin.version, step.agent, step.name, finding.code)).encode()
    summary = f"the run completed although {finding.message}"
    return Referral(identity, "surprise", "pending", finding.code, step, step.agent, summary)
