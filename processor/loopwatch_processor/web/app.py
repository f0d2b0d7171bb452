"""The WSGI app finds the view for a request, past the guard, and turns every failure into a clear answer.

Routing, requests and responses are Werkzeug's already, so Flask would add a requirement and replace nothing.
"""

import logging
import pkgutil
from collections.abc import Callable, Iterable
from importlib import import_module
from typing import Any, Final

from werkzeug import Request, Response
from werkzeug.exceptions import HTTPException, MethodNotAllowed, NotFound
from werkzeug.http import HTTP_STATUS_CODES
from werkzeug.routing import Map, Rule

from loopwatch_core.config import Settings
from loopwatch_core.errors import UsageError
from loopwatch_processor.common.access import Access
from loopwatch_processor.fleet.breakers.operations import BreakerOperations
from loopwatch_processor.incidents.operations import AlreadyResolved
from loopwatch_processor.incidents.repository import NoSuchIncident
from loopwatch_processor.store.database import StoreError
from loopwatch_processor.store.reviews import AlreadyDecided
from loopwatch_processor.store.store import Store
from loopwatch_processor.web import api, incidents_api, views
from loopwatch_processor.web.guard import HEADERS, Guard
from loopwatch_processor.web.visit import Route, Visit, as_json

log = logging.getLogger(__name__)

_MAX_BODY: Final = 64 * 1024
_STATUS_OF: Final = (StoreError, 503), (AlreadyDecided, 409), (AlreadyResolved, 409), (NoSuchIncident, 404)
_HEADERS_OF: Final = {
    401: {"WWW-Authenticate": 'Basic realm="loopwatch", charset="UTF-8"'},
    503: {"Retry-After": "5"},
}


class _BoundedRequest(Request):
    max_content_length = _MAX_BODY


class App:
    def __init__(self, store: Store, settings: Settings, access: Access, breakers: BreakerOperations | None) -> None:
        self._parts = store, settings, breakers
        self._guard = Guard(settings, access)
        self._routes = {f"{route.method} {route.path}": route for route in all_routes()}
        rules = [Rule(route.path, methods=[route.method], endpoint=key) for key, route in self._routes.items()]
        self._map = Map(rules, merge_slashes=False)
        shown = (route for route in self._routes.values() if breakers or route.path != "/breakers")
        places = {route: route.tab.place for route in shown if route.tab}
        self._tabs = sorted(places, key=places.__getitem__)

    def __call__(self, environ: dict[str, Any], start_response: Callable[..., Any]) -> Iterable[bytes]:
        visit = Visit(_BoundedRequest(environ), *self._parts, tabs=())
        try:
            response = self._answer(visit)
        except (HTTPException, UsageError) as error:
            log.log(logging.WARNING if isinstance(error, StoreError) else logging.DEBUG, "web: %r", str(error))
            response = _refusal(visit, error)
        except Exception:
            log.exception("the page failed at %r", visit.request.path)
            response = _problem(visit, 500, "This is a bug in loopwatch. The processor's log has the details.")
        response.headers.update(HEADERS)
        return response(environ, start_response)

    def _answer(self, visit: Visit) -> Response:
        request = visit.request
        self._guard.check_host(request)
        self._guard.check_origin(request)
        try:
            key, variables = self._map.bind("").match(request.path.rstrip("/") or "/", request.method)
        except (NotFound, MethodNotAllowed) as error:
            self._let_in(visit, None)
            raise NotFound("There is nothing at this address.") if isinstance(error, NotFound) else error from None
        route = self._routes[key]
        self._let_in(visit, route)
        return route.view(visit, **variables)

    def _let_in(self, visit: Visit, route: Route | None) -> None:
        if needed := route.needs if route else "reader":
            self._guard.check_token(visit.request, needed)
        visit.tabs, visit.here = self._tabs, route.under or route.path if route else ""
        visit.may_change = self._guard.allows(visit.request, "admin")


def all_routes() -> list[Route]:
    """The routes of every page, and those of the API."""
    pages = [import_module(f"{views.__name__}.{found.name}") for found in pkgutil.iter_modules(views.__path__)]
    return [route for module in (*pages, api, incidents_api) for route in module.ROUTES]


def _refusal(visit: Visit, error: HTTPException | UsageError) -> Response:
    if isinstance(error, UsageError):
        status = next((status for kind, status in _STATUS_OF if isinstance(error, kind)), 400)
        return _problem(visit, status, str(error))
    response = _problem(visit, error.code or 500, error.description or "")
    if isinstance(error, MethodNotAllowed):
        response.allow.update(sorted(error.valid_methods or ()))
    return response


def _problem(visit: Visit, status: int, message: str) -> Response:
    if visit.request.path.startswith("/api/"):
        response = as_json({"error": message}, status)
    else:
        response = visit.page("problem", status, code=status, name=HTTP_STATUS_CODES[status], message=message)
    response.headers.update(_HEADERS_OF.get(status, {}))
    return response
