"""The sequential test of one rate against its own past. It knows nothing of agents, and reads no clock.

Each run adds the share of its calls that were hits, so a stuck run counts once. A Bernoulli likelihood ratio stays a
supermartingale for any such number between 0 and 1. The test is Page's CUSUM of those ratios against the top of the
usual band: while the true rate is inside the band, a score reaches `h` once in `exp(h)` runs at most, however often it
is looked at. The band is only an estimate, so a Bayes factor for "the rate changed" has to reach `h` as well.
"""

from math import lgamma, log, sqrt
from typing import Final, NamedTuple

from msgspec import Struct

from loopwatch_processor.compare.rates import Share

HOUR: Final = 3600 * 10**9
DAY: Final = 24 * HOUR
HALF_LIFE: Final = 7 * DAY  # of the past

_NEVER_FADED_BELOW: Final = 200  # runs
HOURS_KEPT: Final = 24
_PEAKS_KEPT: Final = 8  # one a day, so that a week's rhythm is usual
_PEAK_IS_USUAL_AFTER: Final = 12 * HOUR  # or a slow decline would lift the band as it went
_ABOVE_THE_PEAK: Final = 1.5  # times its odds
_HIGHEST_LIMIT: Final = 0.9
_NEARLY_ALL: Final = 0.95
# The worse rates that are tested for: so many times the limit's odds, and at least this.
_ALTERNATIVES: Final = (2, 0.02), (6, 0.15), (40, _NEARLY_ALL)
_RARELY_HIT: Final = 0.01  # of the runs. Then one hit among a run's many calls is evidence enough
_HALF_THE_RUNS: Final = 0.5
_LEAST_CALM: Final = 5  # runs
_LEAST_SETTLED: Final = 200  # runs
# The least share of its usual calls that a shift of traffic leaves to a step in nearly every run, and to any other.
_LEFT_OF_A_ROUTINE: Final = 0.5
_LEFT_OF_A_CHOICE: Final = 0.25
_ROUTINE_SKIPS: Final = 0.1  # of the runs
_CHOICE_SKIPS: Final = 0.4  # in between, the share slides from one to the other
_HIGHEST_LIMIT_OF_SKIPS: Final = 0.99
_CALLS_TO_SHOW_A_LULL: Final = 6  # expected in an hour


class Tolerance(NamedTuple):
    """How far a rate may rise and still be usual. With enough traffic any drift would be significant."""

    odds: float  # times the usual ones
    floor: float  # the band reaches at least this high
    odds_against: float = 3_000  # a false alarm, in as many runs as the past holds
    usually_under: float = 1.0  # a mix of formats or sizes follows the traffic, so only what was rare is news
    of_skips: bool = False  # the runs that are no hits are a step's calls, and it is news too if most of those go

    def bar(self, runs_in_the_past: float) -> float:
        """It grows with the traffic, so that false alarms are as rare in time for a busy step as for a quiet one."""
        return log(self.odds_against * (runs_in_the_past + 10))


class Point(Struct, array_like=True, gc=False):
    """The runs of one stretch of time."""

    start: int
    hits: float
    total: float


class Excursion(Struct, gc=False):
    """The runs since one CUSUM's score left zero. Its past and its limit stay as they were at that moment."""

    before: Share
    limit: float
    bar: float  # the evidence that it takes
    worse: float  # the rate that it tests for
    began: int
    first_trace_id: bytes
    runs_before: float = 0.0  # that had a hit
    run_limit: float = 0.0  # if set, it tests the share of runs that have any hit, against this
    score: float = 0.0
    hits: float = 0.0
    total: float = 0.0
    runs: float = 0.0  # that had a hit
    calls: float = 0.0  # that were hits
    live_runs: float = 0.0  # those of `runs` that were not old already when they came

    @property
    def after(self) -> Share:
        return Share(self.hits, self.total)

    @property
    def is_significant(self) -> bool:
        if self.score < self.bar or self.after.rate <= self.limit:
            return False
        before, after = self.before, self.after
        if self.run_limit:
            before, after = Share(self.runs_before, before.total), Share(self.runs, after.total)
        return log_bayes_factor(before, after) >= self.bar


