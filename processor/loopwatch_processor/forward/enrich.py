"""Adds verdicts to spans by appending to their bytes, so that unknown fields pass through untouched."""

from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from itertools import chain, starmap

from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

from loopwatch_core import attributes as ours
from loopwatch_core.findings import describe_failure, findings_of_verdict
from loopwatch_core.rules import Rules
from loopwatch_core.verdicts import Verdict
from loopwatch_core.vocabulary import ACTIONS, UNKNOWN
from loopwatch_processor.dialects.outlines import SpanShape
from loopwatch_processor.dialects.spans import SpanReader
from loopwatch_processor.dialects.wire import take_apart
from loopwatch_processor.forward.encoding import finding_events, key_values, verdict_fields
from loopwatch_processor.forward.notes import VerdictCache
from loopwatch_processor.forward.splitting import count_items
from loopwatch_processor.record import Record
from loopwatch_proto import otlp_view_pb2 as view

_BREAKS = {
    "stripped": "{to} got the result of {step} without the failure in it",
    "misrouted": "{to} had to hear from {step}, and another agent did instead",
    "dropped": "the result of {step} never reached {to}",
    "lost": "{to} went on with no sign that {step} had failed",
    "ignored": "{to} saw {step} fail, and ignored it",
}


class Enricher:
    """Judges each span by itself, because forwarding never waits for a chain."""

    def __init__(self, rules: Rules, mark_silent_errors: bool) -> None:
        self._rules = rules
        self.marks_errors = mark_silent_errors
        self._reader = SpanReader(rules)  # as the judge has it, so that both give the same
        self._notes = VerdictCache()

    @property
    def errors(self) -> int:
        return self._reader.errors

    def note(self, position: int, read: Iterable[tuple[Record, SpanShape]]) -> None:
        """On the judge's thread, with the spans of one scope as it has just read them."""
        self._notes.add(position, list(starmap(self._addition, read)) if self._notes.wants(position) else [])

    def enrich(
        self, payload: bytes, position: int | None = None, may_wait: Callable[[], bool] = lambda: False
    ) -> view.OpaqueTraces:
        """With its position in the journal, the judge's reading of the payload can be used."""
        traces = view.OpaqueTraces.FromString(payload)
        noted = None if position is None else self._notes.take(position, count_items(traces), may_wait)
        additions = self._read(payload) if noted is None else iter(noted)
        for resource in traces.resource_spans:
            for scope in resource.scope_spans:
                encoded = scope.spans
                for index, addition in zip(range(len(encoded)), additions, strict=False):
                    if addition:
                        encoded[index] += addition
        return traces

    def _read(self, payload: bytes) -> Iterator[bytes]:
        return starmap(self._addition, chain.from_iterable(map(self._reader.read, take_apart(payload))))

    def _addition(self, step: Record, outline: SpanShape) -> bytes:
        if step.role == "signal":
            return self._break_status(step) if self.marks_errors else b""
        outcome = step.verdict.outcome
        if step.role != "step" or (outcome == "unverified" and step.kind not in ACTIONS):
            return b""
        addition = b""
        if ours.OUTCOME not in outline.layout.places:
            addition = _encoded_verdict(step.verdict)
            if outcome != "ok" and step.kind in ACTIONS:
                addition += self._signal_details(step, outline)
        if step.verdict.silent and self.marks_errors:
            has_message = outline.has_status_message
            status = Status(code=Status.STATUS_CODE_ERROR, message="" if has_message else describe_failure(step))
            addition += Span(status=status).SerializeToString()
        return addition

    def _break_status(self, signal: Record) -> bytes:
        """A loop can break with no failed step in it, and then nothing else in the trace is red."""
        delivery, response = signal.stated_signal[:2] if signal.stated_signal else (UNKNOWN, UNKNOWN)
        if delivery == "dropped" and signal.blocked_by in self._rules.expected:
            return b""
        fate = _BREAKS.get(response if delivery == "delivered" and signal.verdict.outcome == "failed" else delivery)
        if fate is None:
            return b""
        message = fate.format(step=signal.name, to=signal.feedback_to or "the agent")
        return Span(status=Status(code=Status.STATUS_CODE_ERROR, message=message)).SerializeToString()

    def _signal_details(self, step: Record, outline: SpanShape) -> bytes:
        route = step.feedback_to or self._rules.route(step.name, step.agent)
        fields = {}
        if step.verdict.outcome in ("failed", "blocked") or (step.verdict.outcome == "empty" and route):
            # Where only the parent names the caller, the addressee is on the signal's own span alone.
            addressee = route or (step.agent if step.agent != UNKNOWN else None)
            fields = {ours.SIGNAL_ID: step.signal_id.hex(), ours.FEEDBACK_TO: addressee}
        added = key_values({key: value for key, value in fields.items() if key not in outline.layout.places})
        return Span(attributes=added, events=finding_events(findings_of_verdict(step))).SerializeToString()


@lru_cache(maxsize=1024)
def _encoded_verdict(verdict: Verdict) -> bytes:
    return Span(attributes=key_values(verdict_fields(verdict))).SerializeToString()
