"""An attempt is one use of a dependency inside a step. This reads one from a reply, a statement or an exception.

The agent's side makes attempts of what clients and handlers show, and the processor of the spans below a call.
"""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Final, Literal

from msgspec import Struct

from loopwatch_core.outcome.reasons import reason_for_http_status, reason_in
from loopwatch_core.outcome.summary import EVIDENCE_LENGTH
from loopwatch_core.text import literals
from loopwatch_core.vocabulary import Reason

# worked       it gave data, or took a write
# answered     the dependency is up, and gave nothing: a 404, a cache miss, a commit, a duplicate key
# refused      it would not take the request as it was, which matters only if that loses a write or an action
# exited       a program, a read or a piece of code ended early, which is no failure of a step that has data to give
# undecodable  text could not be decoded, which is often only a way to find out what the text is
Ending = Literal["worked", "answered", "refused", "exited", "undecodable", "failed"]
Access = Literal["read", "write", "either"]

REDIS: Final = "Redis"


class Attempt(Struct, gc=False, omit_defaults=True):
    """One use of a dependency, and how it ended."""

    ending: Ending
    reason: Reason | None = None
    code: str = ""  # an exception's type, or an HTTP status
    target: str = ""  # a host with any port, or a kind of database; empty if only a handler saw it
    verb: str = ""  # an HTTP method, or the first word of a statement or a command
    is_http: bool = False
    is_step: bool = False  # it is a step of its own, which reports its own lost write
    is_aside: bool = False  # it goes to a service that counts or audits
    start: int = 0  # nanoseconds
    end: int = 0
    place: str = ""  # a file's name and a line in the user's code
    is_caught: bool = False  # a handler at that place had its exception
    text: str = ""  # the start of what could not be decoded. It is content, and is never exported

    @property
    def access(self) -> Access:
        if self.ending == "undecodable" or self.verb in _READS:
            return "read"
        if self.verb in _WRITES:
            return "write"
        return "either"  # many searches are a POST

    @property
    def is_failure(self) -> bool:
        return self.ending not in ("worked", "answered")


_READS: Final = frozenset(
    "GET HEAD SELECT SHOW FIND AGGREGATE MGET GETEX HGET HMGET HGETALL HKEYS HVALS LRANGE LINDEX SMEMBERS SISMEMBER "
    "ZRANGE ZREVRANGE ZRANGEBYSCORE ZSCORE XRANGE XREAD KEYS SCAN JSON.GET FT.SEARCH".split()
)
_WRITES: Final = frozenset(
    "PUT PATCH DELETE INSERT UPDATE REPLACE MERGE UPSERT COMMIT SET SETEX PSETEX SETNX MSET APPEND DEL UNLINK EXPIRE "
    "INCR INCRBY HINCRBY ZINCRBY HSET HMSET HDEL LPUSH RPUSH LTRIM SADD SREM ZADD ZREM XADD PUBLISH JSON.SET".split()
)
# These move no data, so their success says nothing of another attempt's.
_BOOKKEEPING: Final = frozenset(
    "CONNECT PING BEGIN COMMIT ROLLBACK SAVEPOINT RELEASE PRAGMA CREATE ALTER CLIENT HELLO AUTH EXISTS EXPIRE".split()
)
_FIRST_WORD: Final = re.compile(r"(?:[\s(]|--[^\n]*\n|/\*[^*]*\*/)*([A-Za-z][\w.]{0,19})")
_REFUSALS: Final = frozenset({400, 405, 413, 415, 422})
_OUTAGES: Final = frozenset({401, 402, 403, 407, 408, 429})
_NOT_A_DEPENDENCY: Final = re.compile(
    r"(?:/chat/completions|/v1/(?:responses|completions)|:(?:streamG|g)enerateContent|/converse(?:-stream)?"
    r"|/v1/(?:traces|metrics|logs)|/runs/(?:multipart|batch)|/api/public/ingestion)(?:$|\?)"
)
_ASIDE: Final = re.compile(
    r"(?<![a-z])(?:analytics|telemetry|metrics|audit|posthog|segment\.(?:io|com)|mixpanel|amplitude|sentry|datadoghq)"
    r"(?![a-z])"
)
_MAX_ERROR_BODY: Final = 4096
_MAY_TELL_OF_AN_ERROR: Final = re.compile(rb'"(?:ok|success)"\s{0,9}:\s{0,9}false|"errors"\s{0,9}:\s{0,9}\[\s{0,99}\{')


