"""`/runbooks`: what to do about each alert and each finding."""

from importlib.resources import files
from typing import Final

import msgspec
from werkzeug import Response

from loopwatch_core.model.findings import CATALOGUE
from loopwatch_processor.web.visit import Route, Tab, Visit


def runbooks(visit: Visit) -> Response:
    alerts = msgspec.json.decode((files("loopwatch_processor.web") / "runbooks.json").read_bytes())
    return visit.page("runbooks", alerts=alerts, types=CATALOGUE.values())


ROUTES: Final = [Route("/runbooks", runbooks, tab=Tab(90, "Runbooks", "h"))]
