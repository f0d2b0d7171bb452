"""No progress (FDB-018): an agent rewords a look-up again and again, and learns nothing new."""

from collections.abc import Sequence
from itertools import groupby
from typing import Final

from msgspec import Struct

from loopwatch_core.config.tool_rules import Rules
from loopwatch_core.model.steps import Finding, Step
from loopwatch_core.outcome.tool_names import reads_as_look_up
from loopwatch_core.text.excerpts import words
from loopwatch_core.vocabulary import ACTIONS

_SHORTEST: Final = 48  # a shorter result is an acknowledgement or a single fact, which many calls rightly share
_MOST_NEW_WORDS: Final = 0.05
_NOT_DIGITS: Final = bytes(set(range(256)) - set(b"0123456789"))


def may_fire(steps: Sequence[Step], rules: Rules) -> bool:
    """A standstill needs a row of calls, each of which may be like the one before."""
    times = rules.limits.trip_after_repeats
    calls = [step for step in steps if step.kind in ACTIONS and step.verdict.outcome != "failed" and not step.inner]
    if len(calls) < times:
        return False
    alike = groupby(map(may_be_alike, calls, calls[1:]))
    return any(are_alike and len(list(pairs)) >= times - 1 for are_alike, pairs in alike)


def may_be_alike(earlier: Step, call: Step) -> bool:
    """The cheap part of the comparison, which is all that most calls need."""
    before, now = earlier.result, call.result
    if call.name != earlier.name or before is None or now is None:
        return False
    if call.verdict.outcome == "empty":
        is_alike = earlier.verdict.outcome == "empty"
    else:
        is_alike = now.size >= _SHORTEST and abs(now.size - before.size) * 8 <= now.size
        is_alike = is_alike and _figures(before.excerpt) == _figures(now.excerpt)
    return is_alike and (call.kind == "retrieval" or (call.kind == "tool" and reads_as_look_up(call.name)))


def _figures(text: str) -> bytes:
    """Any new figure or id is news."""
    return text.encode("ascii", "ignore").translate(None, _NOT_DIGITS)


class ProgressDetector(Struct, gc=False):
    """Reports each standstill once."""

    calls: list[Step] = []  # the latest, each of which may be like the one before
    turn: bytes = b""  # the model call that asked for the last of them
    reported: bool = False

    def observe(self, call: Step, turn: bytes, times: int) -> Finding | None:
        """For a call that did not fail. `turn` is empty where no model is seen."""
        calls = self.calls
        if not calls or not may_be_alike(calls[-1], call):
            self.calls, self.turn, self.reported = [call], turn, False
            return None
        if self.reported or (turn and turn == self.turn):  # calls side by side could not learn from each other
            return None
        self.turn = turn
        calls.append(call)
        if len(calls) < times:
            return None
        if not _is_like(calls[-2], call):
            self.calls = [call]
            return None
        if not _stand_still(calls):
            del calls[0]
            return None
        self.reported = True
        return Finding(
            "FDB-018", call, f"{call.agent} made {times} different {call.name} calls, with nearly one result"
        )


def _stand_still(calls: list[Step]) -> bool:
    arguments = {call.arguments.digest for call in calls if call.arguments and call.arguments.comparable}
    return len(arguments) == len(calls) and all(_is_like(earlier, calls[-1]) for earlier in calls[:-2])


def _is_like(earlier: Step, call: Step) -> bool:
    """A result that quotes its query is no newer for that."""
    if not (earlier.result and call.result and earlier.arguments and call.arguments):
        return False
    if call.verdict.outcome == "empty":
        return earlier.arguments.overlaps(call.arguments)
    if earlier.result.digest == call.result.digest:
        return call.result.comparable
    if not call.result.whole and earlier.result.size != call.result.size:
        return False  # the part that was not kept may differ
    now = set(words(call.result.excerpt))
    new = now.difference(words(earlier.result.excerpt), words(call.arguments.excerpt))
    return len(new) <= _MOST_NEW_WORDS * len(now) and earlier.arguments.overlaps(call.arguments)