class Usual(Struct, gc=False):
    """What a rate has been: overall, in its last hours, and at its worst on each day."""

    hits: float = 0.0
    total: float = 0.0
    runs: float = 0.0  # that had a hit
    hours: list[Point] = []
    peaks: list[tuple[int, float]] = []
    lull: int = 0  # for skips: when the step last did without most of its calls, as one does that is not used at night

    @property
    def share(self) -> Share:
        return Share(self.hits, self.total)

    @property
    def rate(self) -> float:
        return self.hits / self.total if self.total else 0.0

    def limit(self, tolerance: Tolerance, at: int) -> float | None:
        """The top of the usual band. None for a rate that is usually too high to get worse."""
        limit = None
        if self.rate <= tolerance.usually_under:
            top = max(tolerance.floor, _scaled(_at_most(self.hits, self.total), tolerance.odds), self._at_its_worst(at))
            limit = top if top <= _HIGHEST_LIMIT else None
        if tolerance.of_skips and at - self.lull > _PEAKS_KEPT * DAY:
            rate = self._settled_rate()
            choice = min(1.0, max(0.0, (rate - _ROUTINE_SKIPS) / (_CHOICE_SKIPS - _ROUTINE_SKIPS)))
            left = choice * _LEFT_OF_A_CHOICE + (1 - choice) * _LEFT_OF_A_ROUTINE
            top = 1 - left * (1 - rate)
            if top <= _HIGHEST_LIMIT_OF_SKIPS and (top := max(top, self._at_its_worst(at))) <= _HIGHEST_LIMIT_OF_SKIPS:
                limit = min(top, limit or top)
        return limit

    def _at_its_worst(self, at: int) -> float:
        peaks = [peak for seen, peak in self.peaks if at - seen >= _PEAK_IS_USUAL_AFTER] if self.peaks else None
        return _scaled(max(peaks), _ABOVE_THE_PEAK) if peaks else 0.0

    def _settled_rate(self) -> float:
        """Without the latest hours. With a short past, a fault's first runs would push the band out of its reach."""
        hits, total = self.hits, self.total
        for hour in self.hours[:-3:-1]:
            if total - hour.total >= _LEAST_SETTLED:
                hits, total = max(0.0, hits - hour.hits), total - hour.total
        return _at_most(hits, total)

    def learn(self, at: int, hits: float, total: float, runs: float) -> None:
        if not self.hours or at - self.hours[-1].start >= HOUR:
            self._begin_hour(at // HOUR * HOUR)
        hour = self.hours[-1]
        hour.hits += hits
        hour.total += total
        self.hits += hits
        self.total += total
        self.runs += runs

    def unlearn(self, excursion: Excursion) -> None:
        """Goes back to what it was when the excursion began."""
        self.hits, self.total, self.runs = *excursion.before, excursion.runs_before
        since = [hour for hour in self.hours if hour.start + HOUR > excursion.began]
        self.hours = self.hours[: len(self.hours) - len(since)]
        self.peaks = [peak for peak in self.peaks if peak[0] + HOUR <= excursion.began]
        if (total := sum(hour.total for hour in since) - excursion.total) >= 1:
            hits = sum(hour.hits for hour in since) - excursion.hits
            self.hours.append(Point(since[0].start, min(total, max(0.0, hits)), total))

    def _begin_hour(self, start: int) -> None:
        if self.hours:
            last = self.hours[-1]
            if (kept := fading(self.total, start - last.start)) != 1:
                self.hits, self.total, self.runs = self.hits * kept, self.total * kept, self.runs * kept
            expected = last.total * (1 - self.rate)
            if expected >= _CALLS_TO_SHOW_A_LULL and last.total - last.hits < _LEFT_OF_A_CHOICE / 2 * expected:
                self.lull = last.start
            if last.hits > 9:
                self._note_peak(
                    last.start, (last.hits - 3 * sqrt(last.hits)) / last.total
                )  # what chance cannot explain
        del self.hours[: 1 - HOURS_KEPT]
        self.hours.append(Point(start, 0.0, 0.0))

    def _note_peak(self, at: int, rate: float) -> None:
        if not self.peaks or self.peaks[-1][0] // DAY != at // DAY:
            self.peaks = [*(peak for peak in self.peaks if at - peak[0] < _PEAKS_KEPT * DAY), (at, rate)]
        elif rate > self.peaks[-1][1]:
            self.peaks[-1] = at, rate


class Recovery(Struct, gc=False):
    """The latest runs of an alarm, for as long as they have stayed inside the usual band."""

    since: int = 0
    hits: float = 0.0
    total: float = 0.0

    @property
    def is_under_way(self) -> bool:
        return self.total >= _LEAST_CALM

    def add(self, at: int, hits: float, total: float, limit: float) -> None:
        self.since, self.hits, self.total = self.since or at, self.hits + hits, self.total + total
        if self.hits > limit * self.total:
            self.since, self.hits, self.total = 0, 0.0, 0.0

    def is_proven(self, excursion: Excursion) -> bool:
        """It takes as much evidence as the alarm did. The excursion holds these runs too."""
        worse = min(_NEARLY_ALL, Share(excursion.hits - self.hits, excursion.total - self.total).rate)
        worse = max(worse, _scaled(excursion.limit, _ALTERNATIVES[0][0]))
        evidence = -_log_ratio(self.hits, self.total, worse, excursion.limit)
        return self.is_under_way and evidence >= excursion.bar


def excursions_from(usual: Usual, tolerance: Tolerance, at: int, trace_id: bytes, by_runs: bool) -> list[Excursion]:
    """One for each worse rate, with nothing added yet."""
    if (limit := usual.limit(tolerance, at)) is None:
        return []
    tested = usual.share, limit, tolerance.bar(usual.total)
    found = [
        Excursion(*tested, max(least, _scaled(limit, odds)), at, trace_id, usual.runs) for odds, least in _ALTERNATIVES
    ]
    if by_runs and usual.runs <= _RARELY_HIT * usual.total:
        run_limit = Usual(usual.runs, usual.total).limit(tolerance, at)
        if run_limit is not None and 2 * run_limit < _HALF_THE_RUNS:
            found.append(Excursion(*tested, _HALF_THE_RUNS, at, trace_id, usual.runs, run_limit))
    return found


def advance(excursion: Excursion, hits: float, total: float, runs: float) -> bool:
    """Adds runs to it. False if its score has come back to zero, which ends it."""
    excursion.score += _log_ratio(
        runs if excursion.run_limit else hits, total, excursion.worse, excursion.run_limit or excursion.limit
    )
    excursion.hits += hits
    excursion.total += total
    return excursion.score > 0


def log_bayes_factor(before: Share, after: Share) -> float:
    """For two rates against one, with Jeffreys' prior on each."""
    both = Share(before.hits + after.hits, before.total + after.total)
    return _log_beta(before) + _log_beta(after) - _log_beta(both) - _log_beta(Share(0, 0))


def fading(runs: float, elapsed: int) -> float:
    """How much of a past of so many runs is kept after this time. A rare step keeps its past for longer."""
    return max(0.5 ** (elapsed / HALF_LIFE), _NEVER_FADED_BELOW / runs) if runs > _NEVER_FADED_BELOW else 1.0


def _at_most(hits: float, total: float) -> float:
    """The rate, with room for chance."""
    return (hits + 0.5 + sqrt(hits)) / (total + 1 + sqrt(hits))


def _log_beta(share: Share) -> float:
    return lgamma(share.hits + 0.5) + lgamma(max(0.0, share.total - share.hits) + 0.5) - lgamma(share.total + 1)


def _log_ratio(hits: float, total: float, worse: float, limit: float) -> float:
    return hits * log(worse / limit) + (total - hits) * log((1 - worse) / (1 - limit))


def _scaled(rate: float, odds: float) -> float:
    return rate * odds / (1 - rate + rate * odds)
