"""Messages that are sent as log records, beside the span of their model call.

They become remarks, which wait in the trace's chain until `chains.logged_messages` gives them to their call.
"""

from collections.abc import Iterator
from typing import Any, Final

import msgspec

from loopwatch_core.checks.grounding import figures_in
from loopwatch_core.formats.messages import Message, messages_in, read_prompt
from loopwatch_core.model.steps import Origin
from loopwatch_core.text.fingerprints import digest
from loopwatch_processor.pipeline.dialects import values
from loopwatch_processor.pipeline.dialects.events import CHOICE_EVENT, DETAILS_EVENT, ROLE_BY_EVENT
from loopwatch_processor.pipeline.dialects.layout import layout_of
from loopwatch_processor.pipeline.dialects.models import LONGEST_KEPT, judge_model
from loopwatch_processor.pipeline.dialects.origins import origin_of
from loopwatch_processor.pipeline.dialects.result_cache import ResultCache
from loopwatch_processor.pipeline.record import Record
from loopwatch_proto import otlp_view_pb2 as view

_EVENTS: Final = frozenset({*ROLE_BY_EVENT, CHOICE_EVENT, DETAILS_EVENT})
_NO_ATTRIBUTES: Final = layout_of(())

_encode = msgspec.json.Encoder().encode


def read_logged_messages(
    logs: view.Logs, result_cache: ResultCache, now: float
) -> Iterator[tuple[bytes, list[Record]]]:
    """Each trace's id, with a remark for each prompt and each reply."""
    for resource_logs in logs.resource_logs:
        by_span: dict[tuple[bytes, bytes], _Remarks] = {}
        for scope_logs in resource_logs.scope_logs:
            for record in scope_logs.log_records:
                name, ids = record.event_name or _attribute(record, "event.name"), (record.trace_id, record.span_id)
                if name in _EVENTS and tuple(map(len, ids)) == (16, 8) and all(map(any, ids)):
                    if ids not in by_span:
                        by_span[ids] = _Remarks(record.span_id, origin_of(resource_logs.resource), result_cache, now)
                    by_span[ids].add(name, record)
        for (trace_id, _), remarks in by_span.items():
            yield trace_id, remarks.finish()


class _Remarks:
    """Of one span. That may be the span around several calls, so a reply ends the prompt before it."""

    def __init__(self, span_id: bytes, origin: Origin, result_cache: ResultCache, now: float) -> None:
        self._blank = Record(b"", "model", "", 0, 0, origin=origin, role="remark", parent=span_id, arrived=now)
        self._read = result_cache.of_data
        self._made: list[Record] = []
        self._sent: list[Message] = []
        self._times: list[int] = []

    def add(self, name: bytes, record: view.LogRecord) -> None:
        time, body = record.time_unix_nano or record.observed_time_unix_nano, _body_of(record)
        if name in ROLE_BY_EVENT:
            self._sent.append(_message(ROLE_BY_EVENT[name], body))
            self._times.append(time)
        elif name == DETAILS_EVENT:
            sent, received = (
                values.json_data(_attribute(record, key)) or body.get(key)
                for key in ("gen_ai.input.messages", "gen_ai.output.messages")
            )
            self._sent, self._times = messages_in(sent), [time]
            self._add_reply(received, time)
        elif not body.get("index"):  # further choices are alternatives, which the agent seldom acts on
            inner = body.get("message", body)
            self._add_reply(
                [_message("assistant", body | (inner if type(inner) is dict else {"content": inner}))], time
            )

    def finish(self) -> list[Record]:
        self._end_prompt()
        return self._made

    def _end_prompt(self) -> None:
        if self._sent:
            remark = self._remark(self._sent, self._times[0], self._times[-1])
            remark.prompt = read_prompt(self._sent, self._read, name_calls=True)
            remark.shown, remark.said = remark.said, b""
        self._sent, self._times = [], []

    def _add_reply(self, received: object, time: int) -> None:
        self._end_prompt()
        judge_model(self._remark(received, time, time), received, (), _NO_ATTRIBUTES)

    def _remark(self, messages: object, start: int, end: int) -> Record:
        """Its id is the same when the log records come again."""
        encoded = _encode(messages)
        span_id = digest(b"%b %d %b" % (self._blank.parent, start, encoded)).to_bytes(8, "big")
        said = encoded if len(encoded) <= LONGEST_KEPT else figures_in(encoded) or b""
        self._made.append(msgspec.structs.replace(self._blank, span_id=span_id, start=start, end=end, said=said))
        return self._made[-1]


def _attribute(record: view.LogRecord, key: str) -> bytes:
    return values.content(record.attributes[key]) if key in record.attributes else b""


def _body_of(record: view.LogRecord) -> dict[str, Any]:
    """It may be a map, JSON in a string, or the bare text."""
    given = _attribute(record, "gen_ai.event.content") or (values.content(record.body) if record.body else b"")
    body = values.json_data(given) if given.startswith(b"{") else None
    if type(body) is dict:
        return body
    return {"content": given.decode("utf-8", "replace")} if given not in (b"", b"null") else {}


def _message(role: str, body: dict[str, Any]) -> Message:
    message = body | {"role": role}
    content = body.get("content")
    if type(content) is dict and "parts" in content:  # Gemini's own message
        message["parts"] = content["parts"]
    elif role == "tool":
        # With content capture off the record still comes, with the call's id alone.
        message |= {
            "tool_call_id": body.get("id") or body.get("tool_call_id"),
            "content": body.get("content", values.HIDDEN),
        }
    return message
