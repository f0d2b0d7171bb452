"""What needs no store: `/runbooks`, `/login`, the style sheet, the script and the icon."""

from pathlib import PurePosixPath
from typing import Final

from werkzeug import Response
from werkzeug.utils import redirect

from loopwatch_core.model.findings import CATALOGUE
from loopwatch_processor.alerts.runbooks import entries
from loopwatch_processor.web.rendering import asset, style_sheet
from loopwatch_processor.web.visit import Route, Tab, Visit

_TYPES: Final = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}


def runbooks(visit: Visit) -> Response:
    return visit.page("runbooks", alerts=entries().values(), types=CATALOGUE.values())


def log_in(visit: Visit) -> Response:
    """A browser that has the read token asks for another only when a page is refused."""
    return redirect("/", 303)


def static(visit: Visit, name: str) -> Response:
    """These files need no token, since the page that asks for one uses them."""
    return Response(style_sheet() if name == "style.css" else asset(name), mimetype=_TYPES[PurePosixPath(name).suffix])


ROUTES: Final = [
    Route("/runbooks", runbooks, tab=Tab("Findings", 40, "Runbooks", "h")),
    Route("/login", log_in, role="admin"),
    Route("/static/<any('style.css', 'page.js', 'icon.svg'):name>", static, role=None),
]
