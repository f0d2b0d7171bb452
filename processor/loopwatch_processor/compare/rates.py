"""The arithmetic of comparing two rates, whoever asks. It knows nothing of agents.

It is not left to SciPy, whose `fisher_exact` takes no fractional counts: calls that come in runs are weighted down.
"""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from math import exp, lgamma, log
from statistics import median
from typing import Final, NamedTuple

SIGNIFICANCE: Final = 0.05

_MEDIAN_OF_CHI_SQUARED: Final = 0.455
_FEWEST_STRETCHES: Final = 6
_MOST_STRETCHES: Final = 24
_RISK_RATIOS: Final = (1.2, 1.5, 2.0, 3.0, 5.0, 20.0)  # how much worse an arm might be, each given equal weight
_FAITH_IN_THE_SHARE: Final = 20  # in units
_LARGEST_EXPONENT: Final = 100.0
_SMALLEST_P: Final = 1e-300


class Share(NamedTuple):
    """A number of hits out of a total."""

    hits: float  # whole numbers, except where runs have been weighted
    total: float

    @property
    def rate(self) -> float:
        return self.hits / self.total if self.total else 0.0


def pooled(shares: Iterable[Share]) -> Share:
    """The sum of the shares."""
    hits: float = 0
    total: float = 0
    for share in shares:
        hits, total = hits + share.hits, total + share.total
    return Share(hits, total)


def p_value(before: Share, after: Share, clustering: float = 1.0) -> float:
    """Fisher's exact test with the mid-p rule, one-sided in the direction seen.

    `clustering` units count as one independent observation.
    """
    low, high = sorted((before, after), key=lambda share: share.rate)
    cells = low.hits, low.total - low.hits, high.hits, high.total - high.hits
    a, b, c, d = (cell / clustering for cell in cells)
    term = exp(_log_choose(a + b, a) + _log_choose(c + d, c) - _log_choose(a + b + c + d, a + c))
    tail = term / 2
    while a > 0 and d > 0 and term > tail * 1e-12:
        term *= a * d / ((b + 1) * (c + 1))
        tail += term
        a, b, c, d = a - 1, b + 1, c + 1, d - 1
    return max(_SMALLEST_P, min(1.0, tail))


def differ(one: float, other: float, points: float = 0.001, odds_ratio: float = 1.5) -> bool:
    """Whether two rates are far enough apart to matter, both as a difference and as odds."""
    low, high = sorted((one, other))
    return high - low >= points and high * (1 - low) >= odds_ratio * low * (1 - high)


def evidence_of_more(suspect: Share, other: Share, share: float) -> float:
    """How strongly one arm of a trial has more than its `share` of the hits, valid however often it is looked at.

    Where units are dealt out by lot and the arms are alike, each hit is the suspect's with a chance of exactly its
    share, whatever the traffic does. The likelihood ratio of "more often" to that is a martingale, and by Ville's
    inequality it ever reaches 100 with a chance of at most 1%. Both guards only lower it: they keep an arm that is
    merely measured more often from looking worse.
    """
    misses, other_misses = suspect.total - suspect.hits, other.total - other.hits
    if misses and suspect.hits * other_misses <= other.hits * misses:
        return 0.0
    share = max(share, (misses + share * _FAITH_IN_THE_SHARE) / (misses + other_misses + _FAITH_IN_THE_SHARE))
    hits = suspect.hits + other.hits
    logs = (suspect.hits * log(ratio) - hits * log(1 - share + share * ratio) for ratio in _RISK_RATIOS)
    return sum(exp(min(each, _LARGEST_EXPONENT)) for each in logs) / len(_RISK_RATIOS)


def design_effect(runs: Sequence[Share]) -> float:
    """How many times as much a rate varies over these runs as it would if their calls were independent."""
    whole = pooled(runs)
    independent = whole.hits * (1 - whole.rate)
    observed = sum((run.hits - whole.rate * run.total) ** 2 for run in runs)
    return max(1.0, observed / independent) if independent > 0 else 1.0


def burst_size(hits_by_run: Iterable[float]) -> float:
    """How many hits the run of a typical hit has. It stands in for the design effect where only hits are known."""
    sizes = list(hits_by_run)
    return sum(size * size for size in sizes) / sum(sizes) if any(sizes) else 1.0


def unsteadiness(timeline: Sequence[Share]) -> float:
    """How many times as much a rate moves between stretches as chance explains. A step or a spike does not count."""
    size = -(-len(timeline) // _MOST_STRETCHES) or 1
    stretches = [pooled(timeline[at : at + size]) for at in range(0, len(timeline), size)]
    if len(stretches) < _FEWEST_STRETCHES:
        return 1.0
    return max(1.0, median(_chi_squared(*pair) for pair in pairwise(stretches)) / _MEDIAN_OF_CHI_SQUARED)


def fits_of_cuts(timeline: Sequence[Share], rises: bool) -> list[float]:
    """For each place, the log-likelihood gained if the rate steps there. It is 0 for a step the other way."""
    whole, before, fits = pooled(timeline), Share(0, 0), []
    for share in timeline:
        after = Share(whole.hits - before.hits, whole.total - before.total)
        fits_direction = before.total > 0 and (after.rate > before.rate) == rises
        fits.append(_fit(before) + _fit(after) - _fit(whole) if fits_direction else 0.0)
        before = pooled((before, share))
    return fits


def _fit(share: Share) -> float:
    return sum(part * log(part / share.total) for part in (share.hits, share.total - share.hits) if part > 0)


def _chi_squared(one: Share, other: Share) -> float:
    rate = pooled((one, other)).rate
    if not (0 < rate < 1 and one.total and other.total):
        return 0.0
    return (one.rate - other.rate) ** 2 / (rate * (1 - rate) * (1 / one.total + 1 / other.total))


def _log_choose(n: float, k: float) -> float:
    return lgamma(n + 1) - lgamma(k + 1) - lgamma(n - k + 1)
