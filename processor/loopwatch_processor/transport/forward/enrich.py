"""Adds verdicts to spans by appending to their bytes, so that unknown fields pass through untouched."""

import math
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import lru_cache
from itertools import starmap
from typing import Final

from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

from loopwatch_core import attributes as ours
from loopwatch_core.config.tool_rules import Rules
from loopwatch_core.model.findings import describe_failure, findings_of_verdict
from loopwatch_core.model.steps import Finding
from loopwatch_core.outcome.verdicts import Verdict
from loopwatch_core.signals.routes import is_signal, route_of
from loopwatch_core.vocabulary import ACTIONS, UNKNOWN
from loopwatch_processor.pipeline.dialects.shapes import SpanShape
from loopwatch_processor.pipeline.dialects.spans import SpanReader
from loopwatch_processor.pipeline.dialects.wire import take_apart
from loopwatch_processor.pipeline.record import Record
from loopwatch_processor.transport.forward.splitting import count_items
from loopwatch_proto import otlp_view_pb2 as view

Fields = Mapping[str, str | bool | None]


def key_values(fields: Fields) -> list[KeyValue]:
    """Leaves out what is None."""
    return [_key_value(key, value) for key, value in fields.items() if value is not None]


@lru_cache(maxsize=1024)
def _key_value(key: str, value: str | bool) -> KeyValue:
    """Shared, which is safe as a message copies what it is given."""
    encoded = AnyValue(bool_value=value) if isinstance(value, bool) else AnyValue(string_value=value)
    return KeyValue(key=key, value=encoded)


def verdict_fields(verdict: Verdict) -> dict[str, str | bool | None]:
    return {
        ours.OUTCOME: verdict.outcome,
        ours.REASON: verdict.reason,
        ours.SILENT: verdict.silent if verdict.outcome == "failed" else None,
        ours.ERROR_CODE: verdict.code,
        ours.RULE: verdict.rule or None,
    }


def finding_events(findings: Iterable[Finding]) -> list[Span.Event]:
    return [
        Span.Event(
            name=ours.FINDING_EVENT,
            time_unix_nano=finding.step.end,
            attributes=key_values({ours.FINDING_CODE: finding.code, ours.FINDING_MESSAGE: finding.message}),
        )
        for finding in findings
    ]


_MOST_SPANS: Final = 50_000
_PATIENCE: Final = 1.0
_ASK_EVERY: Final = 0.1


class VerdictCache:
    """The bytes to append to each span, by its batch's position in the journal.

    They only save work. Without them the forwarder reads the batch itself, so it goes on while the judge is held up.
    """

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._additions: OrderedDict[int, list[bytes]] = OrderedDict()
        self._spans = 0
        self._wanted_from = 0
        self._judge_position = 0
        self._judge_seen_at = -math.inf

    def wants(self, position: int) -> bool:
        """Not what has been forwarded, and nothing more while the backend is far behind."""
        return position >= self._wanted_from and self._spans < _MOST_SPANS

    def add(self, position: int, additions: list[bytes]) -> None:
        """For each scope of the batch in turn. With no additions, it still shows where the judge is."""
        with self._changed:
            self._judge_position, self._judge_seen_at = position, time.monotonic()
            if additions:
                self._additions.setdefault(position, []).extend(additions)
                self._spans += len(additions)
            if position >= self._wanted_from:
                self._changed.notify()

    def take(self, position: int, spans: int, may_wait: Callable[[], bool]) -> list[bytes] | None:
        """One for each span, or None. It may wait for a judge that is on its way, as long as that keeps moving."""
        with self._changed:
            self._wanted_from = position
            while len(self._additions.get(position, ())) < spans and self._judge_position <= position:
                patience = self._judge_seen_at + _PATIENCE - time.monotonic()
                if patience <= 0 or not may_wait():
                    break
                self._changed.wait(min(patience, _ASK_EVERY))
            additions = self._additions.get(position, [])
            self._wanted_from = position + 1
            while self._additions and next(iter(self._additions)) <= position:
                self._spans -= len(self._additions.popitem(last=False)[1])
        return additions if len(additions) == spans else None


_BREAKS = {
    "stripped": "{to} got the result of {step} without the failure in it",
    "misrouted": "{to} had to hear from {step}, and another agent did instead",
    "dropped": "the result of {step} never reached {to}",
    "lost": "{to} went on with no sign that {step} had failed",
    "ignored": "{to} saw {step} fail, and ignored it",
}


