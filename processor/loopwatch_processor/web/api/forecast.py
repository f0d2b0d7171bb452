"""The latest forecast."""

from typing import Final

from werkzeug import Response
from werkzeug.exceptions import NotFound

from loopwatch_processor.learning.forecast import render
from loopwatch_processor.web.filters import refuse_others
from loopwatch_processor.web.outlooks import stored_report
from loopwatch_processor.web.visit import Route, Visit, as_json


def forecast(visit: Visit) -> Response:
    refuse_others(visit, "service", "environment")
    if (report := stored_report(visit)) is None:
        raise NotFound("There is no forecast yet. The first is made within a minute of the first data.")
    return as_json(render.as_json(report))


ROUTES: Final = [Route("/api/v1/forecast", forecast)]
