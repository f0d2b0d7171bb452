"""Reads trace files with their whole content, and tells which traces are runs of which case.

The pipeline keeps only excerpts, so the long values of each span are set aside in a temporary file. An original is then
found by the digest or the two ends that the pipeline kept. Thus this module knows no emitter's format, and `serve` pays
nothing for it.
"""

import logging
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import IO, Any, Final

from google.protobuf.message import DecodeError
from msgspec import Struct

from loopwatch_core.config.tool_rules import Rules
from loopwatch_core.errors import UsageError
from loopwatch_core.model.arguments import Arguments, arguments_of_data, arguments_of_text
from loopwatch_core.text import literals
from loopwatch_core.text.excerpts import GAP
from loopwatch_core.vocabulary import ACTIONS
from loopwatch_processor.learning.scoring.cases import Case, FindingAt
from loopwatch_processor.otlp.batch import Batch, BatchKind
from loopwatch_processor.pipeline.analysis import add_up
from loopwatch_processor.pipeline.chains.assembler import NO_HURRY
from loopwatch_processor.pipeline.chains.judged import Judged, JudgedRun
from loopwatch_processor.pipeline.dialects import values
from loopwatch_processor.pipeline.dialects.layout import Layout
from loopwatch_processor.pipeline.dialects.spans import SpanReader, read_deferred
from loopwatch_processor.pipeline.dialects.wire import Spans, take_apart
from loopwatch_processor.pipeline.pipeline import Pipeline
from loopwatch_processor.pipeline.record import Evaluation, Record
from loopwatch_proto import otlp_view_pb2 as view

log = logging.getLogger(__name__)

_NEVER_CUT: Final = 200  # bytes
_DEEPEST: Final = 24


class Originals:
    """The long values of spans, whole, in a temporary file."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._places: dict[tuple[bytes, bytes], list[tuple[int, int]]] = {}
        self._cut: set[tuple[bytes, bytes, int]] = set()

    def keep(self, trace_id: bytes, span_id: bytes, attributes: Iterable[bytes]) -> None:
        end = self._file.seek(0, os.SEEK_END)
        places = self._places[trace_id, span_id] = []
        for raw in attributes:
            if len(raw) > _NEVER_CUT:
                places.append((end, len(raw)))
                end += self._file.write(raw)

    def note_arguments(self, trace_id: bytes, span_id: bytes, text: str) -> None:
        """The pipeline reads what it can of arguments that an emitter cut. Here the rest would seem to be missing."""
        if (GAP in text or text.count("{") > text.count("}")) and values.json_data(text) is None:
            self._cut.add((trace_id, span_id, arguments_of_text(text).digest))

    def arguments(self, trace_id: bytes, span_ids: Sequence[bytes], kept: Arguments | None) -> dict[str, Any] | None:
        """None unless all of them can be seen, by name."""
        if kept is None or any((trace_id, span_id, kept.digest) in self._cut for span_id in span_ids):
            return None
        if kept.is_whole:
            found = values.json_data(kept.excerpt)
        else:
            objects = (part for part in self._parts(trace_id, span_ids) if isinstance(part, dict))
            found = next((part for part in objects if arguments_of_data(part).digest == kept.digest), None)
        if not isinstance(found, dict) or (isinstance(found.get("args"), list) and found.keys() <= {"args", "kwargs"}):
            return None
        return found

    def text(self, trace_id: bytes, span_ids: Iterable[bytes], excerpt: str) -> str:
        """The excerpt itself if it is whole, or if its original is not there."""
        head, gap, tail = excerpt.partition(GAP)
        texts = (part for part in self._parts(trace_id, span_ids if gap else ()) if isinstance(part, str))
        return next((text for text in texts if text.startswith(head) and text.endswith(tail)), excerpt)

    def _parts(self, trace_id: bytes, span_ids: Iterable[bytes]) -> Iterator[Any]:
        for span_id in span_ids:
            for start, size in self._places.get((trace_id, span_id), ()):
                self._file.seek(start)
                yield from _within(values.value(self._file.read(size)), _DEEPEST)


def _within(data: Any, depth: int) -> Iterator[Any]:
    """Everything in it, also in text that spells data, unless that text was cut."""
    yield data
    inside: Iterable[Any] = ()
    if isinstance(data, (dict, list)):
        inside = data.values() if isinstance(data, dict) else data
    elif isinstance(data, str) and (text := data.strip()).startswith(("{", "[", '"')) and GAP not in text:
        inside = [values.json_data(text) or (literals.parse(text) if text.endswith("}") else None)]
    for item in inside if depth else ():
        yield from _within(item, depth - 1)


class Trace(Struct):
    id: bytes = b""
    steps: list[Record] = []
    runs: list[JudgedRun] = []
    ignored: int = 0  # failures
    findings: set[FindingAt] = set()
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


def findings_in(traces: Iterable[Trace]) -> frozenset[FindingAt]:
    return frozenset(found for trace in traces for found in trace.findings)


class TraceReader:
    """A reader of trace files that keeps what scoring needs of each trace."""

    def __init__(self, rules: Rules, attribute: str, originals: Originals) -> None:
        self._rules = rules
        self._reader = SpanReader(rules)
        self._attribute = attribute
        self._originals = originals
        self._traces: defaultdict[bytes, Trace] = defaultdict(Trace)

    def read(self, paths: Sequence[str]) -> list[Trace]:
        """Those with an agent's steps, oldest first."""
        add_up(paths, self._rules, [self], self._note_batch)
        if not (traces := self._with_steps()):
            raise UsageError("The input has no spans of an agent, a model or a tool.")
        return traces

    def read_batches(self, batches: Iterable[Batch]) -> list[Trace]:
        pipeline = Pipeline(self._rules, NO_HURRY, [self])
        for batch in batches:
            pipeline.add(batch, 0.0)
            self._note_batch(batch)
        pipeline.assembler.finish()
        return self._with_steps()

    def _with_steps(self) -> list[Trace]:
        traces = (trace for trace in self._traces.values() if trace.records)
        return sorted(traces, key=lambda trace: (trace.start, trace.id))

    def on_judged(self, judged: Judged) -> None:
        trace = self._traces[judged.trace_id]
        trace.id = judged.trace_id
        trace.steps += judged.steps
        trace.runs += judged.runs
        trace.findings |= {FindingAt(finding.code, finding.step.name) for finding in judged.findings}
        trace.ignored += sum(signal.response == "ignored" for signal in judged.signals + judged.stated_signals)
        for step in judged.steps:
            read_deferred(step)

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
                read_deferred(record)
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


