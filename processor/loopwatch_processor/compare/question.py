"""From what a user asked to the two sides, and on to their comparison."""

from collections.abc import Iterator
from datetime import timezone
from typing import Final

from msgspec import Struct
from msgspec.structs import replace

from loopwatch_core.errors import UsageError
from loopwatch_core.vocabulary import DRILL
from loopwatch_processor.common import periods
from loopwatch_processor.common.nanoseconds import DAY, HOUR, MINUTE
from loopwatch_processor.common.periods import Period
from loopwatch_processor.compare.comparison import Comparison, compare, traced
from loopwatch_processor.compare.sources import Side, Source, Stored
from loopwatch_processor.store.rows import Filter
from loopwatch_processor.store.store import Store

_LOOK_BACK: Final = 7 * DAY
_RECENT: Final = (15 * MINUTE, HOUR, 6 * HOUR, 24 * HOUR)
_RELEASES: Final = ("version", "policy")
_NAMES_SHOWN: Final = 8

Pair = tuple[Side, Side]


class Question(Struct, frozen=True, kw_only=True):
    """A request for a comparison.

    Each value is as it was typed. With no sides given, it asks what has changed of late.
    """

    baseline: str | None = None  # a period
    candidate: str | None = None
    at: str | None = None  # the time between the two
    baseline_version: str | None = None
    candidate_version: str | None = None
    baseline_policy: str | None = None
    candidate_policy: str | None = None
    service: str | None = None
    environment: str | None = None
    agent: str | None = None
    tool: str | None = None
    zone: timezone | None = None  # of times that name none, and of those in the answer; None is the local one

    @property
    def scope(self) -> Filter:
        return Filter(service=self.service, environment=self.environment)


PARAMETERS: Final = tuple(name for name in Question.__struct_fields__ if name != "zone")


def answer(store: Store, question: Question, now: int) -> Comparison:
    """The comparison that a question asks of a store.

    Raises UsageError for a bad question, and for a side that holds nothing.
    """
    return answer_within(Stored(store, question.scope), question, now)


def answer_within(source: Source, question: Question, now: int) -> Comparison:
    """The comparison that a question asks of one source of counts."""
    if (extent := source.extent()) is None:
        raise UsageError("There is nothing to compare: no run has been seen yet.")
    old, new = _periods(question, now)
    filters = _filter(question, "baseline", old), _filter(question, "candidate", new)
    if filters == (question.scope, question.scope):
        return _search(source, question, extent)
    if filters[0] == filters[1]:
        raise UsageError("The baseline and the candidate are the same.")
    if all(getattr(filters[0], name) == getattr(filters[1], name) for name in _RELEASES) and _overlap(old, new):
        raise UsageError("The two periods overlap. Write each as FROM..TO, as in 2h..1h and 1h..now.")
    return _compare(question, (source, source), _sides(source, filters, question))


def answer_between(sources: tuple[Source, Source], labels: tuple[str, str], question: Question) -> Comparison:
    """The comparison of two sets of trace files."""
    if question.at is not None:
        raise UsageError("--at cuts one set of traces in two, and here are two sets.")
    (baseline,) = sources[0].sides(_filter(question, "baseline", Period()))
    (candidate,) = sources[1].sides(_filter(question, "candidate", Period()))
    baseline.label, candidate.label = labels
    return _compare(question, sources, (baseline, candidate))


def _compare(question: Question, sources: tuple[Source, Source], pair: Pair) -> Comparison:
    for name, source, side in zip(("baseline", "candidate"), sources, pair, strict=True):
        if not side.snapshot:
            raise UsageError(
                f"The {name} ({side.label}) has no runs. {_what_there_is(source, side.wanted, question)}".strip()
            )
    _with_the_step([pair], question)
    return traced(compare(*pair, 1, question.agent, question.tool))


def _with_the_step(pairs: list[Pair], question: Question) -> list[Pair]:
    """A mistyped name must not read as "nothing changed"."""

    def has_it(side: Side) -> bool:
        return any(
            question.agent in (None, each.agent) and question.tool in (None, each.step) for each in side.snapshot
        )

    if found := [pair for pair in pairs if any(map(has_it, pair))]:
        return found
    names = (("tool", question.tool), ("agent", question.agent))
    raise UsageError(
        f"Neither side has {' of '.join(f'the {kind} {name!r}' for kind, name in names if name is not None)}."
    )


def _periods(question: Question, now: int) -> tuple[Period, Period]:
    """A side that is not given is what lies next to the other."""
    old, new = (
        None if text is None else periods.period(text, now, name, question.zone)
        for name, text in (("baseline", question.baseline), ("candidate", question.candidate))
    )
    if new and new.until == now:  # counts are cut to whole minutes, which would leave out the latest
        new = Period(new.since)
    if question.at is not None:
        if old or new:
            raise UsageError("Give either the time between the two sides, or their periods.")
        new = Period(periods.moment(question.at, now, "at", question.zone))
    if new and not old:
        if new.since is None:
            raise UsageError("The candidate has no start, so nothing lies before it. Give the baseline too.")
        return Period(max(0, new.since - _LOOK_BACK), new.since), new
    if old and not new:
        if old.until is None:
            raise UsageError("The baseline has no end, so nothing lies after it. Write it as FROM..TO.")
        return old, Period(old.until)
    return old or Period(), new or Period()


