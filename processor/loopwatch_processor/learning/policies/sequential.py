"""Whether a canary is worse, by a test that stays valid however often it is looked at.

A hash deals the conversations out. So if the canary changes nothing, each conversation that turns bad is the canary's
with a chance of exactly its share, whatever the traffic does over the day. The likelihood ratio of "the canary's turn
bad more often" to that is a martingale, and by Ville's inequality it ever reaches 100 with a chance of at most 1%.
With five measures at most, a healthy canary is rolled back at most 5% of the time.
"""

import math
from collections.abc import Sequence
from typing import Final, Literal, NamedTuple

Result = Literal["", "better", "worse", "no_difference", "not_evaluated"]

ENOUGH: Final = 100.0
MOST_MEASURES: Final = 5
_RISK_RATIOS: Final = (1.2, 1.5, 2.0, 3.0, 5.0, 20.0)  # how much worse it might be, each given equal weight
_FAITH_IN_THE_SHARE: Final = 20  # in conversations
_LARGEST_EXPONENT: Final = 100.0


class Arm(NamedTuple):
    bad: int = 0
    good: int = 0

    @property
    def total(self) -> int:
        return self.bad + self.good


class CanaryMeasure(NamedTuple):
    name: str
    canary: Arm
    current: Arm
    is_evaluation: bool = False


class CanaryTrial(NamedTuple):
    """A canary's conversations so far."""

    share: float
    canary_conversations: int
    current_conversations: int
    measures: Sequence[CanaryMeasure]

    def against(self, measure: CanaryMeasure) -> float:
        return _evidence(measure.canary, measure.current, self.share)

    def in_favour(self, measure: CanaryMeasure) -> float:
        """A canary that some agents never take up has few failures, and deserves no credit for that."""
        taken = self.canary_conversations / max(self.canary_conversations + self.current_conversations, 1)
        return _evidence(measure.current, measure.canary, 1 - min(self.share, taken))

    def verdict(self) -> tuple[Result, CanaryMeasure | None]:
        """With the measure that decides it."""
        if (worst := max(self.measures, key=self.against, default=None)) and self.against(worst) >= ENOUGH:
            return "worse", worst
        if (best := max(self.measures, key=self.in_favour, default=None)) and self.in_favour(best) >= ENOUGH:
            return "better", best
        is_evaluated = any(each.is_evaluation and each.canary.total for each in self.measures)
        return "no_difference" if is_evaluated else "not_evaluated", None


def _evidence(suspect: Arm, other: Arm, share: float) -> float:
    """Both guards only ever lower it. They keep an arm that is merely evaluated more often from looking worse."""
    if suspect.good and suspect.bad * other.good <= other.bad * suspect.good:
        return 0.0
    share = max(share, (suspect.good + share * _FAITH_IN_THE_SHARE) / (suspect.good + other.good + _FAITH_IN_THE_SHARE))
    bad = suspect.bad + other.bad
    logs = (suspect.bad * math.log(ratio) - bad * math.log(1 - share + share * ratio) for ratio in _RISK_RATIOS)
    return sum(math.exp(min(log, _LARGEST_EXPONENT)) for log in logs) / len(_RISK_RATIOS)
