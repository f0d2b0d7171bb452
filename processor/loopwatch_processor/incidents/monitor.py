"""What the detector knows of one step: its past, and a watch on each of its measures."""

from copy import deepcopy
from functools import cached_property
from typing import Final, NamedTuple

from msgspec import Struct

from loopwatch_core.bounded import put_bounded
from loopwatch_core.vocabulary import ACTIONS, UNKNOWN
from loopwatch_processor.compare.measures import Amounts, Measure, Sample, measures_of
from loopwatch_processor.compare.sequential import DAY, HOUR, HOURS_KEPT, Point, Usual, fading
from loopwatch_processor.incidents.alarms import NEW_UNTIL, OF_SKIPS, Hit, Sensitivity, Watch, sensitivity_of
from loopwatch_processor.incidents.model import Coincidence
from loopwatch_processor.pipeline.counts import Amount, Counts, Place
from loopwatch_processor.pipeline.details import is_detail
from loopwatch_processor.pipeline.slices import MINUTE, Slice, SlicePart

STALE_AFTER: Final = 15 * MINUTE  # runs that are older than this when they come are a backlog

_FEWEST_FOR_DETAILS: Final = 20  # runs in the past. No fewer can say what results and times are usual
_MAX_STEPS: Final = 200  # of one agent, that are watched for being skipped
_MAX_SKIPS_ASSUMED: Final = 200  # before a new step was first called
_LATE_AFTER: Final = 50  # runs. A step that is first called after so many has not always been there
_MAX_NAMES: Final = 50
_MAX_ARRIVALS: Final = 20
_ROLLED_OUT_WITHIN: Final = 10 * MINUTE
_FORGOTTEN_BELOW: Final = 0.05  # runs
_NOWHERE: Final[Amounts] = {}


class Subject(NamedTuple):
    """What one monitor is about. With no tenant, it is about all of them."""

    place: Place
    tenant: str = ""


class _Watched(NamedTuple):
    key: str
    measure: Measure
    sensitivity: Sensitivity


