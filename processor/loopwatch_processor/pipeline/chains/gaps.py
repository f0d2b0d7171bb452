"""Finds where spans are missing from a trace, as when another replica had it for a while.

A prompt answers the requests of an earlier model call. Where it answers requests that no call here has made,
a turn is out of sight, and no rule may reason across that point.
"""

from itertools import pairwise
from statistics import median_low
from typing import Final

from loopwatch_core.formats.messages import OBSERVED
from loopwatch_core.model.findings import DELIVERY_FINDINGS
from loopwatch_core.model.steps import Signal
from loopwatch_core.signals.tracker import Resolved
from loopwatch_processor.pipeline.chains.tree import Tree
from loopwatch_processor.pipeline.dialects.spans import read_deferred
from loopwatch_processor.pipeline.record import Record

# Nanoseconds that a run may take before its first call. A prompt that looks like a first one earns it more.
_SET_UP: Final = 10**9
_SET_UP_WITH_PROMPTS: Final = 3 * 10**9
_QUICKER: Final = 10  # times that a model call may be quicker than those around it
_MAX_BETWEEN: Final = 64  # steps that are searched for a pause


def jumps_in(steps: list[Record]) -> list[tuple[int, int]]:
    """The places of each two model calls of one invocation that have a turn missing between them."""
    jumps = []
    last: dict[bytes, int] = {}
    sight = None
    for at, step in enumerate(steps):
        if step.kind == "model" and (step.prompt is not None or step.verdict.outcome != "failed"):
            before = last.get(step.invocation)
            last[step.invocation] = at
            if before is None or _follows(steps[before], step):
                continue
            sight = sight or _Sight(steps)
            if _has_room(steps, before, at) and not sight.explains(before, at):
                jumps.append((before, at))
    return jumps


def _follows(earlier: Record, call: Record) -> bool:
    """True also where that cannot be told."""
    prompt = call.prompt
    if prompt is None or not prompt.results:
        return True
    last = prompt.results[-1]
    if last.fresh and last.call_id.encode() in earlier.unread:
        return True
    read_deferred(earlier)
    asked = _asked_by(earlier)
    if earlier.reply is None or earlier.prompt is None or "" in asked:
        return True
    if fresh := _fresh_in(call):
        return not fresh.isdisjoint({*asked, "", OBSERVED})
    # Its results were answered by another call, and then the user spoke.
    return not (prompt.ends_with_user and any(in_prompt.call_id in asked for in_prompt in prompt.results))


def _has_room(steps: list[Record], before: int, at: int) -> bool:
    """Whether the invocation idled between these model calls for long enough that another could have been made."""
    if at - before > _MAX_BETWEEN:
        return True
    earlier, call = steps[before], steps[at]
    quickest = min(earlier.end - earlier.start, call.end - call.start) // _QUICKER
    own = [step for step in steps[before : at + 1] if step.invocation == call.invocation and step.kind != "agent"]
    return any(later.start - step.end > quickest for step, later in pairwise(own))


class _Sight:
    """What all the model calls up to some place asked for and were shown. Few traces need it, so it reads on demand."""

    def __init__(self, steps: list[Record]) -> None:
        self._steps = steps
        self._read = 0
        self._known: set[str] = set()
        self._answered: set[str] = set()

    def explains(self, before: int, at: int) -> bool:
        """Whether the turn between two calls is here after all: another agent's, or one that a side call came into."""
        for step in self._steps[self._read : at]:
            if step.kind == "model":
                read_deferred(step)
                self._known |= _asked_by(step)
                self._answered |= _fresh_in(step)
                # Where a filter takes out a call and its result, the results before them look fresh again.
                self._known.update(in_prompt.call_id for in_prompt in (step.prompt.results if step.prompt else ()))
        self._read = at
        if fresh := _fresh_in(self._steps[at]):
            return not fresh.isdisjoint(self._known)
        return not self._answered.isdisjoint(_asked_by(self._steps[before]))


def _fresh_in(call: Record) -> set[str]:
    return (
        {in_prompt.call_id for in_prompt in call.prompt.results if in_prompt.fresh}
        if call.prompt is not None
        else set()
    )


