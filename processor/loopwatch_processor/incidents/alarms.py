"""The watch on one measure of one step, and the alarm that it raises."""

from math import exp, log
from typing import Final, NamedTuple

from msgspec import Struct, field

from loopwatch_core.vocabulary import CALLERS_FAULTS
from loopwatch_processor.compare.measures import OF_AMOUNTS, Measure, Sample
from loopwatch_processor.compare.rates import Share
from loopwatch_processor.compare.sequential import (
    HOUR,
    Excursion,
    Point,
    Recovery,
    Tolerance,
    Usual,
    advance,
    excursions_from,
)
from loopwatch_processor.pipeline.slices import CONVERSATIONS_KEPT, MINUTE

LATELY: Final = 30 * MINUTE  # in which time a run that was hit fades to 1/e

_MAX_POINTS: Final = 120
_DIGESTS: Final = 2**64
NEW_UNTIL: Final = 100  # runs
_FEWEST_OF_A_NEW_STEP: Final = 8
_FEWEST_OF_ONE_USER: Final = 6  # runs. Somebody who is stuck tries again
_NEARLY_EVERY_CALL: Final = 0.9
_LIMIT_OF_A_NEW_STEP: Final = 0.5
_LIVE_EVIDENCE: Final = log(10)
_LIKE_A_NIGHT: Final = 3 * HOUR


class Sensitivity(NamedTuple):
    """What it takes to raise an alarm, besides the test's verdict."""

    tolerance: Tolerance
    runs: int = 3
    calls: int = 5
    lasting: int = 0
    by_runs: bool = False  # a few hits in most runs count too, where a run seldom had any


# A step has one measure of failures and dozens of others, so this one can do with less evidence.
_OF_FAILURES: Final = Sensitivity(Tolerance(2.5, 0.0002, 500), by_runs=True)
_OF_RUNS: Final = Sensitivity(Tolerance(2, 0.0002, 200), calls=3)
_OF_THE_LOOP: Final = Sensitivity(Tolerance(3, 0.02), runs=5)
_OF_RESULTS: Final = Sensitivity(Tolerance(5, 0.1, usually_under=0.05), runs=10)
OF_SKIPS: Final = Sensitivity(Tolerance(150, 0.1, usually_under=0.05, of_skips=True), runs=10)  # traffic moves it too
_OF_AMOUNTS: Final = Sensitivity(Tolerance(10, 0.5, usually_under=0.1), runs=20)
_OF_TIME: Final = _OF_AMOUNTS._replace(lasting=15 * MINUTE)


def sensitivity_of(measure: Measure) -> Sensitivity | None:
    """None for a measure that is not watched."""
    name = measure.name
    if name == "unverified":  # the step is no worse, but a green verdict on it is worth less
        return _OF_AMOUNTS
    if measure.direction(rose=True) != "worse" or (name == "reason" and measure.value in CALLERS_FAULTS):
        return None  # which of its mistakes a model makes is no news
    if name in ("failed", "run_state"):
        return _OF_RUNS if measure.place.kind in ("", "agent") else _OF_FAILURES
    if name in OF_AMOUNTS:
        return _OF_TIME if name == "slower" else _OF_AMOUNTS
    if name == "skipped":
        return OF_SKIPS
    return _OF_RESULTS if measure.type.family == "results" or name == "trimmed" else _OF_THE_LOOP


class Hit(Struct, gc=False):
    """What a slice tells of the runs that a measure held for."""

    first_at: int
    first_trace_id: bytes
    runs: float  # estimated, where the measure is taken from a sample of them
    conversations: set[int]
    is_live: bool


class Alarm(Struct):
    """A measure that has got worse. Its excursion goes on, and holds all the runs since."""

    excursion: Excursion
    series: list[Point]
    width: int = MINUTE  # of the latest points
    recovery: Recovery = field(default_factory=Recovery)
    incident: str = ""  # none yet, while all that it has seen is a backlog
    last_run: int = 0

    @property
    def is_live(self) -> bool:
        """Whether it is known to be going on now, by more hits than the usual would explain."""
        evidence = self.excursion.live_runs * -log(self.excursion.limit)
        return evidence >= _LIVE_EVIDENCE and not self.recovery.is_under_way

    def add(self, at: int, sample: Sample) -> None:
        self.last_run = max(self.last_run, at)
        self.excursion.hits += sample.hits
        self.excursion.total += sample.total
        self.recovery.add(at, sample.hits, sample.total, self.excursion.limit)
        if at - self.series[-1].start >= self.width:
            self.series.append(Point(at, 0.0, 0.0))
        self.series[-1].hits += sample.hits
        self.series[-1].total += sample.total
        if len(self.series) > _MAX_POINTS:
            self._coarsen()

    def _coarsen(self) -> None:
        """The points from before it began stay as they are."""
        self.width *= 2
        points: list[Point] = []
        for point in self.series:
            if points and points[-1].start >= self.excursion.began and point.start - points[-1].start < self.width:
                points[-1].hits += point.hits
                points[-1].total += point.total
            else:
                points.append(point)
        self.series = points


