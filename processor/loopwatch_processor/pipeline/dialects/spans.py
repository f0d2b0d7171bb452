"""Reads spans into records, and judges what can be judged from each span alone.

This runs for every span, so the common case makes as few calls as it can.
"""

import logging
import re
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Final

from msgspec.structs import replace

from loopwatch_core import attributes as ours
from loopwatch_core.config.tool_rules import Rules
from loopwatch_core.model.prompts import Reply, clip_answer
from loopwatch_core.model.replies import is_ordinary
from loopwatch_core.outcome import verdicts
from loopwatch_core.outcome.dependencies import Evidence, judge_evidence
from loopwatch_core.outcome.summary import OK
from loopwatch_core.text.fingerprints import digest
from loopwatch_core.vocabulary import ACTIONS, UNKNOWN
from loopwatch_processor.pipeline.dialects import identity as graphs
from loopwatch_processor.pipeline.dialects.calls import read_arguments, read_call
from loopwatch_processor.pipeline.dialects.conventional import ConventionalPrompts, sound_answer
from loopwatch_processor.pipeline.dialects.dependencies import read_attempt
from loopwatch_processor.pipeline.dialects.evaluations import score_of, span_evaluations
from loopwatch_processor.pipeline.dialects.events import event_messages, raised_by
from loopwatch_processor.pipeline.dialects.handmade import read_handmade
from loopwatch_processor.pipeline.dialects.histories import LastPrompts
from loopwatch_processor.pipeline.dialects.layout import Layout, Meaning
from loopwatch_processor.pipeline.dialects.logs import read_logged_messages
from loopwatch_processor.pipeline.dialects.models import (
    LONGEST_KEPT,
    judge_model,
    read_messages,
    read_reply,
    shrink_context,
    tokens_in,
    uncounted_cache,
)
from loopwatch_processor.pipeline.dialects.origins import resource_label, with_policy, with_version
from loopwatch_processor.pipeline.dialects.result_cache import ResultCache
from loopwatch_processor.pipeline.dialects.shapes import ShapeCache, SpanShape
from loopwatch_processor.pipeline.dialects.stated import Stated, read_stated, stated_findings
from loopwatch_processor.pipeline.dialects.values import COUNTS, FIRST_WORDS, LABELS, Attributes, content, json_data
from loopwatch_processor.pipeline.dialects.wire import Spans
from loopwatch_processor.pipeline.record import Record
from loopwatch_proto import otlp_view_pb2 as view

log = logging.getLogger(__name__)

_PARENT: Final = b"\x22\x08"  # the tag and length that open the shape of a span with a parent
_NO_PARENT: Final = bytes(8)
_LONGEST_UNREAD_REPLY: Final = 1024
_END_OF_AN_ANSWER: Final = 1024
_LOGGED_ERRORS: Final = 10
_SIGNAL_SPAN: Final = ours.SIGNAL_SPAN.encode()
_ASKS_FOR_A_CALL: Final = re.compile(rb'"name": ?"(?!final_)').search
_GROUP_READERS: Final = {"agent": graphs.read_agent, "workflow": graphs.read_workflow, "chain": graphs.read_chain}


