"""Adds verdicts to spans by appending to their bytes, so that unknown fields pass through untouched."""

import logging
from functools import lru_cache

from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

from loopwatch_core import attributes as ours
from loopwatch_core.findings import describe_failure, findings_of_verdict
from loopwatch_core.rules import Rules
from loopwatch_core.steps import Origin
from loopwatch_core.verdicts import Verdict
from loopwatch_core.vocabulary import ACTIONS, UNKNOWN
from loopwatch_processor.dialects.origins import origin_of
from loopwatch_processor.dialects.spans import SpanReader, parse_span
from loopwatch_processor.forward.encoding import finding_events, key_values, verdict_fields
from loopwatch_processor.record import Record
from loopwatch_proto import otlp_view_pb2 as view

log = logging.getLogger(__name__)

_LOGGED_ERRORS = 10
_OUTCOME_KEY = ours.OUTCOME.encode()


class Enricher:
    """Judges each span by itself, because forwarding never waits for a chain."""

    def __init__(self, rules: Rules, mark_silent_errors: bool) -> None:
        self.errors = 0
        self._rules = rules
        self._mark_silent_errors = mark_silent_errors
        self._reader = SpanReader(rules, with_messages=False)

    def enrich(self, traces: view.OpaqueTraces) -> None:
        for resource_spans in traces.resource_spans:
            for scope_spans in resource_spans.scope_spans:
                origin = origin_of(resource_spans.resource, scope_spans.scope.name)
                spans = scope_spans.spans
                for index, encoded in enumerate(spans):
                    if addition := self._guarded_addition(encoded, origin):
                        spans[index] = encoded + addition

    def _guarded_addition(self, encoded: bytes, origin: Origin) -> bytes:
        try:
            return self._addition(parse_span(encoded), origin)
        except Exception:
            self.errors += 1
            if self.errors <= _LOGGED_ERRORS:
                log.exception("a span could not be judged, and is forwarded as it came")
            return b""

    def _addition(self, span: view.Span, origin: Origin) -> bytes:
        step = self._reader.read(span, span.trace_id, span.span_id, origin)
        outcome = step.verdict.outcome
        if step.role != "step" or (outcome == "unverified" and step.kind not in ACTIONS):
            return b""
        addition = b""
        if _OUTCOME_KEY not in span.attributes.keys[:]:
            addition = _encoded_verdict(step.verdict)
            if outcome != "ok" and step.kind in ACTIONS:
                addition += self._signal_details(step, span)
        if step.verdict.silent and self._mark_silent_errors:
            has_message = bool(view.Status.FromString(span.status).message)
            status = Status(code=Status.STATUS_CODE_ERROR, message="" if has_message else describe_failure(step))
            addition += Span(status=status).SerializeToString()
        return addition

    def _signal_details(self, step: Record, span: view.Span) -> bytes:
        route = step.feedback_to or self._rules.route(step.name, step.agent)
        fields = {}
        if step.verdict.outcome in ("failed", "blocked") or (step.verdict.outcome == "empty" and route):
            # Where only the parent names the caller, the addressee is on the signal's own span alone.
            addressee = route or (step.agent if step.agent != UNKNOWN else None)
            fields = {ours.SIGNAL_ID: step.signal_id.hex(), ours.FEEDBACK_TO: addressee}
        added = key_values({key: value for key, value in fields.items() if key.encode() not in span.attributes.keys})
        return Span(attributes=added, events=finding_events(findings_of_verdict(step))).SerializeToString()


@lru_cache(maxsize=1024)
def _encoded_verdict(verdict: Verdict) -> bytes:
    return Span(attributes=key_values(verdict_fields(verdict))).SerializeToString()
