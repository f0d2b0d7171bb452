"""Makes spans of one conversation's messages: a trace for each turn, with the agent, its model calls and its tools."""

import logging
from collections.abc import Generator, Iterator
from dataclasses import dataclass, field
from typing import Any, Final

from loopwatch_core.formats.entries import MessageEntry, Result, read_entry
from loopwatch_core.formats.exchange import WrittenCall
from loopwatch_core.formats.messages import Message
from loopwatch_processor.importers.spans import (
    UNTIMED,
    Loss,
    SpanRecord,
    id_of,
    is_timed,
    new_span,
    service,
    timestamp_ns,
    utf8,
)
from loopwatch_processor.otlp.json.fields import BadValue

log = logging.getLogger(__name__)

# Each answer's prompt repeats the history, so this keeps a long conversation's cost linear.
_LONGEST_HISTORY: Final = 128 * 1024
_EARLIER_MESSAGES: Final = b'{"role":"assistant","content":""}'  # stands for what a prompt leaves out

Spans = Iterator[SpanRecord | Loss]


@dataclass
class _AskedCall:
    written: WrittenCall
    result: Result | None = None
    end: int = 0


@dataclass
class _ModelCall:
    """One model call, with the calls that it asked for."""

    id: Any
    prompt: list[bytes]  # what is new in it
    history: int  # how many messages went before it
    start: int
    end: int = 0
    messages: list[Message] = field(default_factory=list)
    calls: list[_AskedCall] = field(default_factory=list)
    about: dict[str, Any] = field(default_factory=dict)
    text: str = ""
    error: str | None = None