def _asked_by(call: Record) -> set[str]:
    return {request.call_id for request in call.reply.requests} if call.reply is not None else set()


def steps_after_gaps(steps: list[Record], jumps: list[tuple[int, int]]) -> set[bytes]:
    """The ids of the spans that something may be missing before."""
    calls = [step for step in steps if step.kind == "model"]
    for call in calls:
        read_deferred(call)
    asked = {call_id for call in calls for call_id in _asked_by(call)}
    answered = {in_prompt.call_id for call in calls if call.prompt for in_prompt in call.prompt.results}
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


def steps_after_unseen_turns(steps: list[Record]) -> set[bytes]:
    """Where prompts hold only what is new, a call well before the first was answered in a prompt that is elsewhere."""
    at = next((at for at, step in enumerate(steps) if step.kind == "model"), 0)
    first, prompt = steps[at], steps[at].prompt
    if prompt is None or prompt.opens_with_system or (prompt.opening and prompt.has_history):
        return set()
    shown = {in_prompt.call_id for in_prompt in prompt.results}
    openings = {
        step.prompt.opening for step in steps if step.prompt is not None and step.invocation == first.invocation
    }
    if not shown.isdisjoint(("", OBSERVED)) or (prompt.opening and len(openings) == 1):
        return set()
    quickest = (first.end - first.start) // _QUICKER
    return {
        later.span_id
        for step, later in pairwise(steps[: at + 1])
        if step.call_id and step.call_id not in shown and later.start - step.end > quickest
    }


def may_lack_its_start(tree: Tree, records: list[Record]) -> bool:
    """An agent's first prompt answers calls that are not here, or the trace seems to have idled at first."""
    calls = [step for step in tree.steps if step.kind != "agent"]
    made = {call.call_id for call in calls}
    firsts = {call.invocation: call.prompt for call in reversed(calls) if call.prompt is not None}
    if any(
        in_prompt.fresh and in_prompt.call_id not in made for prompt in firsts.values() for in_prompt in prompt.results
    ):
        return True
    if not calls:
        return True
    first = calls[0]
    if first.invocation == first.run and _opens_its_conversation(first, calls):
        return False  # however long the outermost agent took to set up
    usual_pause = median_low([later.start - earlier.end for earlier, later in pairwise(calls)] or [0])
    shortest_call = min(call.end - call.start for call in calls)
    usual = max(_SET_UP_WITH_PROMPTS if firsts else _SET_UP, 2 * usual_pause, shortest_call)
    return first.start - min(record.start or first.start for record in tree.runs or records) > usual


def _opens_its_conversation(first: Record, calls: list[Record]) -> bool:
    """Where an emitter sends only what is new, a later word from the user looks like the first."""
    if first.prompt is None or not first.prompt.opening or first.prompt.results:
        return False
    own = (call.prompt for call in calls if call.invocation == first.invocation and call.prompt is not None)
    return first.prompt.opens_with_system or any(prompt.has_history and prompt.opening for prompt in own)


def is_outermost(run: Record) -> bool:
    """For a trace whose root has not come. A run under a missing parent may be one agent of several."""
    return not run.parent or run.remote_parent


def doubt_routes(tree: Tree, out: Resolved) -> None:
    """A route may lead out of such a run, to an agent whose spans are elsewhere."""
    inner = {run.span_id for run in tree.runs if not is_outermost(run)}
    present = {(step.run, step.agent) for step in tree.steps}
    last_start = {step.agent: step.start for step in tree.steps if step.kind == "model"}
    doubted = set()
    for at, signal in enumerate(out.signals):
        step = signal.step
        had_its_turn = (step.run, signal.feedback_to) in present or last_start.get(signal.feedback_to, -1) >= step.end
        if step.run in inner and signal.delivery in ("misrouted", "lost") and not had_its_turn:
            out.signals[at] = Signal(step, signal.feedback_to, "unknown", "unknown")
            doubted.add(step.signal_id)
    out.findings = [f for f in out.findings if f.code not in DELIVERY_FINDINGS or f.step.signal_id not in doubted]
