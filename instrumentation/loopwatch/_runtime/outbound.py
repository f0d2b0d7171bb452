"""Adds the current step's place in its trace to requests that go to the app's own services.

The header is loopwatch's own, so no other tracer or proxy acts on it, and it holds nothing but random ids.
Each client's function takes the arguments of the method that `evidence.clients` wraps, and gives those to call it with.
"""

import ipaddress
import re
from collections.abc import Callable, Mapping
from copy import copy
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any, Final
from urllib.parse import urlsplit

from loopwatch._runtime import remote
from loopwatch._runtime.steps.operation import current
from loopwatch_core.outcome.attempts import is_model_or_telemetry

Arguments = tuple[tuple[Any, ...], dict[str, Any]]
Carry = Callable[[tuple[Any, ...], dict[str, Any]], Arguments | None]  # None leaves the request as it is

_INTERNAL: Final = "internal"
_INTERNAL_DOMAINS: Final = (".localhost", ".local", ".internal", ".svc")
_SIGNED_URL: Final = re.compile(r"[?&](?:[\w-]{0,16}signature|sig)=", re.IGNORECASE)
_UNSIGNED_SCHEMES: Final = ("bearer ", "basic ", "token ")


def parent_for_peer() -> str | None:
    """For a request whose host cannot be seen. None outside a step, or if the settings turn propagation off."""
    operation = current()
    if operation is None or operation.ended or operation.step.kind == "model":
        return None
    if operation.run.session.settings.propagate_to in ((), ("none",)):
        return None
    parent = remote.to_parent(operation.span)
    operation.step.is_remote |= parent is not None
    return parent


def _parent_for(url: str, headers: Mapping[Any, Any] | None) -> str | None:
    operation = current()
    if operation is None or operation.step.kind == "model" or is_model_or_telemetry(url):
        return None
    try:
        host = urlsplit(url).hostname or ""
    except ValueError:  # the client will refuse it
        return None
    if not _is_own_host(host, operation.run.session.settings.propagate_to) or _SIGNED_URL.search(url):
        return None
    return None if headers and any(map(_forbids_more, headers.items())) else parent_for_peer()


def _forbids_more(header: tuple[Any, Any]) -> bool:
    """Whether the request is signed, or has the header already."""
    name, value = (each.decode("latin-1").lower() if isinstance(each, bytes) else str(each).lower() for each in header)
    if name == "authorization":
        return " " in value and not value.startswith(_UNSIGNED_SCHEMES)
    return "signature" in name or name == remote.HEADER


@lru_cache(maxsize=256)
def _is_own_host(host: str, patterns: tuple[str, ...]) -> bool:
    return any(_is_internal(host) if each == _INTERNAL else fnmatchcase(host, each.lower()) for each in patterns)


def _is_internal(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:  # it is a name
        return host.endswith(_INTERNAL_DOMAINS) or (host[:1].isalpha() and "." not in host)
    return address.is_private and not address.is_link_local


def authority_of(connection: Any) -> str:
    """The host and the port of a connection or a pool, as a URL has them."""
    host = f"[{connection.host}]" if ":" in connection.host and connection.host[0] != "[" else connection.host
    return f"{host}:{connection.port or ''}"


def aiohttp_url(session: Any, given: object) -> str:
    """A request's whole URL. The app may give only the part that follows its session's base."""
    url, base = str(given), getattr(session, "_base_url", None)
    return f"{str(base).rstrip('/')}/{url.lstrip('/')}" if base and "://" not in url else url


def in_httpx(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Arguments | None:
    """The request is a copy, as the app may send its own again from another step."""
    request = args[1] if len(args) > 1 else kwargs["request"]
    if (parent := _parent_for(str(request.url), request.headers)) is None:
        return None
    sent = object.__new__(type(request))  # `copy` would leave out its body
    vars(sent).update(vars(request), headers=request.headers.copy())
    sent.headers[remote.HEADER] = parent
    return _with(args, kwargs, 1, "request", sent)


def in_urllib3(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Arguments | None:
    """That serves `requests` too, and sees each hop of its redirects."""
    pool, url = args[0], args[2] if len(args) > 2 else kwargs["url"]
    given = args[4] if len(args) > 4 else kwargs.get("headers")
    headers = pool.headers if given is None else given
    if (parent := _parent_for(f"//{authority_of(pool)}{url}" if url.startswith("/") else url, headers)) is None:
        return None
    headers = headers.copy() if hasattr(headers, "copy") else dict(headers)
    headers[remote.HEADER] = parent
    return _with(args, kwargs, 4, "headers", headers)


def in_urllib(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Arguments | None:
    from urllib.request import Request  # the app has imported it

    given = args[1] if len(args) > 1 else kwargs["fullurl"]
    url, headers = (given, None) if isinstance(given, str) else (given.full_url, dict(given.header_items()))
    if not url.startswith("http") or (parent := _parent_for(url, headers)) is None:
        return None
    request = Request(given) if isinstance(given, str) else copy(given)
    request.unredirected_hdrs = {**request.unredirected_hdrs, remote.HEADER: parent}
    return _with(args, kwargs, 1, "fullurl", request)


def in_aiohttp(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Arguments | None:
    session = args[0]
    url = aiohttp_url(session, args[2] if len(args) > 2 else kwargs["str_or_url"])
    given = kwargs.get("headers") or {}
    if not isinstance(given, Mapping) or (parent := _parent_for(url, {**session.headers, **given})) is None:
        return None
    headers = given.copy() if hasattr(given, "add") and hasattr(given, "copy") else dict(given)  # names may repeat
    headers[remote.HEADER] = parent
    return args, {**kwargs, "headers": headers}


def _with(args: tuple[Any, ...], kwargs: dict[str, Any], place: int, name: str, value: object) -> Arguments:
    return (
        ((*args[:place], value, *args[place + 1 :]), kwargs) if len(args) > place else (args, {**kwargs, name: value})
    )