class Monitor(Struct, dict=True, omit_defaults=True):
    """It is stored by its fields' names, so a new field needs a default."""

    subject: Subject
    past: dict[str, Amount] = {}  # it learns nothing while there is an alarm
    since_alarm: dict[str, Amount] = {}
    hours: list[Point] = []  # its runs lately, for the plot of a measure that has never held
    watches: dict[str, Watch] = {}
    live_at: int = 0  # the latest runs that were not a backlog
    caught: tuple[int, str] = (0, "")  # the latest swallowed exception, and when

    # Of an agent's runs.
    names: dict[tuple[str, str], int] = {}  # its versions, models and policies, and when each was last seen
    arrivals: list[Coincidence] = []

    def __post_init__(self) -> None:
        self.past, self.since_alarm = Counts(self.past), Counts(self.since_alarm)

    @property
    def alarmed(self) -> list[Watch]:
        return [watch for watch in self.watches.values() if watch.alarm is not None]

    def see(self, whole: Slice, part: SlicePart, now: int) -> None:
        at, counts = min(whole.end, now), part.counts
        if at < self.live_at - STALE_AFTER:  # such a backlog tells nothing of the present
            return
        if is_live := at >= now - STALE_AFTER:
            self.live_at = max(self.live_at, at)
        if part.caught:
            self.caught = at, part.caught
        runs = _runs_in(self.past)
        if runs < _FEWEST_FOR_DETAILS:
            if not all(map(is_detail, counts.keys() - self._known)):
                self._measure(counts, with_details=False)
        elif runs > 2 * self._runs_measured or not counts.keys() <= self._known:
            self._measure(counts, with_details=True)
        learns = not self.since_alarm
        for watched in self._watched:
            key, measure, sensitivity = watched
            if (watch := self.watches.get(key)) is None and not measure.may_hold(counts):
                continue
            if (sample := measure.sample(counts)).total and (sample.hits or watch):
                hit = _hit(measure, sample, whole, part, at, is_live) if sample.hits else None
                (watch or self._begin_watch(watched)).see(at, sample, hit, sensitivity, learns)
        if not part.kind:
            self._see_skips(whole, part, at, is_live, learns)
            self._see_names(whole, at)
        if self.since_alarm or self.alarmed:
            _counts(self.since_alarm).merge(counts)
        else:
            self._learn(counts, at)

    def clear(self, watch: Watch, as_normal: bool = False) -> None:
        """Ends one of its alarms."""
        watch.clear(as_normal)
        if as_normal and is_detail(watch.measure.hits[0]):
            old = {fact: amount for fact, amount in self.past.items() if not is_detail(fact)}
            new = {fact: amount for fact, amount in self.since_alarm.items() if is_detail(fact)}
            self.past = Counts(old | deepcopy(new))
            self._runs_measured = -1.0
        if not self.alarmed:
            self.since_alarm = Counts()

    def succeed(self, other: "Monitor") -> None:
        """A new model is held to the outcomes and the speed of the one before it. Its tokens are its own."""
        kept = {fact: amount for fact, amount in other.past.items() if not is_detail(fact) or fact.startswith("time:")}
        self.past = Counts(deepcopy(kept))
        self.hours = deepcopy(other.hours)

    def latest(self, what: str, but: str) -> str:
        """The version, model or policy that was last seen."""
        seen = ((at, name) for (kind, name), at in self.names.items() if kind == what and name != but)
        return max(seen, default=(0, ""))[1]

    def came_beside_another(self, model: str, at: int) -> bool:
        """Whether the model was new at that time, and the one before it has stayed in use."""
        return any(
            abs(at - each.at) <= HOUR and self.names.get(("model", each.before), 0) > each.at + _ROLLED_OUT_WITHIN
            for each in self.arrivals
            if (each.what, each.after) == ("model", model)
        )

    # Working out the measures takes far longer than a slice does, so it is done only when they may have changed.

    @cached_property
    def _known(self) -> set[str]:
        return set()

    @cached_property
    def _watched(self) -> list[_Watched]:
        return []

    @cached_property
    def _runs_measured(self) -> float:
        return 0.0

    def _measure(self, counts: Amounts, with_details: bool) -> None:
        facts = [_counts(self.past), _counts(self.since_alarm), Counts(counts)]
        self._known, self._runs_measured = set().union(*facts), _runs_in(self.past) * with_details
        if not with_details:
            facts = [Counts({fact: each[fact] for fact in each if not is_detail(fact)}) for each in facts]
        found = {_key(each): each for each in measures_of(self.subject.place, *facts) if each.name != "skipped"}
        for key, watch in list(self.watches.items()):
            if key in found:
                watch.measure = found[key]
            elif watch.measure.name == "skipped":
                continue
            elif watch.is_at_rest:
                del self.watches[key]
            else:  # the mark of an amount has moved since its test began
                found[key] = watch.measure
        self._watched = []
        for key, measure in found.items():
            if (sensitivity := sensitivity_of(measure)) is not None:
                is_testing = key in self.watches and not self.watches[key].is_at_rest
                if is_testing or measure.sample(self.past).rate <= 2 * sensitivity.tolerance.usually_under:
                    self._watched.append(_Watched(key, measure, sensitivity))
                else:
                    self.watches.pop(key, None)

    def _begin_watch(self, watched: _Watched) -> Watch:
        past = watched.measure.sample(self.past)
        share = past.total / max(1.0, _runs_in(self.past))
        hours = [
            Point(each.start, past.hits and each.total * share * past.rate, each.total * share) for each in self.hours
        ]
        is_new = watched.measure.name in ("failed", "run_state") and past.total < NEW_UNTIL
        watch = self.watches[watched.key] = Watch(
            watched.measure, Usual(past.hits, past.total, past.runs_hit, hours), is_new=is_new
        )
        return watch

    def _see_skips(self, whole: Slice, runs: SlicePart, at: int, is_live: bool, learns: bool) -> None:
        """A step that is skipped leaves nothing of its own, so its agent's monitor watches for that."""
        for kind, step in whole.parts:
            key = f"skipped {kind} {step}"
            if (kind in ACTIONS or kind == "guardrail") and key not in self.watches and len(self.watches) < _MAX_STEPS:
                place, before = Place(*self.subject.place[:3], kind, step), min(_runs_in(self.past), _MAX_SKIPS_ASSUMED)
                skipped = next(measures_of(place, Counts()))
                self.watches[key] = Watch(skipped, Usual(before, before))
                if before >= _LATE_AFTER:  # it may go as it came
                    self.watches[key].usual.lull, self.watches[key].first = at, (at, b"")
        absent = None  # the sample is the same for all the steps that no run called, which are most
        for watch in self.watches.values():
            if (measure := watch.measure).name != "skipped":
                continue
            if (part := whole.parts.get(measure.place[3:])) is not None:
                sample = measure.sample(part.counts, runs.counts)
            else:
                sample = absent = absent or measure.sample(_NOWHERE, runs.counts)
            if sample.total:
                is_tested = not watch.is_at_rest or watch.usual.limit(OF_SKIPS.tolerance, at) is not None
                hit = _hit(measure, sample, whole, runs, at, is_live) if sample.hits and is_tested else None
                watch.see(at, sample, hit, OF_SKIPS, learns)
        for watch in self.alarmed:
            if watch.measure.name == "skipped" and self._was_replaced(watch):
                self.clear(watch, as_normal=True)

    def _was_replaced(self, skipped: Watch) -> bool:
        """Whether a new step of its kind has about the calls that it lost, as when a tool is renamed."""
        if skipped.alarm is None or skipped.alarm.incident:
            return False
        excursion = skipped.alarm.excursion
        lost = excursion.hits - excursion.before.rate * excursion.total
        return any(
            lost / 2 <= other.usual.total - other.usual.hits <= 2 * lost
            for other in self.watches.values()
            if other.measure.place.kind == skipped.measure.place.kind and other.first[0] >= excursion.began - HOUR
        )

    def _see_names(self, whole: Slice, at: int) -> None:
        models = (("model", step) for kind, step in whole.parts if kind == "model")
        for what, name in (("version", whole.origin.version), ("policy", whole.origin.policy), *models):
            if name in ("", UNKNOWN):
                continue
            seen = self.names.get((what, name))
            before = self.latest(what, name) if seen is None or what != "model" else ""
            is_back = seen is not None and what != "model" and self.names.get((what, before), 0) - seen > DAY
            if (seen is None and (self.past or self.since_alarm)) or is_back:
                began = min((amount.first_at for amount in whole.parts["", ""].counts.values()), default=at)
                self.arrivals = [*self.arrivals[1 - _MAX_ARRIVALS :], Coincidence(what, before, name, min(began, at))]
            self.names.pop((what, name), None)
            put_bounded(self.names, (what, name), max(at, seen or 0), _MAX_NAMES)

    def _learn(self, counts: Amounts, at: int) -> None:
        if not self.hours or at - self.hours[-1].start >= HOUR:
            if self.hours:
                self._fade(fading(_runs_in(self.past), at - self.hours[-1].start))
            if self.hours and at // DAY != self.hours[-1].start // DAY:
                self._runs_measured = -1.0
            self.hours = [*self.hours[1 - HOURS_KEPT :], Point(at // HOUR * HOUR, 0.0, 0.0)]
        self.hours[-1].total += _runs_in(counts)
        _counts(self.past).merge(counts)

    def _fade(self, kept: float) -> None:
        for amount in self.past.values() if kept != 1 else ():
            amount.runs *= kept
            amount.weight *= kept
        for fact in [fact for fact, amount in self.past.items() if amount.runs < _FORGOTTEN_BELOW]:
            del self.past[fact]


def _key(measure: Measure) -> str:
    return f"{measure.name} {measure.value}"


def _counts(amounts: dict[str, Amount]) -> Counts:
    assert isinstance(amounts, Counts)
    return amounts


def _runs_in(counts: Amounts) -> float:
    amount = counts.get("calls") or counts.get("runs")
    return amount.runs if amount else 0.0


def _hit(measure: Measure, sample: Sample, whole: Slice, part: SlicePart, at: int, is_live: bool) -> Hit:
    counts, runs = part.counts, sample.runs_hit
    first_at, first_trace_id = measure.first_hit(counts) or (at, b"")
    if is_detail(measure.hits[0]) and (detailed := counts.get("position")) and detailed.runs:
        runs *= max(1.0, _runs_in(counts) / detailed.runs)
    named = (part.conversations.get(fact, ()) for fact in measure.hits)
    conversations = set().union(*named) or (whole.conversations if 2 * runs > whole.runs else set())
    return Hit(min(first_at, at), first_trace_id, runs, conversations, is_live)
