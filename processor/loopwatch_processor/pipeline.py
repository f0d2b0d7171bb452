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
from loopwatch_processor.dialects.spans import Misaligned, SpanReader, parse_span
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
        self.spans: Counter[str] = Counter()  # accepted, duplicate, late or invalid
        self.saw_agent_span = False
        self.unreadable_spans = 0
        self.unreadable_batches = 0
        self._reader = SpanReader(rules)
        self.sinks = sinks
        self._evaluations: dict[Evaluation, None] = {}

    def add(self, batch: Batch, now: float, journal_position: int = 0) -> None:
        try:
            if batch.kind is BatchKind.TRACES:
                self._add_traces(batch.payload, now, journal_position)
            elif batch.kind is BatchKind.LOGS:
                self._add_logs(view.Logs.FromString(batch.payload))
        except DecodeError as error:
            self.unreadable_batches += 1
            log.warning("a batch is not valid OTLP protobuf, and is not judged: %s", error)
        self.assembler.tick(now)

    def _add_traces(self, payload: bytes, now: float, journal_position: int) -> None:
        before = self.spans.total()
        try:
            for resource in view.Traces.FromString(payload).resource_spans:
                for scope in resource.scope_spans:
                    self._add_spans(scope.spans, origin_of(resource.resource, scope.scope.name), now, journal_position)
        except (DecodeError, Misaligned) as error:
            log.debug("a batch is read span by span, so that an odd one does not cost the rest: %r", error)
            self._add_one_by_one(payload, self.spans.total() - before, now, journal_position)

    def _add_one_by_one(self, payload: bytes, done: int, now: float, journal_position: int) -> None:
        for resource in view.OpaqueTraces.FromString(payload).resource_spans:
            for scope in resource.scope_spans:
                spans = [span for span in map(self._parse_span, scope.spans[done:]) if span is not None]
                done = max(0, done - len(scope.spans))
                self._add_spans(spans, origin_of(resource.resource, scope.scope.name), now, journal_position)

    def _parse_span(self, encoded: bytes) -> view.Span | None:
        try:
            return parse_span(encoded)
        except DecodeError:
            self.spans["invalid"] += 1
            return None

    def _add_spans(self, spans: Sequence[view.Span], origin: Origin, now: float, journal_position: int) -> None:
        """Each span is counted in `self.spans` exactly once."""
        read, counts = self._reader.read, self.spans
        chain: Chain | None = None
        records: list[Record] = []  # of that chain; a trace's spans mostly come together
        try:
            for span in spans:
                trace_id, span_id = span.trace_id, span.span_id
                if chain is None or chain.trace_id != trace_id:
                    self._hand_over(chain, records, now)
                    is_valid = len(trace_id) == 16 and trace_id != _NO_TRACE
                    chain = self.assembler.chain_for(trace_id, now, journal_position) if is_valid else None
                if chain is None or len(span_id) != 8 or span_id == _NO_SPAN:
                    counts["invalid"] += 1
                elif span_id in chain.seen:
                    counts["duplicate"] += 1
                else:
                    try:
                        records.append(read(span, trace_id, span_id, origin, now))
                    except Misaligned:
                        raise
                    except Exception:
                        records.append(self._stand_in(span))
                    chain.seen[span_id] = None
        finally:
            self._hand_over(chain, records, now)

    def _hand_over(self, chain: Chain | None, records: list[Record], now: float) -> None:
        if chain is not None and records:
            self.spans["late" if chain.late else "accepted"] += len(records)
            self.saw_agent_span = self.saw_agent_span or any(record.role != "plain" for record in records)
            self.assembler.add(chain, records, now)
            records.clear()

    def _stand_in(self, span: view.Span) -> Record:
        """For a span that could not be read. Its children still need it as their parent."""
        self.unreadable_spans += 1
        if self.unreadable_spans <= _LOGGED_ERRORS:
            log.exception("span %s of trace %s could not be read", span.span_id.hex(), span.trace_id.hex())  # noqa: LOG004
        return Record(span.span_id, "agent", "", 0, 0, role="plain", parent=span.parent_span_id)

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
