"""Every check that a short cut could skip, by the stage that runs it.

Each is a module with a `may_fire`, which is cheap, and false only if the check can find nothing in those steps. The
processor skips a stage when all its checks say so. A test fails for a module of this package that is not listed.
"""

from collections.abc import Sequence
from typing import Final, Protocol

from loopwatch_core.checks import budgets, endings, grounding, loops, memories, progress, reflections, trajectories
from loopwatch_core.config.tool_rules import Rules
from loopwatch_core.model.steps import Step


class Check(Protocol):
    def may_fire(self, steps: Sequence[Step], rules: Rules) -> bool: ...


BEFORE_TRACKER: Final[tuple[Check, ...]] = (endings,)  # it corrects verdicts that the tracker goes by
IN_TRACKER: Final[tuple[Check, ...]] = (budgets, loops, progress)  # shown each step in turn, by the run's breakers
AFTER_TRACKER: Final[tuple[Check, ...]] = (trajectories, grounding, memories, reflections)  # shown the whole trace


def any_may_fire(checks: Sequence[Check], steps: Sequence[Step], rules: Rules) -> bool:
    return any(check.may_fire(steps, rules) for check in checks)
