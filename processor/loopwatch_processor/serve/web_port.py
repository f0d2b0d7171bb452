"""What the --web port answers: the metrics, the probes, and the page with its API."""

import logging
import threading
from collections.abc import Callable, Iterable
from typing import Any, Final
from urllib.parse import parse_qs

from loopwatch_processor.transport.listen import WsgiApp

log = logging.getLogger(__name__)

Checks = Callable[[], dict[str, bool]]  # by name, whether each passes

MAX_VISITS: Final = 8  # at once. It also leaves connections to the database for the writers
WEB_THREADS: Final = MAX_VISITS + 3  # so that slow pages cannot starve the scrape, or fail a probe

_UNAVAILABLE: Final = "503 Service Unavailable"
_BUSY: Final = "Too many requests to the page and the API are being answered. Try again."


def web_app(metrics: WsgiApp, liveness: Checks, readiness: Checks, site: WsgiApp) -> WsgiApp:
    """The metrics and the probes need no token. `site` has every other path, and guards itself."""
    probes = {"/healthz": liveness, "/readyz": readiness}
    visits = threading.Semaphore(MAX_VISITS)

    def app(environ: dict[str, Any], start_response: Callable[..., Any]) -> Iterable[bytes]:
        path = environ.get("PATH_INFO", "")
        if path == "/metrics":
            return metrics(environ, start_response)
        if path in probes:
            return _probe(start_response, probes[path](), environ.get("QUERY_STRING", ""))
        if not visits.acquire(blocking=False):
            log.debug("web: %r is refused, as %d requests are being answered", path, MAX_VISITS)
            return _busy(start_response, path)
        try:
            return site(environ, start_response)
        finally:
            visits.release()

    return app


def _probe(start_response: Callable[..., Any], checks: dict[str, bool], query: str) -> list[bytes]:
    excluded = parse_qs(query).get("exclude", ())
    if failed := [name for name, passes in checks.items() if not passes and name not in excluded]:
        return _answer(start_response, _UNAVAILABLE, f"not ok: {', '.join(failed)}")
    return _answer(start_response, "200 OK", "ok")


def _busy(start_response: Callable[..., Any], path: str) -> list[bytes]:
    text, kind = (f'{{"error": "{_BUSY}"}}', "application/json") if path.startswith("/api/") else (_BUSY, "text/plain")
    return _answer(start_response, _UNAVAILABLE, text, kind, ("Retry-After", "5"))


def _answer(
    start_response: Callable[..., Any], status: str, line: str, kind: str = "text/plain", *headers: tuple[str, str]
) -> list[bytes]:
    body = f"{line}\n".encode()
    start_response(status, [("Content-Type", f"{kind}; charset=utf-8"), ("Content-Length", str(len(body))), *headers])
    return [body]