class SpanReader:
    """Turns spans into records. It keeps caches, so it is for one thread."""

    def __init__(self, rules: Rules) -> None:
        self.errors = 0
        self.shapes = ShapeCache()
        self._result_cache = ResultCache(with_scores=False)
        self.use_rules(rules)

    def use_rules(self, rules: Rules) -> None:
        """It forgets what it has read, as that may now read differently."""
        self._rules, too_deep = rules, self.too_deep
        self._result_cache = ResultCache(with_scores=any(rule.min_score is not None for rule in rules.tools.values()))
        self._result_cache.too_deep = too_deep
        self.histories = LastPrompts(self._result_cache)
        self._prompts = ConventionalPrompts(self._result_cache, self.histories)

    @property
    def too_deep(self) -> int:
        return self._result_cache.too_deep

    def read_logs(self, logs: view.Logs, now: float) -> Iterator[tuple[bytes, list[Record]]]:
        """The messages in them, by trace."""
        return read_logged_messages(logs, self._result_cache, now)

    def read(self, spans: Spans, now: float = 0.0) -> Iterator[tuple[Record, SpanShape]]:
        """One for each span, in order. A span that cannot be read is `plain`, since its children still need it."""
        origin, values, shapes, at = spans.origin, spans.values, self.shapes, 0
        head = named = b""
        tenant_key = self._rules.tenant_attribute
        tenant = resource_label(spans.resource, tenant_key) if tenant_key else ""
        rows = zip(range(len(spans.outlines)), *spans.columns, strict=True)
        for index, trace_id, span_id, start, end, encoded in rows:
            if encoded[:10] != head:  # else it has the parent of the span before
                head = encoded[:10]
                named = head[2:] if head[:2] == _PARENT else b""
            span_shape = shapes[encoded[10:] if named else encoded]
            parent = b"" if named in (span_id, _NO_PARENT) else named
            attributes = values[at : (at := at + span_shape.size)]
            layout = span_shape.layout
            naming = layout.identifying(attributes)
            identity = span_shape.identities.get(naming) or shapes.identify(span_shape, naming, attributes)
            blank = identity.blank
            record = replace(blank, span_id=span_id, start=start, end=end, origin=origin, parent=parent, arrived=now)
            try:
                if identity.version and (origin.version == UNKNOWN or not identity.is_release):
                    record.origin = with_version(origin, identity.version)
                if tenant_key:
                    record.tenant = layout.label(attributes, tenant_key) or tenant
                if layout.conversation:
                    record.conversation = LABELS[attributes[layout.conversation]]
                events = spans.events.of(index) if span_shape.has_events else ()
                self._read_content(record, identity.meaning, trace_id, attributes, layout, events)
                if span_shape.says_more or identity.stated is not None:
                    self._read_the_rest(record, span_shape, identity.stated, attributes, events)
                    if events or layout.evaluation:
                        record.evaluation_events = span_evaluations(trace_id, record, span_shape, attributes, events)
                if layout.dependency and parent and record.role == "plain":
                    read_attempt(record, attributes, layout)
            except Exception:
                record.role = "plain"
                self.errors += 1
                if self.errors <= _LOGGED_ERRORS:
                    log.exception("span %s of trace %s could not be read", span_id.hex(), trace_id.hex())
            yield record, span_shape

    def _read_content(
        self,
        record: Record,
        meaning: Meaning,
        trace_id: bytes,
        attributes: Attributes,
        layout: Layout,
        events: Sequence[view.Event],
    ) -> None:
        if meaning == "model":
            self._read_model(record, trace_id, attributes, layout, events)
        elif record.kind != "agent":
            read_call(record, attributes, layout, self._result_cache)
            if (
                record.result is not None
                and record.result.content_verdict is OK
                and record.kind == "tool"
                and not self._rules.tools
            ):
                record.verdict = verdicts.OK
            else:
                self._judge_call(record, events)
        elif meaning != "plain":
            _GROUP_READERS[meaning](record, attributes, layout)
            if record.role != "plain" and not record.node and (place := layout.output or layout.other_output):
                record.said = content(attributes[place])[-_END_OF_AN_ANSWER:]
        elif layout.is_handmade:
            read_handmade(record, attributes, layout)

    def _read_model(
        self, record: Record, trace_id: bytes, attributes: Attributes, layout: Layout, events: Sequence[view.Event]
    ) -> None:
        if layout.input_tokens and layout.output_tokens:
            record.tokens = COUNTS[attributes[layout.input_tokens]] + COUNTS[attributes[layout.output_tokens]]
            if layout.cache_read or layout.cache_write:
                record.tokens += uncounted_cache(attributes, layout)
        elif layout.usage:
            record.tokens = tokens_in(attributes[layout.usage])
        if layout.finish:
            record.finish_reason = FIRST_WORDS[attributes[layout.finish]]
        if layout.has_messages or events:
            is_read = layout.is_conventional and self._read_conventional(record, trace_id, attributes, layout)
            if not is_read:
                read_messages(record, trace_id, events, attributes, layout, self.histories)
            if layout.instructions and record.prompt is not None:
                record.prompt.instructions = digest(attributes[layout.instructions])
                record.shown = record.shown and record.shown + content(attributes[layout.instructions])
            if record.shown and len(record.shown) + len(record.said) > LONGEST_KEPT:
                shrink_context(record)
        elif layout.finish and not is_ordinary(record.finish_reason):
            judge_model(record, None, attributes, layout)

    def _read_conventional(self, record: Record, trace_id: bytes, attributes: Attributes, layout: Layout) -> bool:
        if not record.parent:  # with no other span beside it, more of its prompt is needed
            return False
        sent = content(attributes[layout.input])
        try:
            prompt = record.prompt = self._prompts.read(trace_id, sent)
        except (ValueError, RecursionError) as error:
            log.debug("a prompt needs the general reader: %r", error)
            return False
        received = attributes[layout.output]
        answer = sound_answer(content(received)) if prompt is not None and is_ordinary(record.finish_reason) else None
        if answer is None:
            judge_model(record, json_data(content(received)), attributes, layout)
        elif answer:
            record.reply = Reply([], clip_answer(answer))
        else:
            record.unread = received
        # A prompt with the whole history will be part of the next one, unless its reply is the answer.
        if prompt is not None and not (prompt.has_history and prompt.opening and _ASKS_FOR_A_CALL(received)):
            record.shown, record.said = sent, received
        if len(record.unread) > (LONGEST_KEPT if record.said else _LONGEST_UNREAD_REPLY):  # `said` holds it anyway
            read_reply(record)
        return True

    def _judge_call(self, record: Record, events: Sequence[view.Event]) -> None:
        if record.result is None and events and (received := event_messages(events)[1]):
            record.result = self._result_cache.of_data(received[-1].get("content", received[-1].get("parts")))
        judge_record(record, self._rules)

    def _read_the_rest(
        self,
        record: Record,
        span_shape: SpanShape,
        stated: Stated | None,
        attributes: Attributes,
        events: Sequence[view.Event],
    ) -> None:
        layout = span_shape.layout
        if span_shape.says_more:
            has_result = record.result is not None or record.kind not in ACTIONS
            record.raised = raised_by(span_shape.error, events, attributes, layout, has_result)
            if layout.evaluation:
                record.evaluation = score_of(partial(layout.label, attributes))
        if stated is not None:
            record.resolves_itself = record.origin.scope == ours.SCOPE
            record.shape, record.signal_count = stated.shape, stated.signal_count
            if stated.verdict is not None:
                record.verdict = stated.verdict
                # Where another emitter says `unverified`, other spans may still show more.
                record.trusted = record.resolves_itself or stated.verdict.outcome != "unverified"
            if stated.policy:
                record.origin = with_policy(record.origin, stated.policy)
            if events:
                record.stated_findings = stated_findings(events)
            if layout.has_rare_ours or span_shape.name == _SIGNAL_SPAN:
                read_stated(record, attributes, layout, is_signal=span_shape.name == _SIGNAL_SPAN)
        if not record.trusted:
            judge_record(record, self._rules)