class Dialogue:
    """Takes messages in any format that core reads. A turn runs from what the user says to the model's answer.

    `is_whole` says that the messages are all that the model was sent. Otherwise no prompt claims to be whole, so that
    no answer is doubted for what it had from instructions that were not recorded.
    """

    def __init__(self, agent: str, key: str, conversation: Any = None, is_whole: bool = False) -> None:
        self.resource = service(None)
        self._common = {"gen_ai.agent.name": agent, "gen_ai.conversation.id": conversation}
        self._key = key
        self._history: list[bytes] | None = [] if is_whole else None
        self._history_size = 0
        self._news: list[bytes] = []
        self._reply: _ModelCall | None = None
        self._now = UNTIMED
        self._turns = self._spans = self._began = 0
        self._trace_id = self._root_id = b""
        self._question = ""

    def add(self, message: Message, time: Any = None, reply_id: Any = None, entry: MessageEntry | None = None) -> Spans:
        """Parts of one reply that come apart, even around their results, have the same `reply_id`."""
        entry = entry or read_entry(message)
        before, now = self._now, self._tick(time)
        if entry.role == "assistant":
            yield from self._add_reply(message, entry, reply_id, before)
            return
        for result in entry.results:
            yield from self._add_result(result)
        if entry.results and not entry.text:
            return
        if entry.role == "user":
            if self._reply is not None and not self._reply.calls:
                yield from self.end_turn()
            if not self._trace_id:
                self._begin_turn(now)
                self._question = entry.text
        self._show(utf8({"role": entry.role, "content": entry.text} if entry.results else message))

    def describe_reply(self, model: Any = None, tokens_in: Any = None, tokens_out: Any = None) -> None:
        """Says more of the latest model call."""
        if self._reply is not None:
            keys = "gen_ai.request.model", "gen_ai.usage.input_tokens", "gen_ai.usage.output_tokens"
            given = zip(keys, (model, tokens_in, tokens_out), strict=True)
            self._reply.about.update({key: value for key, value in given if value})

    def fail(self, error: str, time: Any = None) -> Spans:
        """A model call gave this error in place of a reply."""
        before = self._now
        self._tick(time)
        prompt = self._news
        reply = yield from self._begin_reply(None, before)
        reply.error, reply.end, self._news = error, self._now, list(prompt)

    def end_turn(self, was_cut: bool = False) -> Spans:
        """A turn without an answer gets no root, since nothing tells whether the agent stopped or the record did."""
        reply = self._reply
        yield from self._end_reply()
        if reply is not None and not (reply.calls or was_cut):
            attributes = {"gen_ai.operation.name": "invoke_agent", "input.value": self._question or None}
            attributes |= {"output.value": reply.text or None, **self._common}
            ids = self._trace_id, self._root_id, b""
            yield new_span(ids, "invoke_agent", self._began, reply.end + 1, attributes, reply.error, (), self.resource)
        self._trace_id, self._question, self._news = b"", "", []

    def _tick(self, time: Any) -> int:
        """Messages keep their order, whatever their clocks say."""
        try:
            stated = timestamp_ns(time) if time else 0
        except BadValue as error:
            log.debug("a message keeps only its place in the order: %s", error)
            stated = 0
        self._now = max(self._now + 4, stated)
        return self._now

    def _begin_turn(self, now: int) -> None:
        self._turns += 1
        # With a time, a turn has the same ids in each file that repeats it, as a resumed session's does.
        self._trace_id = id_of(f"{self._key} {now if is_timed(now) else self._turns}", 16)
        self._root_id, self._began, self._spans = self._trace_id[:8], now, 0

    def _show(self, message: bytes) -> None:
        self._news.append(message)
        self._remember(message)

    def _remember(self, message: bytes) -> None:
        if self._history is not None:
            self._history.append(message)
            self._history_size += len(message)
            if self._history_size > _LONGEST_HISTORY:
                self._history = None

    def _add_reply(self, message: Message, entry: MessageEntry, reply_id: Any, before: int) -> Spans:
        reply = self._reply
        is_same = reply is not None and reply.error is None and (reply_id == reply.id if reply_id else not self._news)
        if reply is None or not (is_same or (reply.calls and not self._news)):
            reply = yield from self._begin_reply(reply_id, before)
        reply.messages.append(message)
        reply.calls += map(_AskedCall, entry.calls)
        reply.text = entry.text or reply.text
        if not self._news:
            reply.end = self._now
        self._now += len(entry.calls)
        if self._history is not None:
            self._remember(utf8(message))

    def _begin_reply(self, reply_id: Any, before: int) -> Generator[SpanRecord | Loss, None, _ModelCall]:
        yield from self._end_reply()
        if not self._trace_id:
            self._begin_turn(before := self._now - 2)
        self._reply = _ModelCall(reply_id, self._news, len(self._history or ()), before + 1)
        self._news = []
        return self._reply

    def _add_result(self, result: Result) -> Spans:
        reply = self._reply
        waiting = [call for call in reply.calls if call.result is None] if reply is not None else []
        call = next((call for call in waiting if call.written.call_id == result.call_id != ""), None) or next(
            (
                call
                for call in waiting
                if not (result.call_id and call.written.call_id) and result.name in ("", call.written.name)
            ),
            None,
        )
        if call is None:
            yield Loss("a tool's result is left out, since no call of the model's goes before it")
            self._remember(utf8({"role": "system", "content": utf8(result.content).decode()}))
            return
        call.result, call.end = result, self._now
        shown = {"role": "tool", "tool_call_id": call.written.call_id, "name": call.written.name}
        self._show(utf8(shown | {"content": result.content, "is_error": result.is_error}))

    def _end_reply(self) -> Spans:
        reply, self._reply = self._reply, None
        if reply is None:
            return
        is_checked = self._history is not None and not reply.calls
        prompt = (self._history or [])[: reply.history] if is_checked else [_EARLIER_MESSAGES, *reply.prompt]
        attributes: dict[str, Any] = {
            "input.value": b"[%b]" % b",".join(prompt),
            "output.value": reply.messages or None,
        }
        yield self._step("chat", "chat", reply.start, reply.end, attributes | reply.about, reply.error)
        for place, call in enumerate(reply.calls, start=1):
            (call_id, name, arguments), result = call.written, call.result
            attributes = {"gen_ai.tool.name": name, "gen_ai.tool.call.id": call_id or None, "input.value": arguments}
            attributes["output.value"] = result and result.content
            error = (result.content or "") if result is not None and result.is_error else None
            yield self._step("execute_tool", name, reply.end + place, call.end, attributes, error)

    def _step(self, operation: str, name: str, start: int, end: int, about: dict[str, Any], error: Any) -> SpanRecord:
        self._spans += 1
        ids = self._trace_id, id_of(f"{self._root_id.hex()} {self._spans}", 8), self._root_id
        attributes = {"gen_ai.operation.name": operation, **self._common, **about}
        return new_span(ids, name, start, end, attributes, error, (), self.resource)
