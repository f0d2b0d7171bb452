"""Tells the addresses in `notify` of each change of an incident's state.

An address is a secret, so no message here holds more of it than its host. The standard library posts, as urllib3 logs
each request's path.
"""

import base64
import hashlib
import html
import logging
import time
import urllib.request
from collections.abc import Callable
from datetime import timezone
from http.client import HTTPException
from importlib import import_module
from typing import Any, Final, Protocol
from urllib.error import HTTPError
from urllib.parse import unquote, urlsplit

import msgspec
from sqlalchemy import BigInteger, Column, Connection, Table, Text, delete, exists, select

from loopwatch_core.errors import UsageError
from loopwatch_processor.common.nanoseconds import SECOND
from loopwatch_processor.common.terminal import plain
from loopwatch_processor.incidents.model import Incident
from loopwatch_processor.incidents.render import evidence, headline, json_incident
from loopwatch_processor.incidents.repository import decode_incident, incidents, outbox
from loopwatch_processor.store.database import Database
from loopwatch_processor.store.schema import DAY, metadata

log = logging.getLogger(__name__)

TRIED_FOR: Final = DAY
_TIMEOUT: Final = 10.0
_LONGEST_WAIT: Final = 300.0
_AT_ONCE: Final = 20
_WORTH_ANOTHER_TRY: Final = (408, 425, 429)
_SLACK: Final = "slack+"
_SLACK_HOSTS: Final = ("hooks.slack.com", "hooks.slack-gov.com")
_KNOWN: Final = 0  # in place of a message: the address has been seen before

# The messages of the outbox that an address, known by its digest, is done with.
told = Table(
    "incident_told",
    metadata,
    Column("address", Text, primary_key=True),
    Column("message", BigInteger, primary_key=True, autoincrement=False),
)


class Undelivered(Exception):
    """A message did not arrive. The text holds nothing of the address."""

    def __init__(self, why: str, is_final: bool = False, wait: float = 0.0) -> None:
        super().__init__(why)
        self.is_final, self.wait = is_final, wait


class _Receiver(Protocol):
    name: str

    def send(self, incident: Incident, text: str) -> None: ...


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """A redirected POST would become a GET, and pass for delivered."""

    def redirect_request(self, *_: Any) -> None:
        return None


class _Webhook:
    def __init__(self, address: str) -> None:
        parts = urlsplit(address.removeprefix(_SLACK))
        if not (parts.hostname and address.isascii() and address.isprintable()) or " " in address or parts.port == 0:
            raise ValueError
        self.name = parts.hostname
        self._is_slack = address.startswith(_SLACK) or parts.hostname in _SLACK_HOSTS
        self._url = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
        self._headers = {"Content-Type": "application/json", "User-Agent": "loopwatch"}
        if parts.username is not None:
            login = f"{unquote(parts.username)}:{unquote(parts.password or '')}"
            self._headers["Authorization"] = f"Basic {base64.b64encode(login.encode()).decode()}"
        self._opener = urllib.request.build_opener(_NoRedirects)

    def send(self, incident: Incident, text: str) -> None:
        key = f"{incident.id}-{incident.revision}"
        body: dict[str, Any] = {"text": html.escape(text, quote=False)}  # or a tool's name could mention a channel
        if self._is_slack:
            body |= {"mrkdwn": False, "unfurl_links": False}
        else:
            body |= {"id": key, "event": incident.history[-1].event, "incident": json_incident(incident)}
        headers = self._headers | {"Idempotency-Key": key}
        request = urllib.request.Request(self._url, msgspec.json.encode(body), headers)
        try:
            self._opener.open(request, timeout=_TIMEOUT).close()
        except HTTPError as error:
            error.close()
            asked = error.headers.get("Retry-After", "")
            is_final = error.code < 500 and error.code not in _WORTH_ANOTHER_TRY
            raise Undelivered(f"HTTP {error.code}", is_final, float(asked) if asked.isdecimal() else 0) from None
        except (OSError, HTTPException, ValueError) as error:
            cause = getattr(error, "reason", error)
            raise Undelivered(getattr(cause, "strerror", None) or type(cause).__name__) from None


