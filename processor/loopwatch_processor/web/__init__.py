"""The page and the JSON API. `api` and each module in `views` bring their own routes.

To add a page, give a module in `views` a list `ROUTES`, and put its template in `templates/pages`; `views.packaged` is
the shortest example. A GET needs the read token unless its route says otherwise, and any other method the admin's. A
route with a `tab` shows in the menu. Every CSS file in `static` is served, and inline styles and scripts do not run.
`python -m tests.processor.web.screenshots` makes the manual's pictures of the page again.
"""

from collections.abc import Callable, Iterable
from functools import cache
from typing import TYPE_CHECKING, Any

from loopwatch_core.config import Settings
from loopwatch_processor.common.access import Access
from loopwatch_processor.store.store import Store
from loopwatch_processor.transport.listen import WsgiApp

if TYPE_CHECKING:
    from loopwatch_processor.fleet.breakers.operations import BreakerOperations


def site(store: Store, settings: Settings, access: Access, breakers: "BreakerOperations | None" = None) -> WsgiApp:
    """The WSGI app. It loads nothing until the first request, so a processor that nobody looks at stays small."""

    @cache
    def load() -> WsgiApp:
        from loopwatch_processor.web.app import App

        return App(store, settings, access, breakers)

    def app(environ: dict[str, Any], start_response: Callable[..., Any]) -> Iterable[bytes]:
        return load()(environ, start_response)

    return app
