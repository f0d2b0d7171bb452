"""For a stored finding, the rule that raised it and the setting that would change it."""

from typing import NamedTuple, cast

from loopwatch_core.model.corrections import rule_of, setting_for
from loopwatch_core.model.steps import Finding, Step
from loopwatch_core.outcome.verdicts import Verdict
from loopwatch_core.vocabulary import Kind, Outcome
from loopwatch_processor.store.rows import StoredFinding


class Correction(NamedTuple):
    """Each is empty where there is none, or where the release that stored the finding did not record it."""

    rule: str
    setting: str


def as_finding(stored: StoredFinding) -> Finding:
    labels = stored.labels
    is_dropped = labels.code == "FDB-007"
    verdict = Verdict(cast("Outcome", labels.outcome), silent=labels.silent, rule="" if is_dropped else labels.rule)
    step = Step(b"", cast("Kind", labels.kind), labels.step, 0, 0, verdict, blocked_by=labels.rule * is_dropped)
    return Finding(labels.code, step, stored.message)


def correction(stored: StoredFinding) -> Correction:
    """The rule that judged the finding's step, and the setting that would change the finding."""
    finding = as_finding(stored)
    return Correction("" if (rule := rule_of(finding)) == finding.code else rule, setting_for(finding))
