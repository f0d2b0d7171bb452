"""Verdicts in plain words, so that nothing is told by colour alone."""

from collections.abc import Collection
from typing import Final, NamedTuple

from loopwatch_processor.store.rows import StoredSignal, StoredStep
from loopwatch_processor.web.summary import Tone

_TONES: Final[dict[str, Tone]] = {"failed": "bad", "blocked": "warn", "empty": "warn"}
_OUTCOMES: Final = {"ok": "", "empty": "found nothing", "unverified": "result not seen"}
# The provider answers HTTP 200 to all of these.
_OF_REPLIES: Final = {
    "truncated": "reply cut by the token limit",
    "filtered": "reply filtered or refused",
    "empty_reply": "empty reply",
    "malformed_call": "its call could not be read",
    "unfinished": "ended unfinished",
}


class Fate(NamedTuple):
    title: str
    detail: str
    tone: Tone


DETOUR: Final = Fate("Went here instead", "to the wrong agent", "warn")
_RESPONSES: Final = {
    "recovered": Fate("Arrived", "and it recovered", "good"),
    "escalated": Fate("Arrived", "and it escalated", "good"),
    "continued": Fate("Arrived", "and it made other calls", "good"),
    "repeated": Fate("Arrived", "but it repeated the call", "warn"),
    "ignored": Fate("Arrived", "but it was ignored", "warn"),
}
_BREAKS: Final = {
    "stripped": Fate("Failure cut out", "the rest of it arrived", "bad"),
    "misrouted": Fate("Never arrived", "this agent had to act", "bad"),
    "dropped": Fate("Never arrived", "not in the next prompt", "bad"),
    "quarantined": Fate("Quarantined", "by a guardrail", "bad"),
    "lost": Fate("Never arrived", "it went on unaware", "bad"),
}


def tone(step: StoredStep) -> Tone:
    return _TONES.get(step.outcome, "plain")


def kind(step: StoredStep) -> str:
    return step.kind.replace("_", " ") + (", seen in a prompt" if step.inferred else "")


def verdict(step: StoredStep) -> str:
    if step.outcome == "unverified" and step.kind in ("agent", "model"):
        return ""
    if step.kind in ("agent", "model") and step.reason in _OF_REPLIES:
        return _OF_REPLIES[step.reason]
    outcome = _OUTCOMES.get(step.outcome, step.outcome) + (" silently" if step.silent else "")
    why = [step.reason.replace("_", " ") * (step.reason != step.kind), step.error_code]
    return f"{outcome}: {', '.join(filter(None, why))}" if any(why) else outcome


def fate(signal: StoredSignal, codes: Collection[str]) -> Fate:
    """It stands in the addressee's lane, so it need not name it. `codes` are those of its step's findings."""
    labels = signal.labels
    if labels.delivery == "delivered" and "FDB-008" in codes:
        return Fate("Arrived", "but later left the prompt", "warn")
    if labels.delivery == "delivered":
        return _RESPONSES.get(labels.response, Fate("Arrived", "response not known", "good"))
    if labels.expected:
        return Fate("Blocked on purpose", f"by {labels.rule}", "plain")
    if labels.rule and labels.delivery in ("dropped", "quarantined"):
        return Fate(labels.delivery.capitalize(), f"by {labels.rule}", "bad")
    return _BREAKS.get(labels.delivery, Fate("May have arrived", "the spans do not show it", "plain"))
