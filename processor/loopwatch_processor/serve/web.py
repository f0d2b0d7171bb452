"""The `--web` port."""

from collections.abc import Callable, Iterable
from typing import Any

from prometheus_client import CollectorRegistry, make_wsgi_app

from loopwatch_processor.listen import WsgiApp

_INDEX = "loopwatch\n\n/metrics\n/healthz\n/readyz\n"


def web_app(registry: CollectorRegistry, is_alive: Callable[[], bool], is_ready: Callable[[], bool]) -> WsgiApp:
    metrics = make_wsgi_app(registry)
    probes = {"/healthz": is_alive, "/readyz": is_ready}

    def app(environ: dict[str, Any], start_response: Callable[..., Any]) -> Iterable[bytes]:
        path = environ.get("PATH_INFO", "")
        if path == "/metrics":
            return metrics(environ, start_response)  # type: ignore[no-any-return]
        if path in probes:
            status, text = ("200 OK", "ok\n") if probes[path]() else ("503 Service Unavailable", "not ok\n")
        else:
            status, text = "200 OK" if path == "/" else "404 Not Found", _INDEX
        start_response(status, [("Content-Type", "text/plain; charset=utf-8"), ("Content-Length", str(len(text)))])
        return [text.encode()]

    return app
