"""A rate over time, against its usual band. Places are in percent of the plot, so that it fits any width."""

from collections.abc import Callable, Sequence
from typing import Final, NamedTuple

from loopwatch_processor.common.nanoseconds import DAY, HOUR, MINUTE
from loopwatch_processor.compare.sequential import Point
from loopwatch_processor.incidents.model import Incident
from loopwatch_processor.web.rendering import moment

_BEFORE: Final = 45.0  # of the width. On one scale, a day's past would squeeze ten bad minutes into a line
_MOST_BARS: Final = 24  # since it began
_FEWEST_RUNS: Final = 12  # in a bar. Fewer jump between 0% and 100% by chance
_TOPS: Final = (0.02, 0.05, 0.1, 0.2, 0.5, 1.0)
_THINNEST: Final = 2.0  # so that a rate of 0 differs from no runs


class Bar(NamedTuple):
    x: float
    width: float
    height: float
    is_unusual: bool
    start: int
    rate: float
    total: int


class Plot(NamedTuple):
    bars: list[Bar]
    top: float  # the rate at the upper edge
    band: float | None  # its height
    marks: list[tuple[float, str]]  # upright lines, and their labels
    ends: tuple[str, str]  # labels of the two ends of the axis


def plot_of_incident(incident: Incident) -> Plot | None:
    points, began = [point for point in incident.series if point.total], incident.began
    before, since = [each for each in points if each.start < began], [each for each in points if each.start >= began]
    if not since:
        return None
    end = max(incident.last_seen, since[-1].start + min(MINUTE, (since[-1].start - began) // len(since)), began + 1)
    first, split = (before[0].start, _BEFORE) if before else (began, 0.0)

    def x_of(at: int) -> float:
        if at < began:
            return split * (at - first) / (began - first)
        return split + (100 - split) * (at - began) / (end - began)

    hours = [(each, min(each.start + HOUR, began)) for each in before]
    since = _pooled(since, (end - began) // _MOST_BARS)
    spans = [*hours, *zip(since, [*(each.start for each in since[1:]), end], strict=True)]
    top = _top([incident.usual_limit, *(each.hits / each.total for each, _ in spans)])
    bars = [_bar(each, until, x_of, top, incident.usual_limit if each.start >= began else 1) for each, until in spans]
    label = _labeller(first, end)
    marks = [(split, f"began {label(began)}")] if before else []
    band = _height(incident.usual_limit, top) if incident.before.total else None
    return Plot(bars, top, band, marks, (label(first), label(end)))


def plot_of_period(
    points: Sequence[Point], since: int, until: int, width: int, marks: Sequence[tuple[int, str]]
) -> Plot:
    """Each point lasts for `width`."""

    def x_of(at: int) -> float:
        return 100 * (at - since) / (until - since)

    top, label = _top([each.hits / each.total for each in points]), _labeller(since, until)
    bars = [_bar(each, each.start + width, x_of, top, 0) for each in points]
    placed = [(round(x_of(at), 2), text) for at, text in marks if since <= at < until]
    return Plot(bars, top, None, placed, (label(since), label(until)))


def _pooled(points: list[Point], shortest: int) -> list[Point]:
    pooled: list[Point] = []
    for each in points:
        if pooled and (pooled[-1].total < _FEWEST_RUNS or each.start - pooled[-1].start < shortest):
            pooled[-1].hits += each.hits
            pooled[-1].total += each.total
        else:
            pooled.append(Point(each.start, each.hits, each.total))
    return pooled


def _top(rates: list[float]) -> float:
    return next((top for top in _TOPS if top >= max(rates, default=0)), 1.0)


def _height(rate: float, top: float) -> float:
    return round(min(100, max(_THINNEST, 100 * rate / top)), 2)


def _bar(point: Point, until: int, x_of: Callable[[int], float], top: float, limit: float) -> Bar:
    rate, x = min(1.0, point.hits / point.total), x_of(point.start)
    width = round(x_of(until) - x, 2)
    return Bar(round(x, 2), width, _height(rate, top), rate > limit, point.start, rate, round(point.total))


def _labeller(first: int, last: int) -> Callable[[int], str]:
    form = "%b %d, %H:%M" if last // DAY != first // DAY else "%H:%M" if last - first > 10 * MINUTE else "%H:%M:%S"
    return lambda at: moment(at).strftime(form)
