"""Batches in, verdicts out. `serve` and `analyze` are this pipeline with different ends."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import groupby
from typing import Protocol

from google.protobuf.message import DecodeError
from msgspec.structs import replace

from loopwatch_core.checks.drift import DriftDetector, without_private_fields
from loopwatch_core.config.tool_rules import Rules
from loopwatch_core.vocabulary import ACTIONS
from loopwatch_processor.common.evaluations import Source
from loopwatch_processor.otlp.batch import Batch, BatchKind
from loopwatch_processor.pipeline.chains.assembler import Assembler, Horizons
from loopwatch_processor.pipeline.chains.chain import Chain
from loopwatch_processor.pipeline.chains.judged import Judged
from loopwatch_processor.pipeline.chains.turns import Turns
from loopwatch_processor.pipeline.dialects.evaluations import read_evaluations
from loopwatch_processor.pipeline.dialects.shapes import SpanShape
from loopwatch_processor.pipeline.dialects.spans import SpanReader
from loopwatch_processor.pipeline.dialects.values import ALWAYS_READ, is_too_large, shortened
from loopwatch_processor.pipeline.dialects.wire import Spans, take_apart
from loopwatch_processor.pipeline.record import Evaluation, Record
from loopwatch_proto import otlp_view_pb2 as view

log = logging.getLogger(__name__)

_NO_TRACE = bytes(16)
_NO_SPAN = bytes(8)
_REMEMBERED_EVALUATIONS = 50_000

# A batch's position in the journal, and one scope's spans, each as it reads alone: chains change records later.
OnRead = Callable[[int, list[tuple[Record, SpanShape]]], None]
# For what cannot wait for a run to settle: a trace's id, its new records, and the wall time of their request.
OnArrival = Callable[[bytes, list[Record], float], None]


class Sink(Protocol):
    """What takes a pipeline's verdicts, such as the metrics, the store or a report."""

    def on_judged(self, judged: Judged) -> None: ...

    def on_evaluation(self, evaluation: Evaluation) -> None: ...