def _overlap(one: Period, other: Period) -> bool:
    ends = [end for end in (one.until, other.until) if end is not None]
    return not ends or max(one.since or 0, other.since or 0) < min(ends)


def _filter(question: Question, side: str, period: Period) -> Filter:
    for name in _RELEASES:
        if (getattr(question, f"baseline_{name}") is None) != (getattr(question, f"candidate_{name}") is None):
            raise UsageError(f"Give the {name} of both the baseline and the candidate.")
    release = {name: getattr(question, f"{side}_{name}") for name in _RELEASES}
    return replace(question.scope, since=period.since, until=period.until, **release)


def _sides(source: Source, filters: tuple[Filter, Filter], question: Question) -> Pair:
    baseline, candidate = source.sides(*filters)
    baseline.label, candidate.label = (_label(wanted, question) for wanted in filters)
    return baseline, candidate


def _label(wanted: Filter, question: Question) -> str:
    parts = [f"{name} {getattr(wanted, name) or '(none)'}" for name in _RELEASES if getattr(wanted, name) is not None]
    ends = (("from", wanted.since), ("until", wanted.until))
    times = " ".join(f"{word} {periods.local(time, False, question.zone)}" for word, time in ends if time)
    return ", ".join(filter(None, (*parts, times)))


def _what_there_is(source: Source, wanted: Filter, question: Question) -> str:
    counts, extent = source.releases(Filter()), source.extent()
    for name in ("service", "environment", *_RELEASES):
        known = {getattr(count.labels, name) for count in counts}
        if getattr(wanted, name) not in (None, *known):
            names = ", ".join(sorted(filter(None, known))[-_NAMES_SHOWN:])
            return f"No run has the {name} {getattr(wanted, name)!r}; " + (
                f"there is {names}." if names else "none has any."
            )
    times = [periods.local(time, zone=question.zone) for time in extent or ()]
    return "There are runs from {} until {}.".format(*times) if times else ""


def _search(source: Source, question: Question, extent: tuple[int, int]) -> Comparison:
    """Tries a few ways to cut the last week in two, and gives the one with the clearest change."""
    scope = question.scope
    cuts = *_latest_releases(source, scope, extent), *_recent_cuts(scope, extent)
    pairs = [_sides(source, filters, question) for filters in cuts]
    pairs = [(baseline, candidate) for baseline, candidate in pairs if baseline.scopes & candidate.scopes]
    if not pairs:
        raise UsageError(f"There is too little to compare yet. {_what_there_is(source, scope, question)}")
    pairs = _with_the_step(pairs, question)
    found = [compare(*pair, len(pairs), question.agent, question.tool) for pair in pairs]
    found.sort(key=_clarity)
    best = next((each for each in map(traced, found) if each.changes), found[0])
    if len(pairs) > 1:
        verdict = "This one shows the clearest change" if best.changes else "None shows a change"
        best.notes.append(f"No sides were given, so {len(pairs)} ways to cut the latest data were tried. {verdict}.")
    return best


def _clarity(found: Comparison) -> tuple[bool, float, float]:
    """The cut that is nearest to a change dilutes it least."""
    changes = [change for change in found.changes if change.direction == "worse"] or found.changes
    return not found.is_worse, -len(changes), -sum(abs(each.after.rate - each.before.rate) for each in changes)


def _latest_releases(source: Source, scope: Filter, extent: tuple[int, int]) -> Iterator[tuple[Filter, Filter]]:
    """The newest version and the newest policy, each against the one that its service had before."""
    counts = [count for count in source.releases(scope) if count.labels.environment != DRILL]
    for name in _RELEASES:
        born: dict[str, dict[str, int]] = {}
        for count in sorted(counts, key=lambda count: count.first_at):
            born.setdefault(count.labels.service, {}).setdefault(getattr(count.labels, name), count.first_at)
        renewed = [(max(times.values()), service) for service, times in born.items() if len(times) > 1]
        if renewed and max(renewed)[0] >= extent[1] - _LOOK_BACK:
            service = max(renewed)[1]
            old, new = (replace(scope, service=service, **{name: value}) for value in list(born[service])[-2:])
            yield old, new


def _recent_cuts(scope: Filter, extent: tuple[int, int]) -> Iterator[tuple[Filter, Filter]]:
    first, last = extent
    since = max(first, (last - _LOOK_BACK) // DAY * DAY)
    half = (last - since) // 2
    for length in (half, *(length for length in reversed(_RECENT) if 2 * length <= half)):
        cut = last - length if length <= 3 * HOUR else (last - length) // HOUR * HOUR  # whole hours are quick to read
        yield replace(scope, since=since, until=cut), replace(scope, since=cut)
