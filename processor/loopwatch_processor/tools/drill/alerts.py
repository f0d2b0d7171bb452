"""Whether a drill's findings come all the way to an alert.

An alert's labels cannot tell one drill from the next. So the spans are held back until an earlier drill's alerts have
cleared, and only one that appears after that counts.
"""

import logging
import time
from base64 import b64encode
from collections.abc import Callable, Sequence
from typing import Final, Literal
from urllib.parse import unquote, urlsplit

import msgspec
import urllib3

from loopwatch_core.errors import UsageError
from loopwatch_core.vocabulary import DRILL
from loopwatch_processor.tools.drill.render import alert_code
from loopwatch_processor.tools.drill.results import DrillResult

log = logging.getLogger(__name__)

Labels = dict[str, str]

_EVERY_SECONDS: Final = 0.5
_REQUEST_SECONDS: Final = 15.0
_PATHS: Final = {"Prometheus": "/api/v1/alerts", "Alertmanager": "/api/v2/alerts"}


class _Alert(msgspec.Struct):
    labels: Labels
    state: str = "firing"  # Alertmanager has no pending ones


class _Alerts(msgspec.Struct):
    alerts: list[_Alert]


class _PrometheusReply(msgspec.Struct):
    data: _Alerts


class AlertSource:
    """Its URL may hold a user and a password, which no message repeats."""

    def __init__(self, kind: Literal["Prometheus", "Alertmanager"], url: str) -> None:
        try:
            parts = urlsplit(url if "://" in url else f"http://{url}")
            if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
                raise ValueError
        except ValueError:
            raise UsageError(f"--{kind.lower()} must be an http:// or https:// URL.") from None
        self._kind = kind
        self._base = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/')}"
        login = f"{unquote(parts.username or '')}:{unquote(parts.password or '')}".encode(errors="replace")
        self._headers = {"Authorization": f"Basic {b64encode(login).decode()}"} if parts.username else {}
        self._pool = urllib3.PoolManager(retries=False, timeout=_REQUEST_SECONDS)

    def firing(self) -> list[Labels]:
        """Those of drills."""
        try:
            reply = self._pool.request("GET", self._base + _PATHS[self._kind], headers=self._headers)
            if reply.status != 200:
                raise UsageError(f"{self._base} answered {reply.status} when asked for alerts. Is it {self._kind}?")
            if self._kind == "Prometheus":
                alerts = msgspec.json.decode(reply.data, type=_PrometheusReply).data.alerts
            else:
                alerts = msgspec.json.decode(reply.data, type=list[_Alert])
        except urllib3.exceptions.HTTPError as error:
            raise UsageError(f"Cannot reach {self._kind} at {self._base} ({type(error).__name__}).") from error
        except msgspec.DecodeError as error:
            raise UsageError(f"{self._base} did not answer as {self._kind} does.") from error
        return [each.labels for each in alerts if each.state == "firing" and each.labels.get("environment") == DRILL]


def send_and_await(
    results: Sequence[DrillResult],
    sources: Sequence[AlertSource],
    send: Callable[[], None],
    timeout: float,
    say: Callable[[str], None],
) -> None:
    """Fills in the results' alerts. An alert has to show in every source."""
    awaited = [result for result in results if result.noticed]

    def is_clear(seen: list[list[Labels]]) -> bool:
        return not any(_holds(alerts, result) for alerts in seen for result in awaited)

    before = [source.firing() for source in sources]
    if not is_clear(before):
        say("waiting for the alerts of an earlier drill to clear")
        before = _poll(sources, is_clear, timeout, before)
    fresh = [result for result in awaited if not any(_holds(alerts, result) for alerts in before)]
    send()
    if fresh:
        say("waiting for the alerts")
    fired: set[int] = set()

    def have_fired(seen: list[list[Labels]]) -> bool:
        fired.update(id(result) for result in fresh if all(_holds(alerts, result) for alerts in seen))
        return len(fired) == len(fresh)

    after = _poll(sources, have_fired, timeout, before)
    new = [labels for now, then in zip(after, before, strict=True) for labels in now if labels not in then]
    for result in awaited:
        is_fresh = any(result is each for each in fresh)
        result.alert = "fired" if id(result) in fired else "silent" if is_fresh else "left_over"
        own = {labels.get("alertname", "") for labels in new if _holds([labels], result)}
        others = {labels.get("alertname", "") for labels in new if _is_about(labels, result)}
        result.other_alerts = sorted(others - own)


def _poll(
    sources: Sequence[AlertSource],
    is_done: Callable[[list[list[Labels]]], bool],
    timeout: float,
    seen: list[list[Labels]],
) -> list[list[Labels]]:
    """What was last seen. A source may fail now and then, but not at the end."""
    deadline = time.monotonic() + timeout
    while not is_done(seen) and time.monotonic() < deadline:
        time.sleep(_EVERY_SECONDS)
        try:
            seen = [source.firing() for source in sources]
        except UsageError as error:
            if time.monotonic() >= deadline:
                raise
            log.debug("asking again: %s", error)
    return seen


def _is_about(labels: Labels, result: DrillResult) -> bool:
    return labels.get("service_name") == result.service and labels.get("step", result.step) == result.step


def _holds(alerts: list[Labels], result: DrillResult) -> bool:
    wanted = {"service_name": result.service, "step": result.step, "code": alert_code(result)}
    return any(wanted.items() <= labels.items() for labels in alerts)