def verb_of(statement: str) -> str:
    first = _FIRST_WORD.match(statement, 0, 256)
    return first[1].upper() if first else ""


def sql_verb_of(statement: str) -> str:
    """In SQL, `SET` changes a setting, where in Redis it is a write."""
    return "PRAGMA" if (verb := verb_of(statement)) == "SET" else verb


def target_of(host: str | None, port: int | None) -> str:
    """Two services on one machine are two dependencies."""
    return "HTTP" if not host else host if port in (None, 0, 80, 443) else f"{host}:{port}"


def is_model_or_telemetry(url: str) -> bool:
    """Whether a request goes to a model or to a telemetry backend. Neither is evidence against a tool."""
    return _NOT_A_DEPENDENCY.search(url) is not None


def is_aside(verb: str, url: str) -> bool:
    """Whether a request reports to a service that counts or audits."""
    return verb == "POST" and _ASIDE.search(url[:512].partition("?")[0].lower()) is not None


def of_body(body: bytes) -> Attempt:
    """The attempt that a reply of 200 ends. Slack's API and GraphQL tell of their errors only in the body."""
    is_suspect = len(body) <= _MAX_ERROR_BODY and _MAY_TELL_OF_AN_ERROR.search(body)
    reply = literals.parse(body.decode("utf-8", "replace").strip()) if is_suspect else None
    if not isinstance(reply, dict):
        return Attempt("worked")
    says_no, data = reply.get("ok") is False or reply.get("success") is False, reply.get("data")
    has_data = any(part is not None for part in data.values()) if isinstance(data, dict) else data is not None
    is_graphql = reply.keys() <= {"data", "errors", "extensions"} and not has_data
    error = reply.get("error") or reply.get("errors") or reply.get("message")
    if not error or not (says_no or is_graphql):
        return Attempt("worked")
    reason = reason_in(str(error)[:EVIDENCE_LENGTH]) or "error_result"
    # A bare "no" may be the answer to a look-up. GraphQL answers that with null, and has errors for what went wrong.
    is_down = reason in (*_OUTAGE_REASONS, "auth") or (is_graphql and reason == "error_result")
    return Attempt("failed" if is_down else "refused", reason, "an error in a reply of HTTP 200")


def of_status(status: int) -> Attempt:
    """The attempt that an HTTP reply ends."""
    if status < 400:
        return Attempt("worked")
    if status >= 500 or status in _OUTAGES:
        return Attempt("failed", reason_for_http_status(status), str(status))
    return Attempt("refused" if status in _REFUSALS else "answered", reason_for_http_status(status), str(status))


def of_success(verb: str, found: bool = True) -> Attempt:
    """The attempt that a database or a service ends without an error."""
    return Attempt("worked" if found and verb not in _BOOKKEEPING else "answered")


# Exceptions. They are known by the names of their classes, since that is all that a span has.

_FAULTY: Final[tuple[tuple[Reason, re.Pattern[str]], ...]] = (
    ("timeout", re.compile(r"Time[dD]?[oO]ut|^timeout$|Deadline|QueryCanceled|ETIMEDOUT")),
    ("rate_limited", re.compile(r"RateLimit|TooManyRequests|Throttl|ResourceExhausted|QuotaExceeded")),
    ("auth", re.compile(r"Authenticat|Unauthenticated|Unauthori[sz]ed|Credentials|^Permission(?:Error|Denied)")),
    (
        "unavailable",
        re.compile(
            r"Connect(?!ed)|Disconnect|Network|Unavailable|Unreachable|ServerError|BadGateway|Transport|Socket|SSL"
            r"|ProtocolError|IncompleteRead|ChunkedEncoding|^(?:URLError|gaierror|ECONN\w+|ENOTFOUND|MaxRetryError)$"
        ),
    ),
)
_DECODING: Final = re.compile(
    r"^(?:JSONDecodeError|UnicodeDecodeError|DecodeError|DecodingError|ContentTypeError|ExpatError|XMLSyntaxError"
    r"|ParseError|YAMLError|TOMLDecodeError|UnpicklingError|BadGzipFile|BadZipFile)$"
)
# The roots of clients' own families. Their other members tell the reason only in their message, if at all.
_OF_A_CLIENT: Final = re.compile(
    r"^(?:OSError|(?:Database|Operational|Interface|Programming|Integrity|DBAPI|Postgres|MySQL|Redis|PyMongo|Kafka|Rpc"
    r"|BotoCore|GoogleAPI|HTTP|Request)(?:Error|Exception))$|A(?:PI|pi)(?:Error|Exception)$"
)
_SAYS_NO: Final = re.compile(
    r"NotFound|NoSuch|NoResult|DoesNotExist|Exists|Duplicate|UniqueViolation|Miss(?:Error)?$|Warning$|Cancelled"
    r"|^(?:LookupError|Stop(?:Async)?Iteration|ImportError|Empty|Full|QueueEmpty|QueueFull|WatchError|LockError"
    r"|BlockingIOError|InterruptedError|IsADirectoryError|NotADirectoryError|ProcessLookupError|UnsupportedOperation"
    r"|UnidentifiedImageError|InvalidURL|MissingSchema|InvalidSchema|UnsupportedProtocol)$"
)
_PARSING: Final = frozenset({"ValueError", "ArithmeticError"})
_MISTAKES: Final = frozenset({"TypeError", "AttributeError", "NameError", "AssertionError"})
_IS_THERE_ALREADY: Final = re.compile(r"unique constraint|duplicate|already exists", re.IGNORECASE)
_OUTAGE_REASONS: Final = ("timeout", "unavailable", "rate_limited")

