"""A span as the runtime writes it, and what every way out has to offer."""

import os
import random
from typing import Any, NamedTuple, Protocol

from msgspec import Struct
from opentelemetry.context import Context

from loopwatch_core.attributes import OWN_USAGE

Attributes = dict[str, str | int | bool | tuple[str, ...]]

_USAGE = "gen_ai.usage."

# Not the shared generator: an app that seeds it must draw the same numbers with and without us.
_ids = random.Random()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_ids.seed)


def new_id(size: int) -> bytes:
    return (_ids.getrandbits(8 * size) or 1).to_bytes(size, "big")


class Event(NamedTuple):
    name: str
    time: int
    attributes: Attributes


class Span(Struct):
    name: str
    attributes: Attributes
    start: int  # nanoseconds
    end: int = 0
    trace_id: bytes = b""
    span_id: bytes = b""
    parent_id: bytes = b""
    link_id: bytes = b""  # another span of the same trace
    events: tuple[Event, ...] = ()
    is_client: bool = False
    error: str | None = None  # the description of an ERROR status, which may be empty
    live: Any = None  # the SDK's span, where there is one
    around: Any = None  # of a run's root: the app's span that was current before it
    lent: Context | None = None  # the latest context that made it current for the app
    is_renamed: bool = False  # since it started


def hide_usage(span: Span) -> None:
    """Where the app is traced, another span has this call's tokens, and a backend would bill them twice."""
    for name in [name for name in span.attributes if name.startswith(_USAGE)]:
        span.attributes[OWN_USAGE + name.removeprefix(_USAGE)] = span.attributes.pop(name)


class SpanWriter(Protocol):
    resource: object  # of the app's provider, if it has one. It names the service to the fleet

    def start(self, span: Span, parent: Span | None) -> None:
        """Gives the span its ids. With no parent, it joins the trace of the app's current span."""

    def end(self, span: Span) -> None: ...

    def add(self, span: Span, root: Span) -> None:
        """Takes a finished span of the root's trace, whose parent may have ended long ago."""

    def context_with(self, span: Span) -> Context | None:
        """The context for the app's code inside the span, or None if the app must not see the span."""
