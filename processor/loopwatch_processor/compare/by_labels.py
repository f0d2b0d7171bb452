"""What is compared. Each measure is a rate within one step of one agent, so a shift of traffic moves none of them."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Final, Literal, NamedTuple

from loopwatch_core.checks.drift import hide_field_names
from loopwatch_core.vocabulary import ACTIONS
from loopwatch_processor.common.codes import is_tag
from loopwatch_processor.store.rows import Labels

# Causes first: of those that changed in one step, the earliest here is taken to explain the others.
Name = Literal[
    "presence",
    "blocked",
    "failed",
    "reason",
    "withheld",
    "empty",
    "shape",
    "fields_lost",
    "fields_added",
    "unverified",
    "delivery",
    "silent",
    "response",
    "finding",
    "missing_signals",
    "run_state",
]
Scope = tuple[str, str]  # a service and its environment

_WITHHELD: Final = ("dropped", "quarantined")
_UNDELIVERED: Final = ("stripped", "misrouted", "lost")
_RESPONSES: Final = ("ignored", "repeated", "escalated", "recovered")
_BAD_ENDS: Final = ("failed", "timeout")
HIDDEN: Final = "#"


class Place(NamedTuple):
    service: str
    environment: str
    agent: str
    kind: str = ""  # this and the step are empty for the runs of an agent
    step: str = ""


class Measure(NamedTuple):
    """The counts of `hits`, as a share of the counts of `among`."""

    place: Place
    name: Name
    value: str
    hits: frozenset[Labels]
    among: frozenset[Labels]


_Part = tuple[Name, str, Iterable[Labels], Iterable[Labels]]


def measures_of(series: Iterable[Labels], scopes: Mapping[Scope, Scope]) -> Iterator[Measure]:
    """`scopes` has those that are to be compared, each with the one that it counts as."""
    places: dict[Place, list[Labels]] = defaultdict(list)
    steps: dict[Scope, list[Labels]] = defaultdict(list)
    for labels in series:
        if (scope := scopes.get((labels.service, labels.environment))) is not None:
            places[Place(*scope, labels.agent, labels.kind, labels.step)].append(labels)
            if labels.what == "step":
                steps[scope].append(labels)
    all_steps = {scope: frozenset(found) for scope, found in steps.items()}
    for place, found in sorted(places.items()):
        others = all_steps.get((place.service, place.environment), frozenset())
        for name, value, hits, among in _of_step(place, found, others) if place.kind else _of_runs(found, others):
            if hits := frozenset(hits):
                yield Measure(place, name, value, hits, frozenset(among))


def _of_runs(series: list[Labels], all_steps: frozenset[Labels]) -> Iterator[_Part]:
    ended = [each for each in series if each.what == "run" and each.outcome not in ("paused", "unknown")]
    yield from _each("run_state", ended, lambda each: each.outcome, _BAD_ENDS)
    if missing := [each for each in series if each.what == "missing"]:
        yield "missing_signals", "", missing, all_steps


def _of_step(place: Place, series: list[Labels], all_steps: frozenset[Labels]) -> Iterator[_Part]:
    steps, signals, findings = (
        [each for each in series if each.what == what] for what in ("step", "signal", "finding")
    )
    tried = [each for each in steps if each.outcome != "paused"]
    calls = [each for each in tried if each.outcome != "blocked"]
    failed = [each for each in calls if each.outcome == "failed"]
    yield "presence", "", steps, all_steps
    yield "blocked", "", (each for each in tried if each.outcome == "blocked"), tried
    yield "failed", "", failed, calls
    yield "empty", "", (each for each in calls if each.outcome == "empty"), calls
    yield "silent", "", (each for each in failed if each.silent), failed
    yield from _each("reason", calls, lambda each: each.reason if each.outcome == "failed" else "")
    if place.kind in ACTIONS:
        yield "unverified", "", (each for each in calls if each.outcome == "unverified"), calls
    yield from _of_shapes([each for each in calls if each.shape])
    yield from _of_signals(signals, tried)
    for code in sorted({each.code for each in findings}):
        if not is_tag(code):
            yield "finding", code, (each for each in findings if each.code == code), steps


def _of_signals(signals: list[Labels], calls: list[Labels]) -> Iterator[_Part]:
    # A good result is a signal only if it is withheld, so that is a share of all calls.
    for delivery in _WITHHELD:
        yield "withheld", delivery, (each for each in signals if each.delivery == delivery), calls
    judged = [each for each in signals if each.outcome in ("failed", "empty") and each.delivery != "unknown"]
    yield from _each("delivery", judged, lambda each: each.delivery, _UNDELIVERED + _WITHHELD)
    answered = [each for each in signals if each.delivery == "delivered" and each.response != "unknown"]
    yield from _each("response", answered, lambda each: each.response, _RESPONSES)


def _of_shapes(results: list[Labels]) -> Iterator[_Part]:
    yield from _each("shape", results, lambda each: each.shape.partition(":")[0])
    objects = [each for each in results if each.shape.startswith("object")]
    # With content capture off, a field's name is a digest. Switching it on or off changes no field.
    names: dict[str, str] = {}
    having: dict[str, set[Labels]] = defaultdict(set)
    for each in objects:
        for field in filter(None, each.shape.partition(":")[2].split(",")):
            key = field if field.startswith(HIDDEN) else hide_field_names(f":{field}")[1:]
            names[key] = names[key] if key == field and key in names else field
            having[key].add(each)
    together: dict[frozenset[Labels], list[str]] = defaultdict(list)
    for key, found in having.items():
        together[frozenset(found)].append(names[key])
    every = frozenset(objects)
    for with_them, fields in sorted(together.items(), key=lambda item: sorted(item[1])):
        yield "fields_lost", ", ".join(sorted(fields)), every - with_them, every
        yield "fields_added", ", ".join(sorted(fields)), with_them, every


def _each(
    name: Name, among: list[Labels], value_of: Callable[[Labels], str], only: tuple[str, ...] = ()
) -> Iterator[_Part]:
    for value in only or sorted(set(filter(None, map(value_of, among)))):
        yield name, value, [each for each in among if value_of(each) == value], among
