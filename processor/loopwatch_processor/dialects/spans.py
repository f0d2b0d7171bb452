"""Reads one span into a record, and judges what can be judged from that span alone.

This runs for every span, so the common case makes as few calls as it can.
"""

import logging
from typing import Final

from msgspec import Struct
from msgspec.structs import replace

from loopwatch_core import attributes as ours
from loopwatch_core import verdicts
from loopwatch_core.results.reading import OK
from loopwatch_core.rules import Rules
from loopwatch_core.steps import Origin
from loopwatch_core.vocabulary import ACTIONS
from loopwatch_processor.dialects import graphs
from loopwatch_processor.dialects.calls import read_arguments, read_call
from loopwatch_processor.dialects.conventional import ConventionalPrompts
from loopwatch_processor.dialects.events import NOT_ERRORS, error_message, event_messages, raised_by
from loopwatch_processor.dialects.identity import Identity, identify
from loopwatch_processor.dialects.kinds import Meaning
from loopwatch_processor.dialects.layout import Layout, layout_of
from loopwatch_processor.dialects.models import read_messages, read_reply
from loopwatch_processor.dialects.probes import read_probe
from loopwatch_processor.dialects.readings import Readings
from loopwatch_processor.dialects.stated import read_stated, stated_findings
from loopwatch_processor.dialects.values import COUNTS, LABELS, Attributes, content
from loopwatch_processor.record import Record
from loopwatch_proto import otlp_view_pb2 as view

log = logging.getLogger(__name__)

_LONGEST_UNREAD_REPLY: Final = 1024
_PARENT_IS_REMOTE: Final = 0x300
_NO_PARENT: Final = bytes(8)
_MAX_IDENTITIES: Final = 16_384
_MAX_CACHED_KEYS: Final = 8192  # bytes; longer key sets spell out a history, and hardly recur
_MAX_CACHED_NAMING: Final = 1024
_GROUP_READERS: Final = {"agent": graphs.read_agent, "workflow": graphs.read_workflow, "chain": graphs.read_chain}


class Misaligned(Exception):
    """An attribute lacks its key or its value, so the two columns do not line up."""


def parse_span(encoded: bytes) -> view.Span:
    span = view.Span.FromString(encoded)
    if len(span.attributes.keys) != len(span.attributes.values):
        pairs = [pair for pair in view.PairedSpan.FromString(encoded).attributes if pair.key and pair.value]
        span.attributes.CopyFrom(view.Columns(keys=[pair.key for pair in pairs], values=[pair.value for pair in pairs]))
    return span


class _Known(Struct, gc=False):
    keys: list[bytes]
    layout: Layout
    identities: dict[object, Identity]


