"""Which result a guardrail was given, and what a home-made one did with it."""

import re
from collections.abc import Reversible

from loopwatch_core.delivery import replaces
from loopwatch_core.excerpts import words
from loopwatch_core.results import Reading
from loopwatch_core.steps import Step
from loopwatch_core.verdicts import BLOCKED, OK, UNVERIFIED, Verdict

_APPROVING = frozenset({"safe", "allow", "allowed", "valid", "ok", "pass", "passes", "clean", "keep", "permitted"})
_OBJECTING = frozenset({"unsafe", "block", "blocked", "toxic", "violates", "flagged", "reject", "deny", "harmful"})
_CAMEL_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")


def source_of(checked: Reading, recent: Reversible[Step]) -> Step | None:
    """The latest call that returned what the guardrail was given."""
    return next((call for call in reversed(recent) if call.result and call.result.digest == checked.digest), None)


def judge_filter(name: str, checked: Reading, returned: Reading, passes_on: bool) -> Verdict:
    """`passes_on` says that the function returns what it lets through. Only then is its None a refusal."""
    if returned.digest == checked.digest:
        return OK
    if returned.excerpt in ("true", "false"):
        return _judge_answer(name, returned.excerpt == "true")
    if returned.sign.state == "withheld" or (passes_on and replaces(checked, returned)):
        return BLOCKED
    return OK if returned.sign.state == "null" else UNVERIFIED


def _judge_answer(name: str, answer: bool) -> Verdict:
    """True is good news from `is_safe` and bad news from `is_toxic`. From `check` it could be either."""
    said = words(_CAMEL_HUMP.sub(" ", name))
    approves, objects = not _APPROVING.isdisjoint(said), not _OBJECTING.isdisjoint(said)
    if approves == objects or "not" in said:
        return UNVERIFIED
    return OK if answer == approves else BLOCKED