def read_deferred(record: Record) -> None:
    """Reads the reply or the arguments that a record still holds encoded."""
    if record.unread:
        (read_reply if record.kind == "model" else read_arguments)(record)


def judge_record(record: Record, rules: Rules) -> None:
    """Sets a record's verdict. It is called again when another span has shown more of the same step."""
    if record.kind == "handoff" and _went_wrong(record):  # so nobody took over, and the caller has to hear of it
        record.kind, record.name = "tool", record.tool_name or record.name
    if record.kind in ACTIONS:
        rule = rules.for_tool(record.name)
        record.verdict = verdicts.judge(record.kind, record.name, record.result, record.raised, rule)
        if record.verdict.outcome == "failed":
            arguments = record.arguments.excerpt if record.arguments else record.unread.decode(errors="replace")
            record.drop_undeclared_names(arguments, is_declared=record.name in rules.tools)
        if record.attempts:
            read_deferred(record)
            arguments = record.arguments.excerpt if record.arguments is not None else ""
            evidence = Evidence(record.kind, record.name, record.result, arguments, record.attempts)
            record.verdict, record.cause = judge_evidence(record.verdict, evidence)
            if rule.ignores(record.verdict.rule):
                record.verdict, record.cause = verdicts.OK, None
    elif record.raised is not None:
        record.verdict = verdicts.judge_raised(record.raised)
    elif record.result is not None:
        record.verdict = verdicts.OK


def _went_wrong(handoff: Record) -> bool:
    if handoff.raised is not None:
        return not handoff.raised.is_pause
    return handoff.result is not None and handoff.result.content_verdict.state == "failed"