class CaseRun(Struct, frozen=True):
    """One run of one case. It has several traces if it was a conversation."""

    case: Case
    number: int  # from 0, by time
    traces: list[Trace]


class Matches(Struct):
    """The traces paired with their cases, and those of either that were left over."""

    attempts: list[CaseRun] = []
    cases_without_trace: list[str] = []
    traces_without_case: list[str] = []
    traces_of_several_cases: list[str] = []


def match(cases: Sequence[Case], traces: Sequence[Trace]) -> Matches:
    by_id = {trace.id.hex(): [trace] for trace in traces}
    by_conversation: defaultdict[str, list[Trace]] = defaultdict(list)
    by_name: defaultdict[str, list[Trace]] = defaultdict(list)
    for trace in traces:
        for conversation in trace.conversations:
            by_conversation[conversation].append(trace)
        if len(names := trace.marks or trace.conversations) == 1:
            by_name[min(names)].append(trace)
    matches = Matches()
    for case in cases:
        if case.trace_id or case.conversation:
            named = by_id.get(case.trace_id) or by_conversation.get(case.conversation)
            groups = [named] if named else []
        else:
            groups = _grouped(case, by_name[case.name])
        matches.attempts += [CaseRun(case, number, group) for number, group in enumerate(groups)]
        if not groups:
            matches.cases_without_trace.append(case.name)
    used = {trace.id for attempt in matches.attempts for trace in attempt.traces}
    for trace in (trace for trace in traces if trace.id not in used):
        names = trace.marks or trace.conversations
        left = matches.traces_of_several_cases if len(names) > 1 else matches.traces_without_case
        left.append(trace.id.hex() + (f" ({', '.join(sorted(names)[:3])})" if names else ""))
    return matches


def _grouped(case: Case, traces: Sequence[Trace]) -> list[list[Trace]]:
    """A conversation is one run, unless its id is the case's name, which every run of the case would bear."""
    groups: defaultdict[object, list[Trace]] = defaultdict(list)
    for trace in traces:
        groups[frozenset(trace.conversations - {case.name}) or trace.id].append(trace)
    return list(groups.values())
