"""`/health`: the health figures, the funnel and the top findings."""

from typing import Final

from werkzeug import Response

from loopwatch_processor.store.rows import Filter
from loopwatch_processor.web.filters import as_typed, filter_of_form
from loopwatch_processor.web.rendering import iso
from loopwatch_processor.web.summary import summarise, without_drills
from loopwatch_processor.web.visit import Route, Tab, Visit

_DEFAULT_SINCE: Final = "24h"
_CHOSEN: Final = ("service", "environment", "version")


def health(visit: Visit) -> Response:
    wanted, problem = filter_of_form(visit, _DEFAULT_SINCE)
    asked = as_typed(visit, *_CHOSEN, "since", "until")
    if not (asked["since"] or asked["until"]):
        asked["since"] = _DEFAULT_SINCE
    if wanted is None:
        return visit.page("health", 400, asked=asked, choices={name: [] for name in _CHOSEN}, problem=problem)
    everything = visit.store.totals(Filter(since=wanted.since, until=wanted.until))
    counts = [
        count
        for count in without_drills(everything, wanted)
        if all(asked[name] in ("", getattr(count.labels, name)) for name in _CHOSEN)
    ]
    extent = None if counts else visit.store.extent()
    return visit.page(
        "health",
        summary=summarise(counts) if counts else None,
        asked=asked,
        choices={name: sorted({getattr(count.labels, name) for count in everything} - {""}) for name in _CHOSEN},
        problem="",
        has_others=bool(everything),
        extent=extent and [iso(time) for time in extent],
        waiting=sum(rule.pending for rule in visit.store.reviews.rules() if asked["service"] in ("", rule.service)),
    )


ROUTES: Final = [Route("/health", health, tab=Tab("Health", 50, "Overview", "o"))]
