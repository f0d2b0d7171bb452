"""Reads one span into a record, and judges what can be judged from that span alone."""

from collections.abc import Sequence

from msgspec.structs import replace

from loopwatch_core import attributes as ours
from loopwatch_core import verdicts
from loopwatch_core.rules import Rules
from loopwatch_core.steps import Origin
from loopwatch_core.vocabulary import ACTIONS, UNKNOWN
from loopwatch_processor.dialects import graphs, values
from loopwatch_processor.dialects.calls import read_call
from loopwatch_processor.dialects.events import error_message, event_messages, raised_by
from loopwatch_processor.dialects.flattened import flat_messages
from loopwatch_processor.dialects.kinds import Meaning
from loopwatch_processor.dialects.layout import Layout, layout_of
from loopwatch_processor.dialects.messages import read_prompt, read_reply
from loopwatch_processor.dialects.probes import read_probe
from loopwatch_processor.dialects.readings import Readings
from loopwatch_processor.dialects.stated import read_stated, stated_findings
from loopwatch_processor.dialects.values import Attributes
from loopwatch_processor.record import Record
from loopwatch_proto import otlp_view_pb2 as view

_PARENT_IS_REMOTE = 0x300
_NO_PARENT = bytes(8)


class SpanReader:
    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        self._readings = Readings()

    def read(self, span: view.Span, span_id: bytes, origin: Origin, with_messages: bool = True) -> Record:
        attributes = span.attributes
        layout = layout_of(tuple(attributes))
        name = values.span_name(span.name)
        if "{name" in name and "name" in attributes:  # Logfire names a span with the template of its message
            name = name.partition("{name")[0] + values.label(attributes["name"])
        record = Record(span_id, "agent", name, span.start_time_unix_nano, span.end_time_unix_nano)
        _read_place(record, span, origin)
        _read_context(record, attributes, layout)
        events = span.events
        meaning = _meaning(name, attributes, layout)
        self._read_content(record, meaning, attributes, layout, events if with_messages else None)
        status = error_message(span.status)
        if status is not None or events or layout.error_type or layout.deferral or layout.level:
            has_result = record.result is not None or record.kind not in ACTIONS
            record.raised = raised_by(status, events, attributes, layout, has_result)
            record.stated_findings = stated_findings(events)
        if layout.has_ours:
            read_stated(record, attributes, is_signal=name == ours.SIGNAL_SPAN)
        if not record.trusted:
            judge_record(record, self._rules)
        return record

    def _read_content(
        self,
        record: Record,
        meaning: Meaning,
        attributes: Attributes,
        layout: Layout,
        events: Sequence[view.Event] | None,
    ) -> None:
        if meaning == "model":
            record.kind = "model"
            self._read_model(record, attributes, layout, events)
        elif meaning == "plain":
            record.role = "plain"
            if layout.is_probe:
                read_probe(record, attributes)
        elif meaning == "agent" or meaning == "workflow" or meaning == "chain":
            _GROUP_READERS[meaning](record, attributes, layout)
            if layout.output or layout.other_output:
                record.verdict = verdicts.OK
        else:
            record.kind = meaning
            read_call(record, attributes, layout, self._readings)
            if events and record.result is None and (received := event_messages(events)[1]):
                record.result = self._readings.of_data(received[-1].get("content", received[-1].get("parts")))

    def _read_model(
        self, record: Record, attributes: Attributes, layout: Layout, events: Sequence[view.Event] | None
    ) -> None:
        if "._" in record.name and not (layout.input or layout.flat_input):
            record.role = "plain"  # a private helper of the model's client, which some emitters mark as a call
            return
        if layout.model:
            record.name = values.label(attributes[layout.model]) or record.name
        if layout.input_tokens:
            record.tokens = values.count(attributes[layout.input_tokens])
        if layout.output_tokens:
            record.tokens += values.count(attributes[layout.output_tokens])
        if layout.output or layout.flat_output or layout.other_output:
            record.verdict = verdicts.OK
        if events is None or record.resolves_itself:
            return
        sent = _messages(attributes, layout.input, layout.flat_input, layout.other_input)
        received = _messages(attributes, layout.output, layout.flat_output, layout.other_output)
        if sent is None and events:
            sent, received = event_messages(events)
        record.prompt = read_prompt(sent, self._readings.of_data, name_calls=not record.parent)
        record.reply = read_reply(received)
        if record.reply is not None:
            record.verdict = verdicts.OK


_GROUP_READERS = {"agent": graphs.read_agent, "workflow": graphs.read_workflow, "chain": graphs.read_chain}


def judge_record(record: Record, rules: Rules) -> None:
    """Also called again when another span has shown more of the same step."""
    if record.kind in ACTIONS:
        record.verdict = verdicts.judge(
            record.kind, record.name, record.result, record.raised, rules.for_tool(record.name)
        )
    elif record.raised is not None:
        record.verdict = verdicts.judge_raised(record.raised)
    elif record.result is not None:
        record.verdict = verdicts.OK


def _read_place(record: Record, span: view.Span, origin: Origin) -> None:
    parent = span.parent_span_id
    if parent and parent != _NO_PARENT and parent != record.span_id:
        record.parent = parent
        record.remote_parent = span.flags & _PARENT_IS_REMOTE == _PARENT_IS_REMOTE
    record.origin = origin
    record.resolves_itself = origin.scope == ours.SCOPE


def _read_context(record: Record, attributes: Attributes, layout: Layout) -> None:
    if layout.agent:
        record.agent = values.label(attributes[layout.agent]) or UNKNOWN
    if layout.conversation:
        record.conversation = values.label(attributes[layout.conversation])
    if layout.feedback_to:
        record.feedback_to = values.label(attributes[layout.feedback_to])
    if layout.version and (version := values.label(attributes[layout.version])):
        record.origin = replace(record.origin, version=version)


def _meaning(name: str, attributes: Attributes, layout: Layout) -> Meaning:
    found: Meaning = "plain"
    for key, table in layout.kind_keys:
        meaning = table.get(values.label(attributes[key]))
        if meaning == "chain":
            found = meaning
        elif meaning is not None:
            return meaning
    if layout.tool and (layout.result or layout.arguments or layout.call_id or found == "chain"):
        return "tool"
    if found == "plain" and not layout.kind_keys:
        return _meaning_of_unmarked(name, layout)
    return found


def _meaning_of_unmarked(name: str, layout: Layout) -> Meaning:
    if layout.tool or name.startswith(("execute_tool ", "tools/call ", "Function: ")):
        return "tool"
    if layout.model and (layout.input or layout.flat_input or layout.other_input):
        return "model"
    return "agent" if name.startswith((*graphs.NAMING_PREFIXES, "agent run")) else "plain"


def _messages(attributes: Attributes, key: str, flat_keys: tuple[str, ...], other_key: str) -> object:
    if key and (data := values.json_data(values.content(attributes[key]))) is not None:
        return data
    if flat_keys:
        return flat_messages(attributes, flat_keys)
    if not other_key:
        return None
    content = values.content(attributes[other_key])
    return values.json_data(content) if content.startswith((b"{", b"[", b'"')) else content.decode("utf-8", "replace")
