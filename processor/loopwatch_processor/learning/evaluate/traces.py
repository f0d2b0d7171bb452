"""Reads trace files through the pipeline, and notes beside it what only this command needs."""

import logging
from collections import defaultdict
from collections.abc import Sequence

from google.protobuf.message import DecodeError
from msgspec import Struct

from loopwatch_core.errors import UsageError
from loopwatch_core.rules import Rules
from loopwatch_core.vocabulary import ACTIONS
from loopwatch_processor.batch import Batch, BatchKind
from loopwatch_processor.chains.judged import Judged, JudgedRun
from loopwatch_processor.dialects import values
from loopwatch_processor.dialects.layout import Layout
from loopwatch_processor.dialects.spans import SpanReader, finish_reading
from loopwatch_processor.dialects.wire import Spans, take_apart
from loopwatch_processor.learning.evaluate.originals import Originals
from loopwatch_processor.record import Evaluation, Record
from loopwatch_processor.report.analysis import analyze
from loopwatch_proto import otlp_view_pb2 as view

log = logging.getLogger(__name__)


class Trace(Struct):
    id: bytes = b""
    steps: list[Record] = []
    runs: list[JudgedRun] = []
    ignored: int = 0  # failures
    marks: set[str] = set()  # the values of the attribute that names a case
    conversations: set[str] = set()
    inputs: dict[bytes, bytes] = {}  # the messages that agents were given, by span
    outputs: dict[bytes, bytes] = {}  # of agents, by span
    replied: list[Record] = []  # model calls with content, also those that gave way to loopwatch's own spans

    @property
    def start(self) -> int:
        return min(record.start for record in self.records)

    @property
    def end(self) -> int:
        return max(record.end for record in self.records)

    @property
    def records(self) -> list[Record]:
        return [run.record for run in self.runs] + self.steps


class TraceReader:
    def __init__(self, rules: Rules, attribute: str, originals: Originals) -> None:
        self._rules = rules
        self._reader = SpanReader(rules)
        self._attribute = attribute
        self._originals = originals
        self._traces: defaultdict[bytes, Trace] = defaultdict(Trace)

    def read(self, paths: Sequence[str]) -> list[Trace]:
        """Those with an agent's steps, oldest first."""
        analyze(paths, self._rules, [self], self._note_batch)
        if not (traces := [trace for trace in self._traces.values() if trace.records]):
            raise UsageError("The input has no spans of an agent, a model or a tool.")
        return sorted(traces, key=lambda trace: (trace.start, trace.id))

    def on_judged(self, judged: Judged) -> None:
        trace = self._traces[judged.trace_id]
        trace.id = judged.trace_id
        trace.steps += judged.steps
        trace.runs += judged.runs
        trace.ignored += sum(signal.response == "ignored" for signal in judged.signals + judged.stated_signals)
        for step in judged.steps:
            finish_reading(step)

    def on_evaluation(self, evaluation: Evaluation) -> None:
        """Others' scores have no part in ours."""

    def _note_batch(self, batch: Batch) -> None:
        if batch.kind is not BatchKind.TRACES:
            return
        try:
            for spans in take_apart(batch.payload):
                self._note_spans(spans)
            for resource in view.Columns.FromString(batch.payload).resource_spans:
                attributes = view.Resource.FromString(resource.resource).attributes
                for scope in resource.scope_spans if self._attribute in attributes else ():
                    for trace_id in set(scope.spans.trace_id):
                        self._traces[trace_id].marks.add(values.label(attributes[self._attribute]).strip())
        except DecodeError as error:
            log.debug("a batch is damaged, which the pipeline counts: %s", error)

    def _note_spans(self, spans: Spans) -> None:
        at = 0
        for index, (record, outline) in enumerate(self._reader.read(spans)):
            attributes, layout = spans.values[at : (at := at + outline.size)], outline.layout
            trace_id = spans.trace_ids[index]
            trace = self._traces[trace_id]
            if mark := layout.label(attributes, self._attribute).strip():
                trace.marks.add(mark)
            if record.conversation:
                trace.conversations.add(record.conversation)
            if record.role == "plain":
                continue
            if record.kind == "agent":
                _note_dialogue(trace, record.span_id, attributes, layout)
            if record.kind == "model":
                finish_reading(record)
                trace.replied += [record] * (record.reply is not None)
            if record.kind in ACTIONS and layout.arguments:
                self._originals.note_arguments(trace_id, record.span_id, values.text(attributes[layout.arguments]))
            events = spans.events.of(index) if outline.has_events else ()
            of_events = [raw for event in events for raw in event.attributes.values()]
            self._originals.keep(trace_id, record.span_id, [*attributes, *of_events])


def _note_dialogue(trace: Trace, span_id: bytes, attributes: values.Attributes, layout: Layout) -> None:
    if layout.input:
        trace.inputs[span_id] = values.content(attributes[layout.input])
    if place := layout.output or layout.result or layout.other_output:
        trace.outputs[span_id] = values.content(attributes[place])
