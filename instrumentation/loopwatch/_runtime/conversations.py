"""What a process remembers of each recent conversation: its questions, the tools that worked, and its open failures.

A failure is open until a call mends it. A run pins its own, and a conversation's outlive it as task lessons.
"""

from collections import OrderedDict
from time import monotonic
from typing import Final

from loopwatch_core.bounded import Conversations
from loopwatch_core.breakers.messages import is_mended_by
from loopwatch_core.checks.follow_ups import FollowUp, follow_up
from loopwatch_core.checks.trajectories import Trajectory
from loopwatch_core.config.tool_rules import Rules
from loopwatch_core.model.steps import Step

_LONGEST_RUN: Final = 600.0  # seconds. The processor, which knows when the answer came, applies the window itself
_KEPT_OF_A_QUESTION: Final = 1_000  # more than is ever compared


class EarlierRuns:
    def __init__(self) -> None:
        self._questions: Conversations[tuple[str, float]] = Conversations()
        self._worked: Conversations[set[str]] = Conversations()

    def note_question(self, conversation: str, agent: str, question: str, window: float) -> FollowUp:
        now = monotonic()
        earlier, asked_at = self._questions.get((conversation, agent)) or ("", now)
        self._questions.put((conversation, agent), (question[:_KEPT_OF_A_QUESTION], now))
        return follow_up(earlier if now - asked_at <= window + _LONGEST_RUN else "", question)

    def begin_trajectory(self, conversation: str, is_partial: bool) -> Trajectory:
        worked: set[str] = set()
        if conversation:
            worked = self._worked.get((conversation,)) or worked
            self._worked.put((conversation,), worked)
        return Trajectory(worked, knows_earlier_turns=True, is_partial=is_partial)


_CONVERSATIONS: Final = 512
_EACH: Final = 8

OpenFailure = tuple[Step, str]  # a failure and its addressee


def left_open(known: list[OpenFailure], call: Step, rules: Rules) -> list[OpenFailure]:
    """After a call that worked."""
    return [(step, to) for step, to in known if not is_mended_by(step, call, rules.for_tool(step.name))]


class OpenFailures:
    """Failures by conversation. It has no lock, as a step may end in a finalizer or a fork: lists are replaced."""

    def __init__(self) -> None:
        self.latest: OrderedDict[str, list[OpenFailure]] = OrderedDict()  # by conversation

    def note(self, failure: Step, addressee: str) -> None:
        if conversation := failure.conversation:
            self.latest[conversation] = [*self.latest.pop(conversation, [])[1 - _EACH :], (failure, addressee)]
            if len(self.latest) > _CONVERSATIONS:
                self.latest.popitem(last=False)

    def mend(self, call: Step, rules: Rules) -> None:
        known = self.latest.get(call.conversation, [])
        left = left_open(known, call, rules)
        if not left:
            self.latest.pop(call.conversation, None)
        elif len(left) < len(known):
            self.latest[call.conversation] = left
