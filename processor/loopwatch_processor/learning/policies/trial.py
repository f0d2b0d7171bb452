"""A canary's trial: its measures, and the verdict that they give.

Each of five measures of conversations errs with a chance of at most 1%, and so do the loop's measures together.
"""

from collections.abc import Sequence
from typing import Final, Literal, NamedTuple

from loopwatch_processor.compare.rates import Share, evidence_of_more

Result = Literal["", "better", "worse", "no_difference", "not_evaluated"]

ENOUGH: Final = 100.0
MOST_MEASURES: Final = 5


class Arm(NamedTuple):
    bad: int = 0
    good: int = 0

    @property
    def total(self) -> int:
        return self.bad + self.good

    @property
    def share(self) -> Share:
        return Share(self.bad, self.total)


class CanaryMeasure(NamedTuple):
    name: str
    canary: Arm
    current: Arm
    is_evaluation: bool = False
    evidence: tuple[float, float] | None = None  # against and in favour, where the comparison has weighed its runs


class CanaryTrial(NamedTuple):
    """A canary's conversations so far."""

    share: float
    canary_conversations: int
    current_conversations: int
    measures: Sequence[CanaryMeasure]

    def against(self, measure: CanaryMeasure) -> float:
        if measure.evidence is not None:
            return measure.evidence[0]
        return evidence_of_more(measure.canary.share, measure.current.share, self.share)

    def in_favour(self, measure: CanaryMeasure) -> float:
        """A canary that some agents never take up has few failures, and deserves no credit for that."""
        if measure.evidence is not None:
            return measure.evidence[1]
        return evidence_of_more(measure.current.share, measure.canary.share, 1 - self._taken)

    def p_value(self, current: Share, canary: Share, clustering: float) -> float:
        """The test with which the two arms are compared, since they are looked at every few seconds."""
        current, canary = (Share(arm.hits / clustering, arm.total / clustering) for arm in (current, canary))
        if canary.rate > current.rate:
            return 1 / max(1.0, evidence_of_more(canary, current, self.share))
        return 1 / max(1.0, evidence_of_more(current, canary, 1 - self._taken))

    @property
    def _taken(self) -> float:
        taken = self.canary_conversations / max(self.canary_conversations + self.current_conversations, 1)
        return min(self.share, taken)

    def verdict(self) -> tuple[Result, CanaryMeasure | None]:
        """With the measure that decides it."""
        if (worst := max(self.measures, key=self.against, default=None)) and self.against(worst) >= ENOUGH:
            return "worse", worst
        if (best := max(self.measures, key=self.in_favour, default=None)) and self.in_favour(best) >= ENOUGH:
            return "better", best
        is_evaluated = any(each.is_evaluation and each.canary.total for each in self.measures)
        return "no_difference" if is_evaluated else "not_evaluated", None
