"""Makes a span of each signal that the processor resolved. It is a sink of the pipeline."""

import logging

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from loopwatch_core import attributes as ours
from loopwatch_core.model.findings import findings_of_verdict
from loopwatch_core.model.steps import Finding, Origin, Signal, Step
from loopwatch_core.text.fingerprints import signal_id
from loopwatch_core.vocabulary import UNKNOWN
from loopwatch_processor.otlp.batch import Batch, BatchKind
from loopwatch_processor.pipeline.chains.judged import Judged
from loopwatch_processor.pipeline.record import Evaluation
from loopwatch_processor.transport.forward.enrich import finding_events, key_values, verdict_fields
from loopwatch_processor.transport.journal import Journal, JournalFull

log = logging.getLogger(__name__)

_SCOPE = "loopwatch.processor"
_SPANS_PER_BATCH = 512


class SignalSpans:
    """The sink of the pipeline that makes spans of signals.

    They go through the journal, and so reach the backend at least once, as received spans do.
    """

    def __init__(self, journal: Journal) -> None:
        self.errors = 0
        self._journal = journal
        self._waiting: list[tuple[Origin, Span]] = []
        self._failing = False

    def on_judged(self, judged: Judged) -> None:
        findings = _not_yet_on_a_span(judged) if judged.findings else {}
        for signal in judged.signals:
            span = _signal_span(judged.trace_id, signal, findings.pop(signal.step.signal_id, []))
            self._waiting.append((signal.step.origin, span))
        for others in findings.values():  # a loop of calls that worked, say, has no signal
            step = others[0].step
            span_id = signal_id(step.signal_id, others[0].code)
            self._waiting.append((step.origin, _child_span(judged.trace_id, span_id, ours.FINDING_EVENT, step, others)))

    def on_evaluation(self, evaluation: Evaluation) -> None:
        """Its log record is forwarded as it came."""

    def flush(self) -> bool:
        """False if the disk refused some, which then wait for the next call."""
        while self._waiting:
            try:
                self._journal.append(_batch(self._waiting[:_SPANS_PER_BATCH]))
            except JournalFull as error:
                self.errors += 1
                if not self._failing:
                    log.error("signal spans cannot be written to the journal, and wait in memory: %s", error)
                self._failing = True
                return False
            del self._waiting[:_SPANS_PER_BATCH]
        self._failing = False
        return True


def _not_yet_on_a_span(judged: Judged) -> dict[bytes, list[Finding]]:
    stated = {signal.step.signal_id for signal in judged.stated_signals}
    on_spans = {(step.span_id, code) for step in judged.steps for code, _ in step.stated_findings}
    unseen_alone = {step.span_id for step in judged.steps if step.revealed or step.merged.span_ids}
    by_step: dict[bytes, list[Finding]] = {}
    for finding in judged.findings:
        step = finding.step
        enriched = not (step.inferred or step.span_id in unseen_alone) and finding in findings_of_verdict(step)
        if not (enriched or step.signal_id in stated or (step.span_id, finding.code) in on_spans):
            by_step.setdefault(step.signal_id, []).append(finding)
    return by_step


def _signal_span(trace_id: bytes, signal: Signal, findings: list[Finding]) -> Span:
    step = signal.step
    span = _child_span(trace_id, step.signal_id, ours.SIGNAL_SPAN, step, findings)
    fields = {
        ours.SIGNAL_ID: step.signal_id.hex(),
        ours.FEEDBACK_TO: signal.feedback_to,
        ours.DELIVERY: signal.delivery,
        ours.RESPONSE: signal.response,
        ours.HEARD_BY: signal.heard_by or None,
        ours.CONSUMER: signal.consumer.hex() or None,
        ours.KIND: step.kind,
        ours.STEP: step.name,
        ours.GUARDRAIL_RULE: step.blocked_by or None,
        "gen_ai.agent.name": step.agent,
        **verdict_fields(step.verdict),
    }
    span.attributes.extend(key_values(fields))
    span.links.add(trace_id=trace_id, span_id=signal.consumer or step.span_id)
    return span


def _child_span(trace_id: bytes, span_id: bytes, name: str, step: Step, findings: list[Finding]) -> Span:
    return Span(
        trace_id=trace_id,
        span_id=span_id,
        parent_span_id=step.span_id,
        name=name,
        kind=Span.SPAN_KIND_INTERNAL,
        start_time_unix_nano=max(step.start, step.end - ours.INSTANT),
        end_time_unix_nano=step.end,
        events=finding_events(findings),
    )


def _batch(spans: list[tuple[Origin, Span]]) -> Batch:
    by_origin: dict[Origin, list[Span]] = {}
    for origin, span in spans:
        by_origin.setdefault(origin, []).append(span)
    request = ExportTraceServiceRequest()
    for origin, its_spans in by_origin.items():
        known = {"deployment.environment.name": origin.environment, "service.version": origin.version}
        resource = {"service.name": origin.service} | {key: value for key, value in known.items() if value != UNKNOWN}
        resource_spans = request.resource_spans.add()
        resource_spans.resource.attributes.extend(key_values(resource))
        resource_spans.scope_spans.add(spans=its_spans).scope.name = _SCOPE
    return Batch(BatchKind.DERIVED_TRACES, request.SerializeToString())
