"""What earlier runs of this process were asked, and which tools worked for them, in each recent conversation."""

from time import monotonic
from typing import Final

from loopwatch_core.bounded import Conversations
from loopwatch_core.checks.follow_ups import FollowUp, follow_up
from loopwatch_core.checks.trajectories import Trajectory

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
