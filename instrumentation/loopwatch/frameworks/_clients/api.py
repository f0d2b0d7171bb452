"""One API of a client: its readers in core, and how to write what a breaker needs."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from loopwatch.frameworks._steering import forces_a_tool
from loopwatch_core.formats.exchange import Assembly, MessageSink, ProviderReply, RequestOptions

Body = dict[str, Any]


class Api(NamedTuple):
    read_request: Callable[[Mapping[str, Any]], RequestOptions]
    read_messages: Callable[[Mapping[str, Any], MessageSink], None]
    read_reply: Callable[[Any], ProviderReply | None]  # None if it holds no answer yet
    assembly: Callable[[], Assembly]
    reply_of: Callable[[str, str], Body]  # in which a model of that name says that text
    events_of: Callable[[Body], Iterable[Body]]  # the same reply, as a stream
    pin: Callable[[Body, str], Body | None]  # the fields of a request that change, if it can take the text
    cannot_answer: Sequence[tuple[str, ...]]  # fields that ask for typed output, or a history kept by the provider
    no_tools: Mapping[str, object] = {"tool_choice": "none"}  # the fields that switch a request's tools off
    forces_a_call: Callable[[Body], bool] = lambda body: forces_a_tool(body.get("tool_choice"))
