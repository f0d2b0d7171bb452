"""`/steps` lists what is watched, and `/steps/history` shows how one step has done."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from typing import Final, NamedTuple

from msgspec.structs import replace
from werkzeug import Response

from loopwatch_core.errors import UsageError
from loopwatch_core.vocabulary import UNKNOWN
from loopwatch_processor.common.nanoseconds import SECOND
from loopwatch_processor.compare.sequential import Point
from loopwatch_processor.incidents.repository import Incidents
from loopwatch_processor.store.finding_groups import finding_groups
from loopwatch_processor.store.rows import Count, Filter, Labels
from loopwatch_processor.store.schema import DAY, HOUR, MINUTE
from loopwatch_processor.web.filters import PAGE_SIZE, as_typed, filter_of_form, start_of
from loopwatch_processor.web.plot import Plot, plot_of_period
from loopwatch_processor.web.views.findings import by_gravity
from loopwatch_processor.web.visit import Route, Tab, Visit
from loopwatch_processor.web.watched import narrowed, watched_steps

_DEFAULT_SINCE: Final = "24h"
_MOST_BARS: Final = 100
_WIDTHS: Final = (MINUTE, 5 * MINUTE, 15 * MINUTE, HOUR, 3 * HOUR, 12 * HOUR, DAY)  # of a bar
_LONGEST: Final = 400 * DAY
_MINUTES_KEPT: Final = 6 * DAY
_MOST_VERSIONS: Final = 10

_Test = Callable[[Labels], bool]


class _Measure(NamedTuple):
    title: str
    what: str  # the kind of count that is a hit
    holds: _Test


_FAILED: Final = _Measure("Failed", "", lambda labels: labels.outcome in ("failed", "timeout"))
_MEASURES: Final = (
    _FAILED,
    _Measure("Failed silently", "", lambda labels: labels.silent),
    _Measure("Found nothing", "", lambda labels: labels.outcome == "empty"),
    _Measure("Blocked", "", lambda labels: labels.outcome == "blocked"),
    _Measure(
        "Never reached the agent",
        "signal",
        lambda labels: labels.delivery not in ("delivered", "unknown") and not labels.expected,
    ),
    _Measure(
        "Result not seen", "", lambda labels: labels.outcome == "unverified" and labels.kind not in ("agent", "model")
    ),
)


class Trend(NamedTuple):
    title: str
    hits: int
    plot: Plot


class Release(NamedTuple):
    version: str
    first_at: int
    total: int
    failed: int


def steps(visit: Visit) -> Response:
    asked, start = as_typed(visit, "service", "environment", "name"), start_of(visit)
    wanted = Filter(service=visit.given("service"), environment=visit.given("environment"))
    found = [
        step
        for step in narrowed(watched_steps(visit.store, time.time_ns()), wanted)
        if asked["name"].strip().casefold() in f"{step.place.agent} {step.place.step}".casefold()
    ]
    found.sort(
        key=lambda step: (
            not step.is_alarmed,
            not step.is_usually_bad,
            not step.is_blind,
            -step.usually_failed,
            -step.runs,
        )
    )
    shown = found[start : start + PAGE_SIZE]
    return visit.page("steps", asked=asked, steps=shown, total=len(found), start=start, end=start + len(shown))


def history(visit: Visit) -> Response:
    asked = as_typed(visit, "service", "environment", "agent", "tool", "since", "until")
    if not (asked["tool"] or asked["agent"]):
        raise UsageError("Name a step with `tool`, or an agent with `agent`.")
    if not (asked["since"] or asked["until"]):
        asked["since"] = _DEFAULT_SINCE
    wanted, problem = filter_of_form(visit, _DEFAULT_SINCE)
    if wanted is None:
        return visit.page("step", 400, asked=asked, problem=problem)
    wanted, now = replace(wanted, step=asked["tool"], codes=()), time.time_ns() // SECOND
    until = min(now + 1, now + 1 if wanted.until is None else wanted.until // SECOND)
    since = min(until - 1, max(until - _LONGEST, (wanted.since or 0) // SECOND))
    width = _width_of_bars(since, until, now)
    since, until = since // width * width, -(-until // width) * width
    stored = next(each for each in (DAY, HOUR, MINUTE) if each <= width)
    counts = visit.store.history(
        wanted, ("step", "signal") if wanted.step else ("run",), stored, range(since, until, stored)
    )
    calls = [count for count in counts if count.labels.what != "signal"]
    found = Incidents(visit.store.database).find(
        service=wanted.service, environment=wanted.environment, step=wanted.step, since=wanted.since, until=wanted.until
    )
    found = [each for each in found if wanted.agent in (None, each.agent)]
    releases = _releases(calls)
    marks = [(each.first_at, each.version) for each in releases[:-1]]
    return visit.page(
        "step",
        asked=asked,
        problem="",
        total=sum(count.total for count in calls),
        trends=list(_trends(counts, since * SECOND, until * SECOND, width * SECOND, marks)),
        reasons=_reasons(calls),
        releases=releases,
        incidents=found,
        groups=by_gravity(finding_groups(visit.store, wanted))[:PAGE_SIZE] if wanted.step else [],
    )


def _width_of_bars(since: int, until: int, now: int) -> int:
    widths = [width for width in _WIDTHS if width >= HOUR or since >= now - _MINUTES_KEPT]
    return next((width for width in widths if until - since <= width * _MOST_BARS), DAY)


def _trends(counts: list[Count], since: int, until: int, width: int, marks: list[tuple[int, str]]) -> Iterable[Trend]:
    """Failures always have a plot, and any other measure only if it ever held."""

    def sums(what: str, holds: _Test) -> Counter[int]:
        found: Counter[int] = Counter()
        for count in counts:
            if (count.labels.what == "signal") == (what == "signal") and holds(count.labels):
                found[count.start // width * width] += count.total
        return found

    calls = sums("", lambda _: True)
    for measure in _MEASURES:
        if (hits := sums(measure.what, measure.holds)) or measure is _FAILED:
            points = [Point(start, hits[start], total) for start, total in sorted(calls.items())]
            yield Trend(measure.title, hits.total(), plot_of_period(points, since, until, width, marks))


def _reasons(calls: list[Count]) -> list[tuple[str, int, Count]]:
    """Each with its total and its first count, the commonest first."""
    alike: dict[str, list[Count]] = defaultdict(list)
    for count in calls:
        if _FAILED.holds(count.labels):
            alike[count.labels.reason or count.labels.outcome].append(count)
    found = [(reason, sum(c.total for c in its), min(its, key=lambda c: c.first_at)) for reason, its in alike.items()]
    return sorted(found, key=lambda row: -row[1])


def _releases(calls: list[Count]) -> list[Release]:
    """The newest first."""
    alike: dict[str, list[Count]] = defaultdict(list)
    for count in calls:
        if count.labels.version != UNKNOWN:
            alike[count.labels.version].append(count)
    found = [
        Release(
            version,
            min(count.first_at for count in its),
            sum(count.total for count in its),
            sum(count.total for count in its if _FAILED.holds(count.labels)),
        )
        for version, its in alike.items()
    ]
    return sorted(found, key=lambda release: -release.first_at)[:_MOST_VERSIONS]


ROUTES: Final = [
    Route("/steps", steps, tab=Tab("Health", 60, "Steps", "t")),
    Route("/steps/history", history, under="/steps"),
]
