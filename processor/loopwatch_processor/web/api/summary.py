"""The overview's figures."""

from typing import Final

from werkzeug import Response

from loopwatch_processor.common.health import figures_json
from loopwatch_processor.web.filters import filter_of, refuse_others
from loopwatch_processor.web.summary import summarise, without_drills
from loopwatch_processor.web.visit import Route, Visit, as_json


def summary(visit: Visit) -> Response:
    refuse_others(visit, "service", "environment", "version", "since", "until")
    wanted = filter_of(visit)
    found = summarise(without_drills(visit.store.totals(wanted), wanted))
    return as_json(
        {
            "schema": 1,
            "runs": dict(found.runs),
            "steps": found.steps,
            "health": figures_json(found.health),
            "funnel": {stage.name: {part.word: part.total for part in stage.parts} for stage in found.funnel},
            "findings": [place._asdict() for place in found.top_findings],
        }
    )


ROUTES: Final = [Route("/api/v1/summary", summary)]
