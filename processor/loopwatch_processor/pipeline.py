"""Batches in, verdicts out. `serve` and `analyze` are this pipeline with different ends."""

import logging
from collections import Counter
from collections.abc import Sequence
from typing import Protocol

from google.protobuf.message import DecodeError

from loopwatch_core.drift import DriftDetector
from loopwatch_core.rules import Rules
from loopwatch_core.steps import Origin
from loopwatch_core.vocabulary import ACTIONS
from loopwatch_processor.batch import Batch, BatchKind
from loopwatch_processor.chains.assembler import Assembler, Horizons
from loopwatch_processor.chains.chain import Chain
from loopwatch_processor.chains.judged import Judged
from loopwatch_processor.dialects.evaluations import read_evaluations
from loopwatch_processor.dialects.origins import origin_of
from loopwatch_processor.dialects.spans import SpanReader
from loopwatch_processor.record import Evaluation, Record
from loopwatch_proto import otlp_view_pb2 as view

log = logging.getLogger(__name__)

_NO_TRACE = bytes(16)
_NO_SPAN = bytes(8)
_REMEMBERED_EVALUATIONS = 50_000
_LOGGED_ERRORS = 10


class Sink(Protocol):
    def on_judged(self, judged: Judged) -> None: ...

    def on_evaluation(self, evaluation: Evaluation) -> None: ...


class Pipeline:
    def __init__(self, rules: Rules, horizons: Horizons, sinks: Sequence[Sink]) -> None:
        self.assembler = Assembler(rules, horizons, self._emit)
        self.drift = DriftDetector()
        self.spans: Counter[str] = Counter()  # accepted, duplicate, late, invalid, unreadable
        self.agent_spans = 0
        self.unreadable_batches = 0
        self._reader = SpanReader(rules)
        self.sinks = sinks
        self._evaluations: dict[Evaluation, None] = {}

    def add(self, batch: Batch, now: float, journal_position: int = 0) -> None:
        try:
            if batch.kind is BatchKind.TRACES:
                self._add_traces(view.Traces.FromString(batch.payload), now, journal_position)
            elif batch.kind is BatchKind.LOGS:
                self._add_logs(view.Logs.FromString(batch.payload))
        except DecodeError as error:
            log.debug("a batch does not parse whole: %s", error)
            self._salvage(batch, now, journal_position)
        self.assembler.tick(now)

    def _add_traces(self, traces: view.Traces, now: float, journal_position: int) -> None:
        for resource_spans in traces.resource_spans:
            resource = resource_spans.resource
            for scope_spans in resource_spans.scope_spans:
                self._add_spans(scope_spans.spans, origin_of(resource, scope_spans.scope.name), now, journal_position)

    def _add_spans(self, spans: Sequence[view.Span], origin: Origin, now: float, journal_position: int) -> None:
        assembler, counts = self.assembler, self.spans
        chain: Chain | None = None
        accepted = 0
        for span in spans:
            trace_id, span_id = span.trace_id, span.span_id
            if len(span_id) != 8 or span_id == _NO_SPAN or len(trace_id) != 16 or trace_id == _NO_TRACE:
                counts["invalid"] += 1
                continue
            if chain is None or chain.trace_id != trace_id:
                chain = assembler.chain_for(trace_id, now, journal_position)
            if span_id in chain.seen:
                counts["duplicate"] += 1
                continue
            chain.seen[span_id] = None
            if chain.late:
                counts["late"] += 1
            else:
                accepted += 1
            try:
                record = self._reader.read(span, span_id, origin)
            except Exception:
                counts["unreadable"] += 1
                if counts["unreadable"] <= _LOGGED_ERRORS:
                    log.exception("span %s of trace %s could not be read", span_id.hex(), trace_id.hex())
                # Its children still need it as their parent.
                record = Record(span_id, "agent", "", 0, 0, role="plain", parent=span.parent_span_id)
            self.agent_spans += record.role != "plain"
            assembler.add(chain, record, now)
        counts["accepted"] += accepted

    def _salvage(self, batch: Batch, now: float, journal_position: int) -> None:
        """One span that is not valid protobuf must not cost the rest of its batch."""
        try:
            if batch.kind is not BatchKind.TRACES:
                raise DecodeError("not a batch of spans")
            opaque = view.OpaqueTraces.FromString(batch.payload)
        except DecodeError as error:
            self.unreadable_batches += 1
            log.warning("a batch is not valid OTLP protobuf, and is not judged: %s", error)
            return
        for resource_spans in opaque.resource_spans:
            for scope_spans in resource_spans.scope_spans:
                spans = [span for span in map(self._parse_span, scope_spans.spans) if span is not None]
                self._add_spans(
                    spans, origin_of(resource_spans.resource, scope_spans.scope.name), now, journal_position
                )

    def _parse_span(self, encoded: bytes) -> view.Span | None:
        try:
            return view.Span.FromString(encoded)
        except DecodeError:
            self.spans["invalid"] += 1
            return None

    def _add_logs(self, logs: view.Logs) -> None:
        for evaluation in read_evaluations(logs):
            # Without a time, two equal records may well be two evaluations.
            if evaluation.time and evaluation in self._evaluations:
                continue
            if len(self._evaluations) >= _REMEMBERED_EVALUATIONS:
                self._evaluations = dict.fromkeys(list(self._evaluations)[_REMEMBERED_EVALUATIONS // 2 :])
            self._evaluations[evaluation] = None
            for sink in self.sinks:
                sink.on_evaluation(evaluation)

    def _emit(self, judged: Judged) -> None:
        for step in judged.steps:
            if step.verdict.outcome == "ok" and step.kind in ACTIONS:
                result = step.result
                shape = step.shape or (result.shape if result is not None and result.sign.state == "ok" else "")
                if shape and (drifted := self.drift.observe(step.origin.service, step, shape)):
                    judged.findings.append(drifted)
        for sink in self.sinks:
            sink.on_judged(judged)
