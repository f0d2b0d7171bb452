"""The app's hooks around a tool. Frameworks do not say whether one is a guardrail, a cache or a formatter."""

from typing import NamedTuple

from loopwatch._runtime.steps.calls import Call
from loopwatch._runtime.steps.guardrails import see_rewrite


class Rewrite(NamedTuple):
    rule: str
    result: object  # as the hook passed it on


def name_of(hook: object) -> str:
    hook = getattr(hook, "func", hook)  # a partial, or a framework's holder of a function
    name = getattr(hook, "__name__", None)
    return name if isinstance(name, str) else type(hook).__name__


def answered_instead(call: Call, rule: str, answer: object) -> None:
    """A hook answered, and the tool never ran. A refusal blocks the call. Anything else is its result, as if cached."""
    call.returned(answer)
    if call.step.result is not None and call.step.result.content_verdict.state in ("failed", "withheld"):
        call.flagged()
        call.blocked(rule)


def end_with_rewrites(call: Call, rewrites: list[Rewrite]) -> None:
    """The call keeps its own verdict. The first hook that kept nothing of its result is named as the guardrail."""
    call.is_filtered = bool(rewrites)
    call.end()
    for rule, result in rewrites:
        see_rewrite(rule, call.step.call_id, result)
