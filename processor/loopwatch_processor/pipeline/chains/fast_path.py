"""A first look at a trace, which spares most traces the pairing, the tracker and the checks.

It knows no rule: each check says itself when it may fire. Without `uneventful_start`, the pipeline took 1.05 times the
CPU on public runs, and about 1.2 times on generated ones.
"""

from loopwatch_core.checks.registry import AFTER_TRACKER, BEFORE_TRACKER, IN_TRACKER, any_may_fire
from loopwatch_core.config.tool_rules import Rules
from loopwatch_core.signals.tracker import quiet_start
from loopwatch_processor.pipeline.record import Record


def uneventful_start(steps: list[Record], rules: Rules) -> int:
    """How many of the first steps the tracker need not see."""
    return 0 if any_may_fire(IN_TRACKER, steps, rules) else quiet_start(steps)


def needs_endings(steps: list[Record], rules: Rules) -> bool:
    """Whether a reply or a run may have ended badly."""
    return any_may_fire(BEFORE_TRACKER, steps, rules)


def needs_checks(steps: list[Record], rules: Rules) -> bool:
    """Whether any check that follows the tracker may find something."""
    return any_may_fire(AFTER_TRACKER, steps, rules)


def needs_pairing(steps: list[Record], has_start: bool) -> bool:
    """False where the emitter left nothing out, so that the ids already pair everything, or sent no messages at all.

    With `has_start`, steps went before these, and the first prompt answers those.
    """
    if not any(step.prompt or step.reply or step.inner for step in steps):
        return False
    made: dict[str, bytes] = {}
    for step in steps[1:] if has_start and steps[0].kind == "model" else steps:
        if step.kind == "model":
            for in_prompt in step.prompt.results if step.prompt is not None else ():
                if in_prompt.fresh and made.pop(in_prompt.call_id, None) != step.invocation:
                    return True
        elif step.kind == "agent":
            if step.inner:
                return True
        else:
            if not step.call_id or step.verdict.outcome == "unverified" or step.arguments is None:
                return True
            made[step.call_id] = step.invocation
    return bool(made)
