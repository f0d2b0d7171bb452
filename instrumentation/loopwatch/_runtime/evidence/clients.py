"""Notes how each request to an HTTP or a database client ends, while a step is open, on every Python version.

A client is patched when the program imports it. Outside a step, a hook only passes the call on.
The same hooks let `outbound` add its header.
"""

import functools
import inspect
import sys
import threading
from collections.abc import Callable
from contextvars import ContextVar
from time import time_ns
from types import ModuleType
from typing import Any, Final, NamedTuple
from urllib.parse import urlsplit

from opentelemetry import context as otel_context

from loopwatch._faults import guarded
from loopwatch._import_watcher import watch_imports
from loopwatch._runtime import outbound
from loopwatch._runtime.evidence import sqlite
from loopwatch._runtime.evidence.places import is_called_by_user, open_below, steps_place, users_place
from loopwatch._runtime.patching.patches import Patches
from loopwatch._runtime.patching.wrappers import Function
from loopwatch._runtime.steps.below import watch
from loopwatch._runtime.steps.errors import attempt_of
from loopwatch._runtime.steps.operation import current, current_operation
from loopwatch_core.outcome import attempts
from loopwatch_core.outcome.attempts import REDIS, Attempt, verb_of


class _ClientRequest(NamedTuple):
    target: str
    verb: str
    is_http: bool = False
    is_aside: bool = False


# Gets a method's own arguments. None stands for a request that is no evidence.
_Describe = Callable[..., _ClientRequest | None]

# The id of the operation that requests is sending for. An app that it calls in this process has its own.
_sending_for: ContextVar[int] = ContextVar("loopwatch.sending_for", default=0)


def _watching(describe: _Describe, carry: outbound.Carry | None) -> Callable[[Function], Function]:
    def wrap(function: Function) -> Function:
        def plain(*args: Any, **kwargs: Any) -> Any:
            if carry is not None:
                args, kwargs = carry(args, kwargs) or (args, kwargs)
            if not watch.open:
                return function(*args, **kwargs)
            start = time_ns()
            try:
                result = function(*args, **kwargs)
            except Exception as error:
                _note(describe, args, kwargs, start, None, error)
                raise
            _note(describe, args, kwargs, start, result, None)
            return result

        async def awaiting(*args: Any, **kwargs: Any) -> Any:
            if carry is not None:
                args, kwargs = carry(args, kwargs) or (args, kwargs)
            if not watch.open:
                return await function(*args, **kwargs)
            start = time_ns()
            try:
                result = await function(*args, **kwargs)
            except Exception as error:
                _note(describe, args, kwargs, start, None, error)
                raise
            _note(describe, args, kwargs, start, result, None)
            return result

        return functools.wraps(function)(awaiting if inspect.iscoroutinefunction(function) else plain)

    return wrap


def _outermost(send: Function) -> Function:
    """requests goes through urllib3, and through itself for a redirect. Only how all of that ends is evidence.

    Else a reply's head, or the redirect, would count as a retry that made up for the failure after it.
    """

    @functools.wraps(send)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        if not watch.open:
            return send(*args, **kwargs)
        token = _sending_for.set(id(current()))
        try:
            return send(*args, **kwargs)
        finally:
            _sending_for.reset(token)

    return wrapper


class _ModuleFunction:
    """Stands for a module's `connect`. Like that, it can be pickled, and takes no `self` as a class's attribute."""

    def __init__(self, module: ModuleType, wrap: Callable[[Function], Function], function: Function) -> None:
        functools.update_wrapper(self, function)
        self.__module__, self._name, self._call = module.__name__, function.__name__, wrap(function)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._call(*args, **kwargs)

    def __reduce__(self) -> str:
        return self._name


