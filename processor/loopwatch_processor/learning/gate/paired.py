"""Paired tests on the change in each case's mean. Cases are independent; the runs of one case are not."""

import math
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from typing import Final, NamedTuple

ALPHA: Final = 0.05
_EXACT_UP_TO: Final = 16  # changed cases, whose 65,536 sign patterns can all be counted
_UNITS: Final = 10**9  # changes are counted in billionths, so that 0.3 - 0.2 equals 0.2 - 0.1
_TINY: Final = 1e-300


class Paired(NamedTuple):
    cases: int
    better: int
    worse: int
    mean: float
    p_gain: float
    p_loss: float
    at_least: float  # the mean change's one-sided 95% bound
    method: str


def paired(changes: Sequence[float]) -> Paired:
    """`changes` are shares of the scale, and not empty."""
    units = [round(change * _UNITS) for change in changes]
    moved = [unit for unit in units if unit]
    count, better = len(units), sum(unit > 0 for unit in moved)
    mean = sum(moved) / count
    error = math.sqrt(math.fsum((unit - mean) ** 2 for unit in units) / max(count - 1, 1) / count)
    if len(set(map(abs, moved))) <= 1:
        method, tails = "sign test", (_heads(better, len(moved)), _heads(len(moved) - better, len(moved)))
    elif len(moved) <= _EXACT_UP_TO:
        method, tails = "permutation test", _flipped(moved)
    else:
        # Pass rates move in steps. Without this continuity correction the test would accept a little too often.
        step = min(map(abs, moved)) / count
        method = "paired t-test"
        tails = _t_tail((mean - step) / error, count - 1), _t_tail((-mean - step) / error, count - 1)
    at_least = mean / _UNITS - _doubt(error / _UNITS, count)
    return Paired(count, better, len(moved) - better, mean / _UNITS, *tails, at_least, method)


def cases_needed(margin: float) -> int:
    """To rule out a loss of `margin` when no case changes."""
    return math.floor(math.log(ALPHA) / math.log1p(-margin)) + 1


def _doubt(error: float, count: int) -> float:
    """A small set shows no variance when the cases that would break are not in it, so their share is added."""
    unseen: float = 1 - ALPHA ** (1 / count)
    return math.hypot(_t_critical(max(count - 1, 1)) * error, unseen)


def _heads(at_least: int, tosses: int) -> float:
    return _incomplete_beta(at_least, tosses - at_least + 1, 0.5) if at_least else 1.0


def _flipped(moved: Sequence[int]) -> tuple[float, float]:
    """The chance of a sum as high, and as low, if each change were as likely to have gone the other way."""
    sums = Counter({0: 1})
    for unit in moved:
        following: Counter[int] = Counter()
        for total, ways in sums.items():
            following[total + unit] += ways
            following[total - unit] += ways
        sums = following
    seen, rounding, patterns = sum(moved), len(moved), 2 ** len(moved)
    as_high = sum(ways for total, ways in sums.items() if total >= seen - rounding)
    as_low = sum(ways for total, ways in sums.items() if total <= seen + rounding)
    return as_high / patterns, as_low / patterns


def _t_tail(t: float, freedom: int) -> float:
    tail = _incomplete_beta(freedom / 2, 0.5, freedom / (freedom + t * t)) / 2
    return tail if t > 0 else 1 - tail


@lru_cache(maxsize=256)
def _t_critical(freedom: int) -> float:
    low, high = 1.6, 6.4  # for endless degrees of freedom, and for one
    for _ in range(36):
        middle = (low + high) / 2
        low, high = (middle, high) if _t_tail(middle, freedom) > ALPHA else (low, middle)
    return high


def _incomplete_beta(a: float, b: float, x: float) -> float:
    """The regularized incomplete beta function, which gives both the binomial's tail and Student's.

    It is computed by its continued fraction (DLMF 8.17.22), with Lentz's method. The tests compare it with SciPy.
    """
    if not 0 < x < 1:
        return float(x >= 1)
    if x > (a + 1) / (a + b + 2) + 1e-12:
        return 1 - _incomplete_beta(b, a, 1 - x)  # which converges fast
    fraction, above, below = 1.0, 1.0, 0.0
    for step in range(1, 100_000):
        m = step // 2
        term = x * (-(a + m) * (a + b + m) if step % 2 else m * (b - m)) / ((a + step - 1) * (a + step))
        below = 1 / (1 + term * below or _TINY)
        above = 1 + term / above or _TINY
        fraction *= above * below
        if abs(above * below - 1) < 1e-15:
            break
    log_beta = math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)
    return math.exp(a * math.log(x) + b * math.log1p(-x) - log_beta) / (a * fraction)
