"""Whether a rate is lastingly different from last week's, by the test that every comparison uses."""

from collections.abc import Iterator, Sequence
from typing import Final, NamedTuple

from loopwatch_processor.compare import rates
from loopwatch_processor.compare.rates import SIGNIFICANCE, Share, pooled

_DAY: Final = 24
# The ends of the week that are tried, in hours. The whole would dilute a change that began late in it.
_ENDS: Final = (12, *range(_DAY, 8 * _DAY, _DAY))
_LEAST_ODDS_RATIO: Final = 1.25


class Shift(NamedTuple):
    """How the end of this week compares with last week."""

    hours: int
    share: Share  # in those hours
    rose: bool
    p_value: float  # corrected
    is_clear: bool


def shift_of(last: Sequence[Share], this: Sequence[Share], clustering: float, tries: int) -> Shift | None:
    """Each week is by the hour. `tries` is how many rates are looked at. Of two changes, the later one counts."""
    shifts = list(_shifts(last, this, clustering, tries))
    if clear := [each for each in shifts if each.is_clear]:
        alike = [each for each in clear if each.rose == clear[0].rose]
        return min(alike, key=lambda each: (each.p_value, -abs(each.share.rate - pooled(last).rate), -each.hours))
    return shifts[-1] if shifts else None


def _shifts(last: Sequence[Share], this: Sequence[Share], clustering: float, tries: int) -> Iterator[Shift]:
    """A rate that swings from hour to hour, or from day to day, has to move further. A step is no swing."""
    both, before = [*last, *this], pooled(last)
    days = [day for at in range(0, len(both), _DAY) if (day := pooled(both[at : at + _DAY])).total]
    usual = max(clustering, rates.design_effect(last), rates.unsteadiness(days))
    for hours in _ENDS:
        if not (before.total and (after := pooled(this[-hours:])).total):
            continue
        rose, swing = after.rate > before.rate, max(usual, rates.design_effect(this[-hours:]))
        p_value = rates.p_value(before, after, swing)
        if (then := pooled(last[-hours:])).total >= after.total / 2:  # a weekend is held against a weekend too
            p_value = max(p_value, rates.p_value(then, after, swing) if (after.rate > then.rate) == rose else 1.0)
        p_value = min(1.0, 2 * tries * len(_ENDS) * p_value)
        is_clear = p_value <= SIGNIFICANCE and rates.differ(before.rate, after.rate, odds_ratio=_LEAST_ODDS_RATIO)
        yield Shift(hours, after, rose, p_value, is_clear)