class Enricher:
    """Adds verdicts to the spans that are forwarded.

    Judges each span by itself, because forwarding never waits for a chain.
    """

    def __init__(self, rules: Rules, mark_silent_errors: bool) -> None:
        self._rules = rules
        self.marks_errors = mark_silent_errors
        self._reader = SpanReader(rules)  # as the judge has it, so that both give the same
        self._verdicts = VerdictCache()

    @property
    def errors(self) -> int:
        return self._reader.errors

    def use_rules(self, rules: Rules, mark_silent_errors: bool) -> None:
        """The forwarder's thread may be reading, so it gets another reader."""
        reader = SpanReader(rules)
        reader.errors = self.errors
        self._rules, self.marks_errors, self._reader = rules, mark_silent_errors, reader

    def note(self, position: int, read: Iterable[tuple[Record, SpanShape]]) -> None:
        """On the judge's thread, with the spans of one scope as it has just read them."""
        self._verdicts.add(position, list(starmap(self._addition, read)) if self._verdicts.wants(position) else [])

    def enrich(
        self, payload: bytes, position: int | None = None, may_wait: Callable[[], bool] = lambda: False
    ) -> view.OpaqueTraces:
        """With its position in the journal, the judge's reading of the payload can be used."""
        traces = view.OpaqueTraces.FromString(payload)
        cached = None if position is None else self._verdicts.take(position, count_items(traces), may_wait)
        if cached is not None:  # it is in step with the judge again
            self._reader.histories.clear()
        additions = self._read(payload) if cached is None else iter(cached)
        for resource in traces.resource_spans:
            for scope in resource.scope_spans:
                encoded = scope.spans
                for index, addition in zip(range(len(encoded)), additions, strict=False):
                    if addition:
                        encoded[index] += addition
        return traces

    def _read(self, payload: bytes) -> Iterator[bytes]:
        reader = self._reader
        for spans in take_apart(payload):
            for trace_id, (step, shape) in zip(spans.trace_ids, reader.read(spans), strict=True):
                if not step.parent:  # a root comes last, and nothing else tells this reader of a trace's end
                    reader.histories.forget(trace_id)
                yield self._addition(step, shape)

    def _addition(self, step: Record, shape: SpanShape) -> bytes:
        if step.role == "signal":
            return self._break_status(step) if self.marks_errors else b""
        outcome = step.verdict.outcome
        if step.role != "step" or (outcome == "unverified" and step.kind not in ACTIONS):
            return b""
        addition = b""
        if ours.OUTCOME not in shape.layout.places:
            addition = _encoded_verdict(step.verdict)
            if outcome != "ok" and step.kind in ACTIONS:
                addition += self._signal_details(step, shape)
        if step.verdict.silent and self.marks_errors:
            has_message = shape.has_status_message
            status = Status(code=Status.STATUS_CODE_ERROR, message="" if has_message else describe_failure(step))
            addition += Span(status=status).SerializeToString()
        return addition

    def _break_status(self, signal: Record) -> bytes:
        """A loop can break with no failed step in it, and then nothing else in the trace is red."""
        delivery, response = signal.reported.signal[:2] if signal.reported.signal else (UNKNOWN, UNKNOWN)
        if delivery == "dropped" and signal.blocked_by in self._rules.expected:
            return b""
        fate = _BREAKS.get(response if delivery == "delivered" and signal.verdict.outcome == "failed" else delivery)
        if fate is None:
            return b""
        message = fate.format(step=signal.name, to=signal.feedback_to or "the agent")
        return Span(status=Status(code=Status.STATUS_CODE_ERROR, message=message)).SerializeToString()

    def _signal_details(self, step: Record, shape: SpanShape) -> bytes:
        route = route_of(step, self._rules)
        fields = {}
        if is_signal(step, route):
            # Where only the parent names the caller, the addressee is on the signal's own span alone.
            addressee = route or (step.agent if step.agent != UNKNOWN else None)
            fields = {ours.SIGNAL_ID: step.signal_id.hex(), ours.FEEDBACK_TO: addressee}
        added = key_values({key: value for key, value in fields.items() if key not in shape.layout.places})
        return Span(attributes=added, events=finding_events(findings_of_verdict(step))).SerializeToString()


@lru_cache(maxsize=1024)
def _encoded_verdict(verdict: Verdict) -> bytes:
    return Span(attributes=key_values(verdict_fields(verdict))).SerializeToString()
