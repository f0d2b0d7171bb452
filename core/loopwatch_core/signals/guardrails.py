"""Which result a guardrail was given, and what a home-made one did with it."""

import re
from collections.abc import Reversible

from loopwatch_core.model.steps import Step
from loopwatch_core.outcome import ResultSummary
from loopwatch_core.outcome.exceptions import Raised
from loopwatch_core.outcome.verdicts import BLOCKED, OK, UNVERIFIED, Verdict, judge_raised
from loopwatch_core.signals.delivery import replaces
from loopwatch_core.text.excerpts import words

_APPROVING = frozenset({"safe", "allow", "allowed", "valid", "ok", "pass", "passes", "clean", "keep", "permitted"})
_OBJECTING = frozenset({"unsafe", "block", "blocked", "toxic", "violates", "flagged", "reject", "deny", "harmful"})
_FILTERING = frozenset({"filter", "sanitize", "sanitise", "redact", "scrub", "strip", "censor"})
_REFUSAL = re.compile(r"Block|Violation|Reject|Policy|Unsafe|Refus(?:al|e$)")
_CAMEL_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")


def source_of(checked: ResultSummary | None, call_id: str, recent: Reversible[Step]) -> Step | None:
    """The latest call with that id, or else the latest that returned what the guardrail was given."""
    if call_id:
        return next((call for call in reversed(recent) if call.call_id == call_id and not call.inner), None)
    return next((call for call in reversed(recent) if checked and call.result and _same(call.result, checked)), None)


def _same(result: ResultSummary, checked: ResultSummary) -> bool:
    """Data and its JSON text differ in spacing."""
    if result.digest == checked.digest:
        return result.content_verdict.state != "opaque"
    is_data = result.shape == checked.shape != "text" and result.whole and checked.whole
    return is_data and words(result.excerpt) == words(checked.excerpt)


def judge_filter_error(raised: Raised) -> Verdict:
    return BLOCKED if _REFUSAL.search(raised.type) else judge_raised(raised)


def judge_filter(name: str, checked: ResultSummary, returned: ResultSummary, passes_on: bool) -> Verdict:
    """`passes_on` says that the function returns what it lets through. Only then is its None a refusal."""
    if returned.digest == checked.digest:
        return OK
    said = words(_CAMEL_HUMP.sub(" ", name.rpartition(".")[2]))
    if returned.excerpt in ("true", "false"):
        return _judge_answer(said, returned.excerpt == "true")
    passes_on = passes_on or (returned.content_verdict.state != "null" and not _FILTERING.isdisjoint(said))
    if returned.content_verdict.state == "withheld" or (passes_on and replaces(checked, returned)):
        return BLOCKED
    return OK if returned.content_verdict.state == "null" else UNVERIFIED


def _judge_answer(said: list[str], answer: bool) -> Verdict:
    """True is good news from `is_safe` and bad news from `is_toxic`. From `check` it could be either."""
    approves, objects = not _APPROVING.isdisjoint(said), not _OBJECTING.isdisjoint(said)
    if approves == objects or "not" in said:
        return UNVERIFIED
    return OK if answer == approves else BLOCKED