@guarded
def _note(describe: _Describe, args: Any, kwargs: Any, start: int, result: Any, error: Exception | None) -> None:
    below = open_below()
    if below is None or _sending_for.get() == id(current()) or _is_background_traffic():
        return
    request = describe(*args, **kwargs)
    if request is None:
        if error is not None:
            below.add_error(error, None)
        return
    attempt = _read_result(request, result) if error is None else attempt_of(error, from_client=True)
    if attempt is None:
        return
    attempt.target, attempt.verb, attempt.is_http, attempt.is_aside = request
    attempt.start = start
    if attempt.is_failure or attempt.code:  # a 404 may yet prove to be one
        attempt.place = users_place() or steps_place()
    if error is None:
        below.add(attempt)
    else:
        below.add_error(error, attempt)


def _read_result(request: _ClientRequest, result: Any) -> Attempt:
    if request.is_http:
        status = getattr(result, "status_code", None) or getattr(result, "status", None) or 200
        body = getattr(result, "_content", None)  # where requests and httpx keep one that they have read already
        return attempts.of_body(body) if status == 200 and type(body) is bytes else attempts.of_status(status)
    is_miss = request.target == REDIS and (result is None or (type(result) in (list, dict, set) and not result))
    return attempts.of_success(request.verb, found=not is_miss)


def _is_background_traffic() -> bool:
    """Whether an exporter sends it, or a library's worker thread that merely happened to start inside the step."""
    if otel_context.get_value(otel_context._SUPPRESS_INSTRUMENTATION_KEY):
        return True
    return current_operation.get(None) is None and threading.current_thread().daemon and not users_place()


# HTTP


def _http(method: object, url: object) -> _ClientRequest | None:
    address = str(url)
    if attempts.is_model_or_telemetry(address):
        return None
    try:
        parts = urlsplit(address)
        port = parts.port
    except ValueError:  # the client has refused it too
        return _ClientRequest("HTTP", "", True)
    if parts.scheme in ("file", "data"):
        return None
    verb = str(method).upper()
    return _ClientRequest(attempts.target_of(parts.hostname, port), verb, True, attempts.is_aside(verb, address))


def _sent(_client: Any, /, request: Any, *_: Any, **__: Any) -> _ClientRequest | None:
    return _http(request.method, request.url)


def _of_urllib3(pool: Any, /, method: str, url: str, *_: Any, **__: Any) -> _ClientRequest | None:
    return _http(method, f"//{outbound.authority_of(pool)}{url}" if url.startswith("/") else url)


def _of_connection(connection: Any, /) -> _ClientRequest | None:
    """Only where the user's code has the connection itself. Other clients are built on it."""
    return _http(connection._method, f"//{outbound.authority_of(connection)}") if is_called_by_user() else None


def _of_urllib(_opener: Any, /, fullurl: Any, data: Any = None, *_: Any, **__: Any) -> _ClientRequest | None:
    if isinstance(fullurl, str):
        return _http("GET" if data is None else "POST", fullurl)
    return _http(fullurl.get_method(), fullurl.full_url)


def _of_aiohttp(session: Any, /, method: str, str_or_url: Any, *_: Any, **__: Any) -> _ClientRequest | None:
    return _http(method, outbound.aiohttp_url(session, str_or_url))


# Databases


def _verb(statement: object) -> str:
    if isinstance(statement, bytes):
        statement = statement[:256].decode("latin-1")
    return attempts.sql_verb_of(statement) if isinstance(statement, str) else ""


def _statement(target: str) -> _Describe:
    return lambda _cursor, /, query=None, *_, **__: _ClientRequest(target, _verb(query))


def _note_sqlite(statement: object, error: Exception | None) -> None:
    _note(_statement("sqlite"), (None, statement), {}, 0, None, error)


def _always(target: str, verb: str) -> _Describe:
    return lambda *_, **__: _ClientRequest(target, verb)


def _of_dialect(dialect: Any, /, _cursor: Any = None, statement: Any = None, *_: Any, **__: Any) -> _ClientRequest:
    return _ClientRequest(dialect.name, _verb(statement))


def _of_dialect_as(verb: str) -> _Describe:
    return lambda dialect, /, *_, **__: _ClientRequest(dialect.name, verb)