# steers   it says no, as a missing key or a word that is no number does
# client   it comes from a dependency's client, for a reason that its type does not give
# mistake  the code itself is wrong, or is trying out a type
# unknown  only its message can tell
Family = Literal["steers", "decoding", "client", "mistake", "unknown"] | Reason


@lru_cache(maxsize=512)
def family_of(classes: Sequence[str]) -> Family:
    """What kind of exception has those classes, its own first. The first class that says anything decides."""
    for name in classes:
        if _SAYS_NO.search(name):
            return "steers"
        if _DECODING.match(name):
            return "decoding"
        if reason := next((reason for reason, pattern in _FAULTY if pattern.search(name)), None):
            return reason
        if _OF_A_CLIENT.search(name):
            return "client"
    if not _PARSING.isdisjoint(classes):
        return "steers"
    return "unknown" if _MISTAKES.isdisjoint(classes) else "mistake"


def of_error(
    classes: tuple[str, ...], message: str, status: int | None = None, *, from_client: bool = False
) -> Attempt | None:
    """The attempt that an exception ends, or None if it is no dependency's.

    `status` is that of the HTTP reply which it stands for. `from_client` says that a dependency's client raised it.
    """
    family, code = family_of(classes), classes[0]
    if status is not None:
        return of_status(status)
    if family == "steers":
        return None
    if family == "decoding":
        return Attempt("undecodable", "parse_error", code)
    if family not in ("client", "mistake", "unknown"):
        return Attempt("failed", family, code)
    if family == "mistake" and not from_client:
        return None
    reason = reason_in(message)
    if family == "unknown" and not from_client and reason not in _OUTAGE_REASONS:
        return None
    if _IS_THERE_ALREADY.search(message):
        return Attempt("answered")
    # A table that is not there is not the caller's fault, as a record that is not there would be.
    return Attempt("failed", reason if reason in (*_OUTAGE_REASONS, "auth") else "exception", code)


_BY_RPC_CODE: Final[dict[str, Reason]] = {
    "UNKNOWN": "exception",
    "DEADLINE_EXCEEDED": "timeout",
    "PERMISSION_DENIED": "auth",
    "RESOURCE_EXHAUSTED": "rate_limited",
    "UNIMPLEMENTED": "unavailable",
    "INTERNAL": "unavailable",
    "UNAVAILABLE": "unavailable",
    "DATA_LOSS": "unavailable",
    "UNAUTHENTICATED": "auth",
}
RPC_CODES: Final = (  # by number
    "OK CANCELLED UNKNOWN INVALID_ARGUMENT DEADLINE_EXCEEDED NOT_FOUND ALREADY_EXISTS PERMISSION_DENIED "
    "RESOURCE_EXHAUSTED FAILED_PRECONDITION ABORTED OUT_OF_RANGE UNIMPLEMENTED INTERNAL UNAVAILABLE DATA_LOSS "
    "UNAUTHENTICATED"
).split()


def of_rpc_code(code: str) -> Attempt:
    """The attempt that one of gRPC's status codes ends."""
    if code in _BY_RPC_CODE:
        return Attempt("failed", _BY_RPC_CODE[code], code)
    if code == "INVALID_ARGUMENT":
        return Attempt("refused", "invalid_arguments", code)
    return Attempt("worked" if code == "OK" else "answered")