class Pipeline:
    """Reads batches of spans, assembles their traces, and hands the verdicts to its sinks. For one thread."""

    def __init__(self, rules: Rules, horizons: Horizons, sinks: Sequence[Sink]) -> None:
        self.rules = rules
        self.assembler = Assembler(rules, horizons, self._emit)
        self.drift = DriftDetector()
        self.spans: Counter[str] = Counter()  # accepted, duplicate, late or invalid
        self.saw_agent_span = False
        self.unreadable_batches = 0
        self._reader = SpanReader(rules)
        self._turns = Turns(rules) if rules.implicit_feedback != "off" else None
        self.sinks = sinks
        self.on_read: OnRead | None = None
        self.on_arrival: OnArrival | None = None
        self._received_at = 0.0
        self._shortened = 0
        self._evaluations: dict[int, None] = {}  # hashes of the latest, to know a duplicate

    def use_rules(self, rules: Rules) -> None:
        """Steps that have been read keep their verdicts."""
        if (rules.implicit_feedback, rules.implicit_window) != (
            self.rules.implicit_feedback,
            self.rules.implicit_window,
        ):
            self._turns = Turns(rules) if rules.implicit_feedback != "off" else None
        self.rules = rules
        self.assembler.use_rules(rules)
        self._reader.use_rules(rules)

    @property
    def unreadable_spans(self) -> int:
        return self._reader.errors

    @property
    def limit_hits(self) -> Counter[str]:
        too_large = self._shortened + self._reader.shapes.with_too_many_keys
        hits = Counter(attribute_size=too_large, nesting_depth=self._reader.too_deep)
        hits.update(self.assembler.limit_hits.copy())  # a scrape reads it from another thread
        return hits

    def add(
        self, batch: Batch, now: float, journal_position: int = 0, received_at: float = 0.0, is_replayed: bool = False
    ) -> None:
        """A replayed batch was added before a restart. Its evaluations have been counted, but its chains may be new."""
        self._received_at = received_at
        try:
            if batch.kind is BatchKind.TRACES:
                for spans in take_apart(batch.payload):
                    is_huge = len(batch.payload) > ALWAYS_READ
                    self._add_spans(self._within_limits(spans) if is_huge else spans, now, journal_position)
            elif batch.kind is BatchKind.LOGS:
                logs = view.Logs.FromString(batch.payload)
                if not is_replayed:
                    self._add_evaluations(read_evaluations(logs))
                self._add_messages(logs, now, journal_position)
        except DecodeError as error:
            self.unreadable_batches += 1
            log.warning("a batch is not valid OTLP protobuf, and is not judged: %s", error)
        self.assembler.tick(now)

    def _within_limits(self, spans: Spans) -> Spans:
        if max(map(len, spans.values), default=0) <= ALWAYS_READ:
            return spans
        values = list(spans.values)
        for place, raw in enumerate(values):
            if is_too_large(raw):
                self._shortened += 1
                values[place] = shortened(raw)
        return spans._replace(values=values)

    def _add_spans(self, spans: Spans, now: float, journal_position: int) -> None:
        read = list(self._reader.read(spans, now))
        if self.on_read is not None:
            self.on_read(journal_position, read)
        records = [record for record, _ in read]
        self.saw_agent_span = self.saw_agent_span or any(record.role != "plain" for record in records)
        at = 0
        for trace_id, neighbours in groupby(spans.trace_ids):  # a trace's spans mostly come together
            its_records = records[at : (at := at + len(list(neighbours)))]
            if len(trace_id) != 16 or trace_id == _NO_TRACE:
                self.spans["invalid"] += len(its_records)
            else:
                self._add_to(self.assembler.chain_for(trace_id, now, journal_position), its_records, now)

    def _add_to(self, chain: Chain, records: list[Record], now: float) -> None:
        seen, new = chain.seen, []
        for record in records:
            span_id = record.span_id
            if span_id in seen:
                self.spans["duplicate"] += 1
            elif len(span_id) != 8 or span_id == _NO_SPAN:
                self.spans["invalid"] += 1
            else:
                seen[span_id] = None
                new.append(record)
                if record.evaluation_events:
                    self._add_evaluations(record.evaluation_events)
        if new:
            self.spans["late" if chain.late else "accepted"] += len(new)
            self.assembler.add(chain, new, now)
            if self.on_arrival is not None:
                self.on_arrival(chain.trace_id, new, self._received_at)

    def _add_messages(self, logs: view.Logs, now: float, journal_position: int) -> None:
        for trace_id, remarks in self._reader.read_logs(logs, now):
            chain = self.assembler.chain_for(trace_id, now, journal_position)
            if new := {remark.span_id: remark for remark in remarks if remark.span_id not in chain.seen}:
                chain.seen.update(dict.fromkeys(new))
                self.assembler.add(chain, list(new.values()), now)

    def _add_evaluations(self, evaluations: Iterable[Evaluation]) -> None:
        for place, evaluation in enumerate(evaluations):
            if not evaluation.time:
                # Two equal records may well be two evaluations. This tells them apart, the same way after a restart.
                evaluation = replace(evaluation, time=int(self._received_at * 1e9) + place if self._received_at else 0)
            if evaluation.time and hash(evaluation) in self._evaluations:
                continue
            if len(self._evaluations) >= _REMEMBERED_EVALUATIONS:
                self._evaluations = dict.fromkeys(list(self._evaluations)[_REMEMBERED_EVALUATIONS // 2 :])
            self._evaluations[hash(evaluation)] = None
            for sink in self.sinks:
                sink.on_evaluation(evaluation)

    def _emit(self, judged: Judged) -> None:
        if judged.trace_id not in self.assembler.chains:
            self._reader.histories.forget(judged.trace_id)
        for step in judged.steps:
            if step.kind in ACTIONS and step.verdict.outcome == "ok":
                result = step.result
                shape = step.shape = without_private_fields(
                    step.shape or (result.shape if result is not None and result.content_verdict.state == "ok" else "")
                )
                if shape and (drifted := self.drift.observe(step.origin.service, step, shape)):
                    judged.findings.append(drifted)
            if step.evaluation is not None:
                source: Source = "user" if step.kind == "user_feedback" else "evaluator"
                about = judged.trace_id, step.span_id, step.origin
                evaluation = Evaluation(*about, *step.evaluation, step.end, source, step.conversation)
                for sink in self.sinks:
                    sink.on_evaluation(evaluation)
        for run in judged.runs:
            if run.conversation and self._turns is not None:
                for evaluation in self._turns.see(judged.trace_id, run):
                    for sink in self.sinks:
                        sink.on_evaluation(evaluation)
        for sink in self.sinks:
            sink.on_judged(judged)
