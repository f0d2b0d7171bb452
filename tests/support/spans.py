"""Writes traces as an emitter of the GenAI conventions would, and runs them through the pipeline."""

import itertools
import json

from google.protobuf.json_format import MessageToDict
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

from loopwatch_core.config.tool_rules import Rules
from loopwatch_processor.otlp.batch import Batch, BatchKind
from loopwatch_processor.pipeline.chains.assembler import NO_HURRY
from loopwatch_processor.pipeline.pipeline import Pipeline
from loopwatch_processor.pipeline.tally import Tally
from loopwatch_processor.report.as_json import json_report

GOOD = '{"status": "ok", "results": [{"id": 1, "text": "Parcels leave the depot at noon."}]}'
ERROR = "Error: the carrier timed out"
LONG_ERROR = "scan fine\n" * 50 + ERROR
INVENTION = "It will be there tomorrow."
ADMISSION = "Sorry, I could not look that up."
SAME = object()
ABSENT = object()
SECOND = 10**9

_numbers = itertools.count(1)


def key_values(fields):
    kinds = {str: "string_value", bool: "bool_value", int: "int_value", float: "double_value"}
    return [KeyValue(key=key, value=AnyValue(**{kinds[type(value)]: value})) for key, value in fields.items()]


def message(role, **part):
    return {"role": role, "parts": [part]}


class Trace:
    """Spans are kept in the order in which they end, as an SDK sends them."""

    def __init__(self):
        self.id = next(_numbers).to_bytes(16, "big")
        self.spans = []
        self.now = 1_700_000_000 * SECOND

    def begin(self, name, fields, parent=None):
        self.now += SECOND
        return Span(
            trace_id=self.id,
            span_id=next(_numbers).to_bytes(8, "big"),
            parent_span_id=parent.span_id if parent else b"",
            name=name,
            start_time_unix_nano=self.now,
            attributes=key_values(fields),
        )

    def end(self, span, raises=None):
        self.now += SECOND
        span.end_time_unix_nano = self.now
        if raises:
            kind, _, text = raises.partition(": ")
            span.status.CopyFrom(Status(code=Status.STATUS_CODE_ERROR, message=text))
            span.events.add(
                name="exception", attributes=key_values({"exception.type": kind, "exception.message": text})
            )
        self.spans.append(span)
        return span

    def span(self, name, fields, parent=None, raises=None):
        return self.end(self.begin(name, fields, parent), raises)

    def agent(self, name="support", parent=None, **options):
        return Agent(self, name, parent, **options)


class Agent:
    """`whole_history` is whether each prompt repeats the earlier ones. `tool_spans` is whether tools get spans."""

    def __init__(self, trace, name, parent, whole_history=True, tool_spans=True, call_ids=True):
        self.trace, self.whole_history, self.tool_spans, self.call_ids = trace, whole_history, tool_spans, call_ids
        fields = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": name}
        self.root = trace.begin(f"invoke_agent {name}", fields, parent)
        self.prompt = [message("user", type="text", content="Where is my parcel?")]

    def chat(self, *parts):
        reply = {"role": "assistant", "parts": list(parts)}
        fields = {
            "gen_ai.operation.name": "chat",
            "gen_ai.request.model": "scripted",
            "gen_ai.usage.input_tokens": 100,
            "gen_ai.usage.output_tokens": 20,
            "gen_ai.input.messages": json.dumps(self.prompt),
            "gen_ai.output.messages": json.dumps([reply]),
        }
        self.prompt = [*self.prompt, reply] if self.whole_history else []
        return self.trace.span("chat scripted", fields, self.root)

    def ask(self, *calls):
        """Each call is a name and its arguments. Returns their ids."""
        ids = [f"call_{next(_numbers)}" for _ in calls]
        self.chat(
            *({"type": "tool_call", "id": i, "name": n, "arguments": a} for i, (n, a) in zip(ids, calls, strict=True))
        )
        return ids

    def execute(self, call_id, name, arguments, result, raises=None, fields=None):
        own = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": name}
        own["gen_ai.tool.call.arguments"] = json.dumps(arguments)
        if self.call_ids:
            own["gen_ai.tool.call.id"] = call_id
        if result is not ABSENT:
            own["gen_ai.tool.call.result"] = result
        if not self.tool_spans:
            return None
        return self.trace.span(f"execute_tool {name}", own | (fields or {}), self.root, raises)

    def show(self, call_id, text):
        self.prompt.append(message("tool", type="tool_call_response", id=call_id, response=text))

    def call(self, result=GOOD, name="find_parcel", arguments=None, shown=SAME, raises=None, fields=None):
        arguments = {"order": "A17"} if arguments is None else arguments
        (call_id,) = self.ask((name, arguments))
        self.last_call = self.execute(call_id, name, arguments, result, raises, fields)
        self.last_call_id = call_id
        if shown is not ABSENT:
            self.show(call_id, result if shown is SAME else shown)
        return self

    def say(self, text):
        self.chat({"type": "text", "content": text})
        return self

    def hear(self, text):
        self.prompt.append(message("user", type="text", content=text))
        return self

    def end(self, raises=None):
        self.trace.end(self.root, raises)
        return self.trace.spans


def run(*results, answer=INVENTION, **options):
    """The spans of one run that gets these results in turn."""
    agent = Trace().agent(**options)
    for result in results:
        agent.call(**result) if isinstance(result, dict) else agent.call(result)
    return agent.say(answer).end()


def request(spans, service="shop", scope="tests", **resource):
    built = ExportTraceServiceRequest()
    resource_spans = built.resource_spans.add()
    resource_spans.resource.attributes.extend(key_values({"service.name": service, **resource}))
    resource_spans.scope_spans.add(spans=spans).scope.name = scope
    return built


def batch(spans, **options):
    return Batch(BatchKind.TRACES, request(spans, **options).SerializeToString())


def json_line(spans):
    document = MessageToDict(request(spans))
    for span, original in zip(document["resourceSpans"][0]["scopeSpans"][0]["spans"], spans, strict=True):
        span.update(traceId=original.trace_id.hex(), spanId=original.span_id.hex())
        span["parentSpanId"] = original.parent_span_id.hex()
    return json.dumps(document) + "\n"


class Report:
    """The JSON report, with short cuts to what tests compare."""

    def __init__(self, tally):
        self.tally = tally
        self.json = json_report(tally)
        self.steps, self.signals, self.findings = (self.json[part] for part in ("steps", "signals", "findings"))
        self.calls = [step for step in self.steps if step["kind"] not in ("agent", "model")]
        self.outcomes = [(call["outcome"], call["reason"]) for call in self.calls]
        self.fates = [(signal["delivery"], signal["response"]) for signal in self.signals]
        self.codes = sorted({finding["code"] for finding in self.findings} - {"FDB-001", "FDB-002"})

    def unordered(self):
        parts = self.steps, self.signals, self.findings
        return [sorted(json.dumps(row, sort_keys=True) for row in part) for part in parts], self.tally.runs


def judge_batches(batches, rules=None):
    tally = Tally()
    pipeline = Pipeline(rules or Rules(), NO_HURRY, [tally])
    for each in batches:
        pipeline.add(each, 0)
    pipeline.assembler.finish()
    assert (pipeline.assembler.errors, pipeline.unreadable_spans, pipeline.unreadable_batches) == (0, 0, 0)
    return Report(tally)


def judge(spans, rules=None):
    return judge_batches([batch(spans)], rules)
