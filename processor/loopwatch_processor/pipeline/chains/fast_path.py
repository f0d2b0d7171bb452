"""A first look at a trace, which spares most traces the pairing and the tracker."""

from itertools import groupby

from loopwatch_core.checks.loops import CYCLE_ROUNDS
from loopwatch_core.checks.progress import may_be_alike
from loopwatch_core.config.tool_rules import Rules
from loopwatch_core.model.prompts import Prompt
from loopwatch_core.outcome.verdicts import OK
from loopwatch_core.vocabulary import ACTIONS
from loopwatch_processor.pipeline.record import Record


def uneventful_start(steps: list[Record], rules: Rules) -> int:
    """How many of the first steps no rule needs to see: each call worked, and none was missing from a prompt."""
    limits = rules.limits
    if limits.max_turns or limits.max_tokens or limits.max_feedback_share:
        return 0
    digests = [step.result.digest for step in steps if step.result is not None]
    if len(digests) - len(set(digests)) >= min(CYCLE_ROUNDS, limits.trip_after_repeats) - 1:  # there may be a loop
        return 0
    if len(digests) >= limits.trip_after_repeats and _may_stand_still(steps, limits.trip_after_repeats):
        return 0
    unshown: dict[str, Record] = {}
    invocation, quiet = steps[0].invocation if steps else b"", 0
    for index, step in enumerate(steps):
        if step.invocation != invocation:  # agents side by side have no one point at which all is quiet
            return 0
        if step.kind == "model":
            if step.prompt is None and step.verdict.outcome != "failed":
                unshown.clear()  # nothing can show that they were dropped
            elif step.prompt is None or not _shows_all(step.prompt, unshown):
                return quiet
            quiet = index  # this call stays, since the calls that it asked for may be eventful
        elif step.kind == "tool" and step.verdict is OK and step.call_id not in unshown and not step.memory_scope:
            unshown[step.call_id] = step
        elif step.kind != "agent" or step.delegator:
            return quiet
    return len(steps)


def _may_stand_still(steps: list[Record], times: int) -> bool:
    calls = [step for step in steps if step.kind in ACTIONS and step.verdict.outcome != "failed" and not step.inner]
    alike = groupby(map(may_be_alike, calls, calls[1:]))
    return any(are_alike and len(list(pairs)) >= times - 1 for are_alike, pairs in alike)


def _shows_all(prompt: Prompt, unshown: dict[str, Record]) -> bool:
    for in_prompt in prompt.results:
        if in_prompt.fresh:
            step = unshown.pop(in_prompt.call_id, None)
            if step is None or step.result is None or step.result.digest != in_prompt.summary.digest:
                return False
    return not unshown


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