def _of_aiosqlite(_connection: Any, function: Any, /, *args: Any, **__: Any) -> _ClientRequest | None:
    name = getattr(function, "__name__", "")
    if name == "commit":
        return _ClientRequest("sqlite", "COMMIT")
    return _ClientRequest("sqlite", _verb(args[0])) if "execute" in name and args else None


def _of_redis(_client: Any, /, command: object = "", *_: Any, **__: Any) -> _ClientRequest:
    return _ClientRequest(REDIS, verb_of(command.decode("latin-1") if isinstance(command, bytes) else str(command)))


_OF_HTTPX: Final = {"Client.send": _sent, "AsyncClient.send": _sent}
_OF_REDIS: Final = {"Redis.execute_command": _of_redis, "Pipeline.execute": _always(REDIS, "EXEC")}

# By module: each method, and what says where its request goes.
_HOOKS: Final[dict[str, dict[str, _Describe]]] = {
    "httpx._client": _OF_HTTPX,
    "httpx2._client": _OF_HTTPX,
    "requests.sessions": {"Session.send": _sent},
    "urllib3.connectionpool": {"HTTPConnectionPool.urlopen": _of_urllib3},
    "http.client": {"HTTPConnection.getresponse": _of_connection},
    "urllib.request": {"OpenerDirector.open": _of_urllib},
    "aiohttp.client": {"ClientSession._request": _of_aiohttp},
    "redis.client": _OF_REDIS,
    "redis.asyncio.client": _OF_REDIS,
    "sqlite3": {"connect": _always("sqlite", "CONNECT")},
    "aiosqlite.core": {"Connection._execute": _of_aiosqlite},
    "psycopg": {
        "connect": _always("postgresql", "CONNECT"),
        **{f"{way}Connection.connect": _always("postgresql", "CONNECT") for way in ("", "Async")},
        **{f"{way}Connection.commit": _always("postgresql", "COMMIT") for way in ("", "Async")},
        **{f"{way}Cursor.execute{many}": _statement("postgresql") for way in ("", "Async") for many in ("", "many")},
    },
    "sqlalchemy.engine.default": {
        **{f"DefaultDialect.do_execute{way}": _of_dialect for way in ("", "many", "_no_params")},
        "DefaultDialect.connect": _of_dialect_as("CONNECT"),
        "DefaultDialect.do_commit": _of_dialect_as("COMMIT"),
    },
}
_MODULES: Final = frozenset(_HOOKS)
_CARRIERS: Final[dict[str, outbound.Carry]] = {
    "httpx._client": guarded(outbound.in_httpx),
    "httpx2._client": guarded(outbound.in_httpx),
    "urllib3.connectionpool": guarded(outbound.in_urllib3),
    "urllib.request": guarded(outbound.in_urllib),
    "aiohttp.client": guarded(outbound.in_aiohttp),
}


def install(patches: Patches) -> None:
    patches.on_undo(watch_imports(_MODULES, functools.partial(_patch, patches)))


@guarded
def _patch(patches: Patches, module: ModuleType) -> None:
    counted = patches.count  # that tells whether a framework was patched, and these are none
    if module.__name__ == "sqlite3" and sys.implementation.name == "cpython":
        sqlite.patch(module, patches, _note_sqlite)
    for path, describe in _HOOKS.get(module.__name__, {}).items():
        owner_name, _, name = path.rpartition(".")
        owner = getattr(module, owner_name, None) if owner_name else module
        if hasattr(owner, name):  # else it is the program's own module, under a client's name
            patches.replace(owner, name, functools.partial(_replacement, module, owner, describe))
    patches.count = counted


def _replacement(module: ModuleType, owner: object, describe: _Describe, function: Function) -> Function:
    wrap = _watching(describe, _CARRIERS.get(module.__name__))
    if owner is module and not inspect.isfunction(function):
        return _ModuleFunction(module, wrap, function)
    return wrap(_outermost(function) if module.__name__ == "requests.sessions" else function)
