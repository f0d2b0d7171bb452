"""The requests that are sent: seeded ones, or the real traces that are kept outside the repository."""

import random
from collections.abc import Iterator
from functools import lru_cache
from itertools import groupby, islice
from pathlib import Path
from typing import NamedTuple

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from benchmarks import coding_runs
from benchmarks.workload import BATCH, Workload
from loopwatch_processor.importers import read_inputs

REAL_TRACES = Path(__file__).resolve().parents[3] / "shared" / "traces"
_REAL_SETS = ("agentdojo", "taubench", "livemcpbench", "miniswe")


class Skipped(Exception):
    """A row cannot be measured on this machine."""


class Load(NamedTuple):
    batches: list[bytes]
    spans: int


class _Placed(NamedTuple):
    place: tuple[bytes, bytes]  # its resource and scope, encoded
    span: Span


@lru_cache(maxsize=1)  # neighbouring rows share one
def seeded(runs: int, tool_calls: int = 4, size: int = BATCH) -> Load:
    return Load(Workload(1, tool_calls).batches(runs, size), runs * (2 * tool_calls + 2))


@lru_cache(maxsize=1)
def coding(runs: int) -> Load:
    return Load(list(coding_runs.interleaved(runs)), runs * coding_runs.SPANS_PER_RUN)


@lru_cache(maxsize=1)
def real(at_least: int) -> Load:
    """Every trace, as many times as it takes to reach that many spans."""
    paths = [REAL_TRACES / f"{name}.otlp.jsonl.gz" for name in _REAL_SETS]
    if not all(path.exists() for path in paths):
        raise Skipped(f"the real traces are not in {REAL_TRACES}")
    payloads = [batch.payload for batch in read_inputs([str(path) for path in paths])]
    spans: list[_Placed] = []
    while len(spans) < at_least:
        spans += _with_fresh_ids(payloads, seed=len(spans))
    remaining = iter(spans)
    return Load([_request(chunk) for chunk in iter(lambda: list(islice(remaining, BATCH)), [])], len(spans))


def _with_fresh_ids(payloads: list[bytes], seed: int) -> Iterator[_Placed]:
    """Or a repeat would be dropped as duplicates, or read as the next turn of its conversation."""
    mask = random.Random(seed).randbytes(16)

    def fresh(old: bytes) -> bytes:
        return bytes(a ^ b for a, b in zip(old, mask, strict=False))

    for payload in payloads:
        for resource in ExportTraceServiceRequest.FromString(payload).resource_spans:
            for scope in resource.scope_spans:
                place = resource.resource.SerializeToString(), scope.scope.SerializeToString()
                for span in scope.spans:
                    span.trace_id, span.span_id = fresh(span.trace_id), fresh(span.span_id)
                    span.parent_span_id = fresh(span.parent_span_id)
                    for attribute in span.attributes:
                        if attribute.key == "gen_ai.conversation.id":
                            attribute.value.string_value += f"-{seed}"
                    yield _Placed(place, span)


def _request(spans: list[_Placed]) -> bytes:
    request = ExportTraceServiceRequest()
    for (resource, scope), neighbours in groupby(spans, key=lambda each: each.place):
        resource_spans = request.resource_spans.add()
        resource_spans.resource.ParseFromString(resource)
        resource_spans.scope_spans.add(spans=[each.span for each in neighbours]).scope.ParseFromString(scope)
    return request.SerializeToString()