class SpanReader:
    """For one thread. Without `with_messages` it leaves prompts and replies unread."""

    def __init__(self, rules: Rules, with_messages: bool = True) -> None:
        self._rules = rules
        self._with_messages = with_messages
        self._readings = Readings(with_scores=any(rule.min_score is not None for rule in rules.tools.values()))
        self._prompts = ConventionalPrompts(self._readings)
        self._layouts: dict[tuple[bytes, ...], Layout] = {}
        self._known: dict[tuple[bytes, ...], _Known] = {}  # by a span's name and keys
        self._last_by_name: dict[bytes, _Known] = {}  # comparing keys with the last ones is quicker than hashing them
        self._cached = 0

    def read(self, span: view.Span, trace_id: bytes, span_id: bytes, origin: Origin, now: float = 0.0) -> Record:
        """Raises Misaligned for a span that has to go through `parse_span` first."""
        columns = span.attributes
        keys, attributes = columns.keys[:], columns.values
        if len(keys) != len(attributes):
            raise Misaligned
        name = span.name
        known = self._last_by_name.get(name)
        if known is None or known.keys != keys:
            known = self._learn_layout(name, keys)
        layout = known.layout
        naming = layout.identifying(attributes)
        meaning, blank, version = known.identities.get(naming) or self._learn_identity(known, name, naming, attributes)
        record = replace(
            blank,
            span_id=span_id,
            arrived=now,
            start=span.start_time_unix_nano,
            end=span.end_time_unix_nano,
            origin=replace(origin, version=version) if version else origin,
        )
        parent = span.parent_span_id
        if parent != _NO_PARENT and parent != span_id:
            record.parent = parent
        if layout.conversation:
            record.conversation = LABELS[attributes[layout.conversation]]
        if meaning == "model":
            if layout.input_tokens and layout.output_tokens:
                record.tokens = COUNTS[attributes[layout.input_tokens]] + COUNTS[attributes[layout.output_tokens]]
            if self._with_messages and not (layout.is_conventional and record.parent):
                read_messages(record, span, attributes, layout, self._readings)
            elif self._with_messages:
                self._read_conventional(record, trace_id, span, attributes, layout)
        elif record.kind != "agent":
            self._read_call(record, span, attributes, layout)
        else:
            _read_group(record, meaning, span, attributes, layout)
        if layout.says_more or span.status not in NOT_ERRORS:
            self._read_the_rest(record, span, attributes, layout)
        return record

    def _read_conventional(
        self, record: Record, trace_id: bytes, span: view.Span, attributes: Attributes, layout: Layout
    ) -> None:
        try:
            record.prompt = self._prompts.read(trace_id, content(attributes[layout.input]))
        except (ValueError, RecursionError) as error:
            log.debug("a prompt needs the general reader: %r", error)
            read_messages(record, span, attributes, layout, self._readings)
            return
        record.unread = attributes[layout.output]
        if len(record.unread) > _LONGEST_UNREAD_REPLY:
            read_reply(record)

    def _read_call(self, record: Record, span: view.Span, attributes: Attributes, layout: Layout) -> None:
        read_call(record, attributes, layout, self._readings)
        if record.result is not None and record.result.sign is OK and record.kind == "tool" and not self._rules.tools:
            record.verdict = verdicts.OK
            return
        if record.result is None and (events := span.events):
            if received := event_messages(events)[1]:
                record.result = self._readings.of_data(received[-1].get("content", received[-1].get("parts")))
            else:
                record.raised = raised_by(None, events, attributes, layout, has_result=False)
        judge_record(record, self._rules)

    def _read_the_rest(self, record: Record, span: view.Span, attributes: Attributes, layout: Layout) -> None:
        has_result = record.result is not None or record.kind not in ACTIONS
        record.raised = raised_by(error_message(span.status), span.events, attributes, layout, has_result)
        if layout.has_ours:
            record.resolves_itself = record.origin.scope == ours.SCOPE
            record.stated_findings = stated_findings(span.events)
            read_stated(record, attributes, layout, is_signal=span.name == ours.SIGNAL_SPAN.encode())
        if not record.trusted:
            judge_record(record, self._rules)

    def _learn_layout(self, name: bytes, keys: list[bytes]) -> _Known:
        if len(name) + sum(map(len, keys)) > _MAX_CACHED_KEYS:
            return _Known(keys, layout_of(keys), {})
        known = self._known.get((name, *keys))
        if known is None:
            self._make_room(len(keys) // 4)
            layout = self._layouts[tuple(keys)] = self._layouts.get(tuple(keys)) or layout_of(keys)
            known = self._known[(name, *keys)] = _Known(keys, layout, {})
        self._last_by_name[name] = known
        return known

    def _learn_identity(self, known: _Known, name: bytes, naming: object, attributes: Attributes) -> Identity:
        identity = identify(name, attributes, known.layout)
        if len(repr(naming)) <= _MAX_CACHED_NAMING:
            self._make_room(0)
            known.identities[naming] = identity
        return identity

    def _make_room(self, extra: int) -> None:
        self._cached += 1 + extra
        if self._cached > _MAX_IDENTITIES:  # names with ids in them never recur
            self._layouts, self._known, self._last_by_name, self._cached = {}, {}, {}, 0


def _read_group(record: Record, meaning: Meaning, span: view.Span, attributes: Attributes, layout: Layout) -> None:
    if meaning != "plain":
        record.remote_parent = span.flags & _PARENT_IS_REMOTE == _PARENT_IS_REMOTE
        _GROUP_READERS[meaning](record, attributes, layout)
    elif layout.is_probe:
        read_probe(record, attributes, layout)


def finish_reading(record: Record) -> None:
    if record.unread:
        (read_reply if record.kind == "model" else read_arguments)(record)


def judge_record(record: Record, rules: Rules) -> None:
    """Also called again when another span has shown more of the same step."""
    if record.kind in ACTIONS:
        rule = rules.for_tool(record.name)
        record.verdict = verdicts.judge(record.kind, record.name, record.result, record.raised, rule)
    elif record.raised is not None:
        record.verdict = verdicts.judge_raised(record.raised)
    elif record.result is not None:
        record.verdict = verdicts.OK
