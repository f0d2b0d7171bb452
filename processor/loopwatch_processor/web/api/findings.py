"""Findings, and the chains that they belong to."""

from typing import Final

from werkzeug import Response
from werkzeug.exceptions import NotFound

from loopwatch_processor.store import as_json as rows
from loopwatch_processor.web.filters import NAMES, filter_of, limit_of, refuse_others
from loopwatch_processor.web.visit import Route, Visit, as_json, as_list


def findings(visit: Visit) -> Response:
    refuse_others(visit, *NAMES, "limit", "after")
    page = visit.store.findings(filter_of(visit), limit_of(visit), visit.given("after"))
    return as_list(map(rows.finding, page.items), page.next)


def chain(visit: Visit, trace_id: str) -> Response:
    refuse_others(visit)
    if (stored := visit.store.chain(trace_id)) is None:
        raise NotFound("No chain is stored for that trace. A run without a signal or a finding leaves only counts.")
    return as_json(rows.chain(stored))


ROUTES: Final = [Route("/api/v1/findings", findings), Route("/api/v1/chains/<trace_id>", chain)]
