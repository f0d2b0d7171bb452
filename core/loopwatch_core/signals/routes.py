"""Which steps are signals, and whom each is for."""

from loopwatch_core.config.tool_rules import Rules
from loopwatch_core.model.steps import Step


def route_of(step: Step, rules: Rules) -> str | None:
    """The addressee that the step or the user's routes name. With none, a signal is for the step's caller."""
    if step.verdict.reason == "breaker_open":  # the standard result is for the caller
        return None
    return step.feedback_to or rules.route(step.name, step.agent)


def is_signal(step: Step, route: str | None) -> bool:
    """A step is a signal if it failed or was blocked, or if it found nothing and a route says who must hear of that."""
    outcome = step.verdict.outcome
    return outcome in ("failed", "blocked") or (outcome == "empty" and bool(route))
