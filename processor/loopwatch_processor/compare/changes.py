"""A measure that moved: whether that matters, whether it is for the worse, and how to say it."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from typing import Final, Literal, get_args

from loopwatch_core.model.findings import rank
from loopwatch_processor.common.codes import title
from loopwatch_processor.common.health import TOOL_SUCCESS_FLOOR
from loopwatch_processor.compare.by_labels import HIDDEN, Measure, Name
from loopwatch_processor.compare.rates import Share

Direction = Literal["worse", "changed", "better"]

# With enough traffic any drift is significant, so it must also be this large.
_LEAST_DIFFERENCE: Final = 0.001
_LEAST_ODDS_RATIO: Final = 1.5
_SEVERAL: Final = 5
_RARE: Final = 0.05
_OF_FORMAT: Final = ("shape", "fields_lost", "fields_added")
_TYPES: Final = {"object": "an object", "array": "a list"}
# What is counted, and what it is a share of.
_WORDS: Final[dict[Name, tuple[str, str]]] = {
    "blocked": ("blocked", "calls"),
    "failed": ("failed", "calls"),
    "reason": ("failed with {}", "calls"),
    "withheld": ("result {}", "calls"),
    "empty": ("found nothing", "calls"),
    "shape": ("returned {}", "good results"),
    "fields_lost": ("result lacks {}", "good results"),
    "fields_added": ("result has {}", "good results"),
    "unverified": ("result cannot be seen", "calls"),
    "delivery": ("signal {}", "signals"),
    "silent": ("failed silently", "failures"),
    "response": ("response was {}", "delivered signals"),
    "finding": ("{}", "calls"),
    "missing_signals": ("signal never arrived", "steps"),
    "run_state": ("run ended as {}", "runs"),
}


@dataclass
class Change:
    measure: Measure
    before: Share
    after: Share
    direction: Direction
    p_value: float  # corrected for all the comparisons
    began: int | None
    first_trace_id: str | None
    related: list["Change"] = field(default_factory=list)  # symptoms of the same cause

    @property
    def effect(self) -> float:
        return self.after.rate - self.before.rate

    @property
    def excess(self) -> float:
        """How many more the candidate had than the baseline's rate would give."""
        return self.effect * self.after.total

    @property
    def unit(self) -> str:
        return "the service's steps" if self.measure.name == "presence" else _WORDS[self.measure.name][1]

    @property
    def summary(self) -> str:
        name, value = self.measure.name, self.measure.value
        if name == "presence":
            return ("appeared, and fails often" if value else "appeared") if self.after.hits else "vanished"
        if name == "finding":
            value = title(value)
        elif name == "shape":
            value = _TYPES.get(value, value)
        elif name in _OF_FORMAT and HIDDEN in value:
            value = f"{value.count(',') + 1} field(s), unnamed as content capture is off"
        return _WORDS[name][0].format(value)


def is_worth_telling(measure: Measure, before: Share, after: Share) -> bool:
    if measure.name == "presence":  # more or less of a step is only traffic
        return not (before.hits and after.hits)
    # Some tools answer in many formats, whose mix follows the traffic. Only one that was next to unknown is news.
    if measure.name in _OF_FORMAT and (before.rate > _RARE or after.rate < 4 * before.rate):
        return False
    low, high = sorted((before.rate, after.rate))
    return high - low >= _LEAST_DIFFERENCE and high * (1 - low) >= _LEAST_ODDS_RATIO * low * (1 - high)


def qualified(measure: Measure, failures: tuple[Share, Share] | None) -> Measure:
    """A new step has no rate to be compared with, so it is held to the floor that the alert uses."""
    is_failing = failures and failures[1].hits >= _SEVERAL and 1 - failures[1].rate < TOOL_SUCCESS_FLOOR
    return measure._replace(value="failing") if measure.name == "presence" and is_failing else measure


def direction_of(measure: Measure, before: Share, after: Share, failures: tuple[Share, Share] | None) -> Direction:
    effect = after.rate - before.rate
    if measure.name == "presence":
        return "worse" if measure.value else "changed"
    if measure.name in ("fields_added", "unverified") or measure.value == "escalated":
        return "changed"
    if measure.name == "reason" and failures and (failures[1].rate - failures[0].rate) / effect < 0.5:
        return "changed"  # it took the place of another reason
    return "worse" if (effect > 0) != (measure.value == "recovered") else "better"


_DIRECTIONS: Final = get_args(Direction)
_CAUSES_FIRST: Final = get_args(Name)
# A cause explains a symptom if it happened at least this share as often.
_ENOUGH_TO_EXPLAIN: Final = 0.5


def ranked(changes: list[Change]) -> list[Change]:
    entries = _merged(changes, lambda change: change.measure.place, _closeness_to_the_cause)
    entries = _merged(entries, _cause, _harm)
    causes = sorted((entry for entry in entries if not _may_be_a_symptom(entry)), key=_harm)
    for entry in sorted(filter(_may_be_a_symptom, entries), key=_harm):
        if cause := _explanation(entry, causes):
            _absorb(cause, entry)
        else:
            causes.append(entry)
    return sorted(causes, key=_harm)


def _merged(
    changes: Iterable[Change], group_of: Callable[[Change], Hashable], order: Callable[[Change], tuple[float, ...]]
) -> list[Change]:
    groups: dict[Hashable, list[Change]] = defaultdict(list)
    for change in sorted(changes, key=order):
        groups[group_of(change)].append(change)
    for head, *others in groups.values():
        for other in others:
            _absorb(head, other)
    return [group[0] for group in groups.values()]


def _absorb(head: Change, other: Change) -> None:
    head.related += [other, *other.related]
    other.related = []


def _closeness_to_the_cause(change: Change) -> tuple[float, ...]:
    measure = change.measure
    return _DIRECTIONS.index(change.direction), _CAUSES_FIRST.index(measure.name), rank(measure.value), -change.excess


def _cause(change: Change) -> Hashable:
    """One tool that breaks for several agents is one cause. So are the steps that come or go with one agent."""
    measure, place = change.measure, change.measure.place
    if measure.name == "presence":
        return place.service, place.environment, place.agent, change.summary
    where = place._replace(agent="") if place.step else place
    return where, measure.name, measure.value, change.direction


def _may_be_a_symptom(change: Change) -> bool:
    """What befalls an agent or a run as a whole has often begun in one of its calls."""
    measure = change.measure
    return measure.place.kind in ("", "agent") and measure.name not in ("presence", "missing_signals", "delivery")


def _explanation(symptom: Change, causes: list[Change]) -> Change | None:
    place = symptom.measure.place
    alike = [
        cause
        for cause in causes
        if cause.direction == symptom.direction
        and cause.measure.place[:2] == place[:2]
        and abs(cause.excess) >= _ENOUGH_TO_EXPLAIN * abs(symptom.excess)
    ]
    return min(alike, key=lambda cause: cause.measure.place.agent != place.agent, default=None)


def _harm(change: Change) -> tuple[float, ...]:
    is_of_runs = not change.measure.place.kind
    return _DIRECTIONS.index(change.direction), _may_be_a_symptom(change), is_of_runs, -abs(change.excess)
