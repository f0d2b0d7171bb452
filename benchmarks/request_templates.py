"""Requests that are built once and stamped anew for each send, so that a sender costs little beside the processor.

A stamp gives a request new trace ids, conversations and results, and the time of day.
"""

import itertools
import random
import time
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from benchmarks.workload import EPOCH, TOOLS, Workload

SPANS_PER_RUN = 10

_SERIAL = "@SERIAL@"
_TICK = 1 << 32  # nanoseconds. A stamp replaces the upper half of each time, so all of them lie within one tick
_SOME_TICK = 0x7EFDFCFB  # bytes that no text holds
_SHRINK = 4  # so that a run of nine seconds fits in a tick


class Request(NamedTuple):
    traces: bytes
    spans: int
    logs: bytes = b""  # evaluations of its runs


class Variety(NamedTuple):
    services: int = 1
    unique_names: bool = False  # of tools, agents and versions
    rootless: float = 0.0  # the share of runs whose root never comes
    evaluated: bool = False


class RequestTemplates:
    """Any thread may call `stamp`."""

    def __init__(self, variety: Variety, runs: int = 50, count: int = 12) -> None:
        self._variety = variety
        self._random = random.Random(1)
        batches = Workload(1, prompts="whole").batches(runs * count, runs * SPANS_PER_RUN)
        self._templates = [self._cut(batch, f"service-{at % variety.services}") for at, batch in enumerate(batches)]
        self._serials = itertools.count()
        self.spans_per_request = sum(template.spans for template in self._templates) / count

    def stamp(self) -> Request:
        serial = next(self._serials)
        traces, spans, logs = self._templates[serial % len(self._templates)]
        return Request(_stamped(traces, serial), spans, _stamped(logs, serial))

    def _cut(self, batch: bytes, service: str) -> Request:
        request = ExportTraceServiceRequest.FromString(batch)
        resource, scope = request.resource_spans[0].resource, request.resource_spans[0].scope_spans[0]
        version = _SERIAL if self._variety.unique_names else "1.4"
        del resource.attributes[:]
        resource.attributes.extend(_attributes({"service.name": service, "service.version": version}))
        runs = [list(spans) for _, spans in itertools.groupby(scope.spans, key=lambda span: span.trace_id)]
        for place, spans in enumerate(runs):
            for span in spans:
                self._mark(span, f"{_SERIAL}{place:03d}")
        logs = ExportLogsServiceRequest()
        if self._variety.evaluated:
            records = logs.resource_logs.add(resource=resource).scope_logs.add().log_records
            for root in (spans[-1] for spans in runs):
                about = {"trace_id": root.trace_id, "span_id": root.span_id, "time_unix_nano": root.end_time_unix_nano}
                records.add(**about, event_name="gen_ai.evaluation.result", attributes=self._evaluation())
        for at in reversed(range(len(scope.spans))):
            if not scope.spans[at].parent_span_id and self._random.random() < self._variety.rootless:
                del scope.spans[at]
        return Request(request.SerializeToString(), len(scope.spans), logs.SerializeToString())

    def _mark(self, span: Span, run: str) -> None:
        span.trace_id = span.trace_id[:8] + _SERIAL.encode()
        span.start_time_unix_nano = _SOME_TICK * _TICK + (span.start_time_unix_nano - EPOCH) // _SHRINK
        span.end_time_unix_nano = _SOME_TICK * _TICK + (span.end_time_unix_nano - EPOCH) // _SHRINK
        changes = [("refund", _SERIAL)]  # one of the words that questions and results are made of
        if self._variety.unique_names:
            changes += ((name, f"{name}_{run}") for name in (*TOOLS, "support"))
        span.name = _changed(span.name, changes)
        for attribute in span.attributes:
            if attribute.key == "gen_ai.conversation.id":
                attribute.value.string_value = f"conversation-{run}"
            elif attribute.value.string_value:
                attribute.value.string_value = _changed(attribute.value.string_value, changes)

    def _evaluation(self) -> Iterator[KeyValue]:
        label = "pass" if self._random.random() < 0.8 else "fail"
        return _attributes({"gen_ai.evaluation.name": "helpful", "gen_ai.evaluation.score.label": label})


def _stamped(template: bytes, serial: int) -> bytes:
    last_tick = time.time_ns() // _TICK - 1
    dated = template.replace(_SOME_TICK.to_bytes(4, "little"), last_tick.to_bytes(4, "little"))
    return dated.replace(_SERIAL.encode(), b"%08x" % serial)


def _changed(text: str, changes: Iterable[tuple[str, str]]) -> str:
    for old, new in changes:
        text = text.replace(old, new)
    return text


def _attributes(fields: dict[str, str]) -> Iterator[KeyValue]:
    return (KeyValue(key=key, value=AnyValue(string_value=value)) for key, value in fields.items())
