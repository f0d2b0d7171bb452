"""Finds where spans are missing from a trace, as when another replica had it for a while.

A model call follows the one before it directly if its prompt answers that call's requests. Where it answers others,
a turn is out of sight, and no rule may reason across that point.
"""

from itertools import pairwise
from statistics import median_low
from typing import Final

from loopwatch_core.findings import DELIVERY_FINDINGS
from loopwatch_core.prompts import Prompt
from loopwatch_core.steps import Signal
from loopwatch_core.tracker import Resolved
from loopwatch_processor.chains.tree import Tree
from loopwatch_processor.dialects.messages import OBSERVED
from loopwatch_processor.dialects.spans import finish_reading
from loopwatch_processor.record import Record

# Nanoseconds that a run may take before its first call. A prompt that looks like a first one earns it more.
_SET_UP: Final = 10**9
_SET_UP_WITH_PROMPTS: Final = 3 * 10**9


def jumps_in(steps: list[Record]) -> list[tuple[int, int]]:
    """The places of each two model calls of one lane that have a turn missing between them."""
    jumps = []
    last: dict[bytes, int] = {}
    for at, step in enumerate(steps):
        if step.kind == "model" and (step.prompt is not None or step.verdict.outcome != "failed"):
            before = last.get(step.lane)
            if before is not None and step.prompt is not None and not _follows(steps[before], step.prompt):
                jumps.append((before, at))
            last[step.lane] = at
    return jumps


def _follows(earlier: Record, prompt: Prompt) -> bool:
    """True also where that cannot be told."""
    last = prompt.echoes[-1] if prompt.echoes else None
    if last is None or (last.fresh and last.call_id.encode() in earlier.unread):
        return True
    finish_reading(earlier)
    asked = _asked_by(earlier)
    if earlier.reply is None or earlier.prompt is None or "" in asked:
        return True
    fresh = {echo.call_id for echo in prompt.echoes if echo.fresh}
    if not fresh:  # its results were answered by a call that is not here, and then the user spoke
        return not (prompt.ends_with_user and any(echo.call_id in asked for echo in prompt.echoes))
    # Where a filter takes out a call and its result, the results before them look fresh again.
    return not fresh.isdisjoint({*asked, "", OBSERVED, *(echo.call_id for echo in earlier.prompt.echoes)})


def _asked_by(call: Record) -> set[str]:
    return {request.call_id for request in call.reply.requests} if call.reply is not None else set()


def steps_after_gaps(steps: list[Record], jumps: list[tuple[int, int]]) -> set[bytes]:
    """The ids of the spans that something may be missing before."""
    calls = [step for step in steps if step.kind == "model"]
    for call in calls:
        finish_reading(call)
    asked = {call_id for call in calls for call_id in _asked_by(call)}
    answered = {echo.call_id for call in calls if call.prompt for echo in call.prompt.echoes}
    answered.update(step.call_id for step in steps)
    if (asked - {""}).isdisjoint(answered):  # this emitter's requests may never bear the ids of their results
        return set()
    cuts, reached = set[bytes](), 0
    for before, after in jumps:
        between = steps[max(before + 1, reached) : after]
        cuts.update(step.span_id for step in between if step.kind == "tool" and step.call_id not in asked)
        cuts.add(steps[after].span_id)
        reached = after
    return cuts


def may_lack_its_start(tree: Tree) -> bool:
    """An agent's first prompt answers calls that are not here, or the trace seems to have idled at first."""
    calls = [step for step in tree.steps if step.kind != "agent"]
    made = {call.call_id for call in calls}
    firsts = {call.lane: call.prompt for call in reversed(calls) if call.prompt is not None}
    if any(echo.fresh and echo.call_id not in made for prompt in firsts.values() for echo in prompt.echoes):
        return True
    if not (calls and tree.runs):
        return True
    usual_pause = median_low([later.start - earlier.end for earlier, later in pairwise(calls)] or [0])
    shortest_call = min(call.end - call.start for call in calls)
    usual = max(_SET_UP_WITH_PROMPTS if firsts else _SET_UP, 2 * usual_pause, shortest_call)
    return calls[0].start - min(run.start for run in tree.runs) > usual


def is_outermost(run: Record) -> bool:
    """For a trace whose root has not come. A run under a missing parent may be one agent of several."""
    return not run.parent or run.remote_parent


def doubt_routes(tree: Tree, out: Resolved) -> None:
    """A route may lead out of such a run, to an agent whose spans are elsewhere."""
    inner = {run.span_id for run in tree.runs if not is_outermost(run)}
    present = {(step.run, step.agent) for step in tree.steps}
    doubted = set()
    for at, signal in enumerate(out.signals):
        step = signal.step
        if step.run in inner and (step.run, signal.feedback_to) not in present and signal.delivery != "dropped":
            out.signals[at] = Signal(step, signal.feedback_to, "unknown", "unknown")
            doubted.add(step.signal_id)
    out.findings = [f for f in out.findings if f.code not in DELIVERY_FINDINGS or f.step.signal_id not in doubted]
