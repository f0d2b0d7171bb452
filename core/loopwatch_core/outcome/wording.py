"""The verdict that a rule of the lexicon stands for."""

from typing import Final

from msgspec.structs import replace

from loopwatch_core.lexicon import LexiconRule
from loopwatch_core.outcome.reasons import RESULTS, failure
from loopwatch_core.outcome.summary import OK, ContentVerdict, Doubt, State

_STATES: Final[dict[str, State]] = {"empty": "empty", "withheld": "withheld", "unread": "opaque"}


def verdict_of(rule: LexiconRule, evidence: str, doubt: Doubt | None = None) -> ContentVerdict:
    if rule.means == "ok":
        return OK
    if rule.means in _STATES:
        return ContentVerdict(_STATES[rule.means], rule=rule.id)
    said = failure(evidence, None, None, "record" if rule.means == "reported" else doubt, rule.id)
    return replace(said, reason=rule.reason) if rule.reason else said


def has_context(meaning: str, text: str) -> bool:
    """Whether a text is a `log` or an `explanation`, or speaks of a tool's `own_work` or its `log_access`."""
    return any(rule.means == meaning for rule, _ in RESULTS.find_all("context", text))
