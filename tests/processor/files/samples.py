"""Small inputs, and a way to see what was read from them."""

import json
from typing import NamedTuple

from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from loopwatch_processor.importers import Problem, read_inputs
from loopwatch_processor.otlp.batch import BatchKind

TRACE_ID = "5b8efff798038103d269b633813fc60c"
SPAN_ID = "eee19b7ec3c1b174"


class Result(NamedTuple):
    batches: list
    problems: list

    @property
    def resources(self):
        payloads = [batch.payload for batch in self.batches if batch.kind is BatchKind.TRACES]
        return [resource for payload in payloads for resource in TracesData.FromString(payload).resource_spans]

    @property
    def spans(self):
        return [span for resource in self.resources for scope in resource.scope_spans for span in scope.spans]

    @property
    def names(self):
        return [span.name for span in self.spans]

    @property
    def problem_lines(self):
        return [problem.line for problem in self.problems]


def read_paths(*paths):
    result = Result([], [])
    for item in read_inputs([str(path) for path in paths]):
        (result.problems if isinstance(item, Problem) else result.batches).append(item)
    return result


def request(*names):
    spans = [{"traceId": TRACE_ID, "spanId": SPAN_ID, "name": name} for name in names]
    return {"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}


def lines(*documents):
    return "".join((item if isinstance(item, str) else json.dumps(item)) + "\n" for item in documents)


def attributes(owner):
    return {pair.key: plain(pair.value) for pair in owner.attributes}


def plain(value):
    field = value.WhichOneof("value")
    return [plain(item) for item in value.array_value.values] if field == "array_value" else getattr(value, field)