class _Apprise:
    def __init__(self, address: str) -> None:
        self.name = address.partition("://")[0][:20]
        try:
            apprise = import_module("apprise")
        except ImportError as error:
            raise UsageError(
                "notify: an address that is not http or https needs Apprise. "
                'In a clone of loopwatch: pip install ".[notify]"'
            ) from error
        logging.getLogger("apprise").disabled = True  # its warnings quote addresses
        self._client = apprise.Apprise()
        if not self._client.add(address):
            raise ValueError

    def send(self, incident: Incident, text: str) -> None:
        title, _, body = text.partition("\n")
        is_over = incident.resolved is not None
        kind = "success" if is_over else "failure" if incident.severity == "page" else "warning"
        if not self._client.notify(body=body, title=title, notify_type=kind, body_format="text"):
            raise Undelivered("Apprise could not deliver it")


def _receiver(address: str, number: int) -> _Receiver:
    try:
        scheme, found, _ = address.removeprefix(_SLACK).partition("://")
        if not found:
            raise ValueError
        return _Webhook(address) if scheme.lower() in ("http", "https") else _Apprise(address)
    except ValueError:
        wanted = "https://HOST/PATH, or an address that Apprise knows"
        raise UsageError(f"notify: address {number} cannot be used. It must look like {wanted}.") from None


def message(incident: Incident, trace_url: str | None) -> str:
    entry = incident.history[-1]
    signed = f" by {entry.who}" if entry.who else ""
    lines = [f"[{incident.severity}] {entry.event}{signed}: {headline(incident)}"]
    lines += [f"why: {entry.why}"] * bool(entry.why)
    lines += (f"{label}: {text}" for label, text in evidence(incident, timezone.utc))
    if trace_url and incident.first_trace_id:
        lines.append(trace_url.replace("{trace_id}", incident.first_trace_id))
    return "\n".join(map(plain, [*lines, f"loopwatch incidents show {incident.id}"]))


class Notifier:
    """Works through the outbox for one address, in order. The constructor raises UsageError for a bad address."""

    def __init__(
        self,
        database: Database,
        address: str,
        number: int = 1,
        trace_url: str | None = None,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self.errors = 0
        self.digest = hashlib.sha256(address.encode(errors="replace")).hexdigest()[:16]
        self._database, self._trace_url, self._clock = database, trace_url, clock
        self._receiver = _receiver(address, number)
        self._name = f"address {number} ({self._receiver.name})"
        self._failures, self._next_try = 0, 0.0
        self._is_known = False
        is_done = exists().where(told.c.address == self.digest, told.c.message == outbox.c.id)
        self._waiting = select(outbox.c.id, outbox.c.at, outbox.c.document).where(~is_done).order_by(outbox.c.id)

    def has_work(self) -> bool:
        if self._clock() < self._next_try:
            return False
        self._introduce()
        with self._database.read() as connection:
            return connection.execute(self._waiting.limit(1)).first() is not None

    def deliver(self) -> None:
        """One replica at a time calls it."""
        with self._database.read() as connection:
            waiting = connection.execute(self._waiting.limit(_AT_ONCE)).all()
        for number, at, document in waiting:
            if not self._is_done_with(decode_incident(document), at):
                return
            with self._database.write() as connection:
                self._note(connection, number)

    def _is_done_with(self, incident: Incident, at: int) -> bool:
        try:
            self._receiver.send(incident, message(incident, self._trace_url))
        except Undelivered as error:
            self.errors += 1
            about = self._name, incident.id, incident.history[-1].event, error
            if not error.is_final and self._clock() - at / SECOND < TRIED_FOR:
                wait = min(max(error.wait, 2.0**self._failures), _LONGEST_WAIT)
                self._failures, self._next_try = min(self._failures + 1, 10), self._clock() + wait
                log.warning("notify: %s was not told that %s %s: %s. The next try is in %gs.", *about, wait)
                return False
            log.error("notify: %s will not be told that %s %s: %s.", *about)
        self._failures = 0
        return True

    def _introduce(self) -> None:
        """An address that is new hears of the incidents that are going on, and not of those that are over."""
        if self._is_known:
            return
        is_over = exists().where(incidents.c.id == outbox.c.incident, incidents.c.resolved.is_not(None))
        with self._database.write() as connection:
            if self._note(connection, _KNOWN):
                for number in connection.scalars(select(outbox.c.id).where(is_over)).all():
                    self._note(connection, number)
        self._is_known = True

    def _note(self, connection: Connection, number: int) -> bool:
        insert = self._database.insert(told).values(address=self.digest, message=number).on_conflict_do_nothing()
        return connection.execute(insert.execution_options(preserve_rowcount=True)).rowcount == 1


def forget_messages(connection: Connection, before: int) -> None:
    old = outbox.c.at < before
    connection.execute(delete(told).where(told.c.message.in_(select(outbox.c.id).where(old))))
    connection.execute(delete(outbox).where(old))
