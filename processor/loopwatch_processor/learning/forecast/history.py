"""A service's past, hour by hour. It knows nothing of the store."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import Final, NamedTuple

from loopwatch_core import health
from loopwatch_processor.figures import health_figures
from loopwatch_processor.rates import Share

HOUR: Final = 3600 * 10**9
DAY: Final = 24  # hours, as are the next two
WEEK: Final = 7 * DAY
HORIZON: Final = 6

FEWEST_EVALUATIONS: Final = 20
_ENOUGH_EVALUATIONS: Final = 100  # a pass rate near 85% is then good to about 4 points

# Counts by what is counted and then by a word: tally["tool"]["failed"].
Tally = Mapping[str, Counter[str]]
_NOTHING: Final[Counter[str]] = Counter()


class History:
    """Hours are numbered from 0, and the last one ends at `until`."""

    def __init__(self, until: int, passes: Sequence[Share], tallies: Sequence[Tally]) -> None:
        self.until, self.passes, self.tallies = until, passes, tallies
        self.last = len(passes) - 1
        self._hits = [0, *accumulate(share.hits for share in passes)]
        self._totals = [0, *accumulate(share.total for share in passes)]

    def passed(self, hour: int, hours: int) -> Share:
        """In so many hours, of which `hour` is the last."""
        start = max(0, hour + 1 - hours)
        return Share(self._hits[hour + 1] - self._hits[start], self._totals[hour + 1] - self._totals[start])

    def level(self, hour: int) -> Share:
        """The pass rate then: of the fewest hours that hold enough evaluations, and at most a day."""
        shares = (self.passed(hour, hours) for hours in range(1, DAY))
        return next((share for share in shares if share.total >= _ENOUGH_EVALUATIONS), self.passed(hour, DAY))

    def has_level(self, hour: int) -> bool:
        return self.passed(hour, DAY).total >= FEWEST_EVALUATIONS

    def hour_of_day(self, hour: int) -> int:
        return (round(self.until / HOUR) - (self.last - hour)) % DAY


class Histories(NamedTuple):
    past: History  # in whole hours of the clock, as the store keeps old counts. It is learnt from
    recent: History  # in hours counted back from now, so that a forecast is never an hour old
    only_tested: bool  # for want of real outcomes, they are of test cases and of a model's labels


def part(tally: Tally, name: str) -> Counter[str]:
    return tally.get(name, _NOTHING)


def figures_of(tally: Tally) -> dict[str, health.Figure]:
    missing, expected = part(tally, "missing").total(), part(tally, "expected").total()
    return health_figures(
        part(tally, "delivery"), missing, expected, tools=part(tally, "tool"), memory_writes=part(tally, "memory_write")
    )
