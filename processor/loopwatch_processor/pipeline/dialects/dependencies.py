"""Reads the span of an HTTP, database or RPC request, in the conventions' current and older forms."""

import re
from typing import Final

from loopwatch_core.outcome import attempts
from loopwatch_core.outcome.attempts import REDIS, RPC_CODES, Attempt, verb_of
from loopwatch_core.outcome.exceptions import Raised
from loopwatch_processor.pipeline.dialects import values
from loopwatch_processor.pipeline.dialects.layout import Layout
from loopwatch_processor.pipeline.dialects.values import Attributes
from loopwatch_processor.pipeline.record import Record

_HOST: Final = re.compile(r"\w+://(?:[^/?#]*@)?([\w.-]+)(?::(\d{1,5}))?(?:[/?#]|$)")


def read_attempt(record: Record, attributes: Attributes, layout: Layout) -> None:
    """Notes how the request ended, unless it went to a model or to a telemetry backend."""

    def first(*keys: str) -> str:
        return next(filter(None, (layout.label(attributes, key) for key in keys)), "")

    status = values.COUNTS[attributes[layout.http_status]] if layout.http_status else 0
    if system := first("db.system.name", "db.system"):
        statement = first("db.operation.name", "db.operation", "db.query.text", "db.statement") or record.name
        target = REDIS if system in ("redis", "valkey") else system
        verb = verb_of(statement) if target == REDIS else attempts.sql_verb_of(statement)
        attempt = _ending(status, record.raised, verb)
    elif system := first("rpc.system.name", "rpc.system"):
        verb, target = "", first("rpc.service") or system
        code = first("rpc.response.status_code", "rpc.grpc.status_code").upper()
        code = RPC_CODES[int(code)] if code.isdecimal() and int(code) < len(RPC_CODES) else code
        attempt = attempts.of_rpc_code(code) if code in RPC_CODES else _ending(status, record.raised, verb)
    else:
        url = first("url.full", "http.url")
        if attempts.is_model_or_telemetry(url):
            return
        verb = first("http.request.method", "http.method").upper()
        named = _HOST.match(url)
        host, port = named.groups("0") if named else (first("server.address", "net.peer.name"), "0")
        target = attempts.target_of(host, int(port))
        attempt = _ending(status, record.raised, verb)
        attempt.is_http, attempt.is_aside = True, attempts.is_aside(verb, url)
    attempt.target, attempt.verb, attempt.start, attempt.end = target, verb, record.start, record.end
    record.attempts = (attempt,)


def _ending(status: int, raised: Raised | None, verb: str) -> Attempt:
    if raised is not None and status < 400 and raised.type.isdecimal():  # `error.type` may be the status
        status = int(raised.type) if len(raised.type) == 3 else status
    if 400 <= status <= 599:
        return attempts.of_status(status)
    if raised is None:
        return attempts.of_success(verb)
    return attempts.of_error((raised.type,), raised.message, from_client=True) or Attempt("answered")