class Watch(Struct, omit_defaults=True):
    """The test of one measure. There is none until the measure has held for a run."""

    measure: Measure
    usual: Usual
    excursions: dict[int, Excursion] = {}  # by the worse rate's number
    alarm: Alarm | None = None
    is_new: bool = False  # its step has next to no past
    first: tuple[int, bytes] = (0, b"")  # the first hit of a new step. For skips, the first call of one that came late
    live_runs: float = 0.0  # of a new step
    last_hit: int = 0
    heat: float = 0.0  # the runs hit lately, as of `last_hit`
    conversations: dict[int, int] = {}  # digests of those hit, each with its latest time

    @property
    def is_at_rest(self) -> bool:
        return self.alarm is None and not self.excursions

    def see(self, at: int, sample: Sample, hit: Hit | None, sensitivity: Sensitivity, learns: bool) -> None:
        if hit is not None:
            self._note(at, hit)
        if self.alarm is not None:
            self.alarm.add(at, sample)
            _count(self.alarm.excursion, sample, hit)
            return
        if hit is not None:
            started = excursions_from(
                self.usual, sensitivity.tolerance, hit.first_at, hit.first_trace_id, sensitivity.by_runs
            )
            self.excursions = dict(enumerate(started)) | self.excursions
        was_new, self.is_new = self.is_new, self.is_new and self.usual.total + sample.total < NEW_UNTIL
        if learns or was_new:
            self.usual.learn(at, sample.hits, sample.total, sample.runs_hit)
        if self.excursions:
            self._test(at, sample, hit, sensitivity)
        if was_new and self.alarm is None:
            self._test_new_step(at)
        if self.conversations and not self.is_new and self.is_at_rest:
            self.conversations = {}

    def runs_lately(self, at: int) -> float:
        return self.heat * exp(min(0, self.last_hit - at) / LATELY)

    def conversations_hit(self) -> int:
        """Exact up to `CONVERSATIONS_KEPT`, and then within about a tenth."""
        kept = len(self.conversations)
        return kept if kept < CONVERSATIONS_KEPT else round((kept - 1) * _DIGESTS / max(self.conversations))

    def clear(self, as_normal: bool = False) -> None:
        """Ends the alarm. Its runs are forgotten, unless they are taken as the new normal."""
        if as_normal and self.alarm is not None:
            self.usual, self.is_new = Usual(*self.alarm.excursion.after, self.alarm.excursion.runs), False
        elif self.alarm is not None and self.alarm.last_run - self.alarm.excursion.began >= _LIKE_A_NIGHT:
            self.usual.lull = self.alarm.last_run  # or a step that rests at night would open one every night
        self.alarm, self.conversations, self.first, self.live_runs = None, {}, (0, b""), 0.0

    def _note(self, at: int, hit: Hit) -> None:
        self.heat, self.last_hit = self.runs_lately(at) + hit.runs, max(self.last_hit, at)
        if self.is_new:
            self.first = self.first if self.first[0] else (hit.first_at, hit.first_trace_id)
            self.live_runs += hit.runs * hit.is_live
        self.conversations.update(dict.fromkeys(hit.conversations, at))
        if len(self.conversations) > CONVERSATIONS_KEPT:
            self.conversations = dict(sorted(self.conversations.items())[:CONVERSATIONS_KEPT])

    def _test(self, at: int, sample: Sample, hit: Hit | None, sensitivity: Sensitivity) -> None:
        self.excursions = {
            n: each for n, each in self.excursions.items() if advance(each, sample.hits, sample.total, sample.runs_hit)
        }
        if hit is None or not self.excursions:
            return None
        for excursion in self.excursions.values():
            _count(excursion, sample, hit)
        over_the_bar = [each for each in self.excursions.values() if each.score >= each.bar]
        for each in sorted(over_the_bar, key=lambda each: -each.score) if over_the_bar else ():
            is_enough = each.runs >= sensitivity.runs and each.calls >= sensitivity.calls
            if each.runs < _FEWEST_OF_ONE_USER and sum(seen >= each.began for seen in self.conversations.values()) == 1:
                continue
            if is_enough and at - each.began >= sensitivity.lasting and each.is_significant:
                return self._raise(at, each)
        return None

    def _test_new_step(self, at: int) -> None:
        whole = self.usual.share
        if whole.total >= _FEWEST_OF_A_NEW_STEP and whole.rate >= _NEARLY_EVERY_CALL:
            bar = _OF_FAILURES.tolerance.bar(0)
            excursion = Excursion(Share(0, 0), _LIMIT_OF_A_NEW_STEP, bar, _NEARLY_EVERY_CALL, *self.first)
            excursion.hits, excursion.total = whole
            excursion.runs, excursion.live_runs = self.usual.runs, self.live_runs
            self._raise(at, excursion)
            self.is_new = True

    def _raise(self, at: int, excursion: Excursion) -> None:
        self.usual.unlearn(excursion)
        past = [Point(hour.start, hour.hits, hour.total) for hour in self.usual.hours]
        series = [*past, Point(excursion.began, *excursion.after)]
        self.alarm, self.excursions = Alarm(excursion, series, last_run=at), {}
        self.conversations = {key: seen for key, seen in self.conversations.items() if seen >= excursion.began}


def _count(excursion: Excursion, sample: Sample, hit: Hit | None) -> None:
    if hit is not None:
        excursion.runs += hit.runs
        excursion.calls += sample.count
        excursion.live_runs += hit.runs * hit.is_live
