import io

import pytest
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from tests.processor.files.samples import attributes

START = 1_790_000_000_123_456_000
PRINTS = '# Answer\n```\n{\'a\': 1}\n{"status": "fine"}\n[INFO] {braces\n```\nworking...'


@pytest.fixture(scope="module")
def sdk_spans():
    exporter = InMemorySpanExporter()
    provider = TracerProvider(resource=Resource({"service.name": "shop"}))
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    tracer = provider.get_tracer("test")
    state = trace.TraceState([("vendor", "a b"), ("other", "1")])
    link = trace.Link(trace.SpanContext(1, 2, is_remote=True, trace_state=state), {"why": "retry"})
    root = tracer.start_span("agent", start_time=START)
    values = {"text": "长 {", "count": 3, "score": 0.5, "flag": False, "tags": ["a", "b"]}
    tool = tracer.start_span("tool", trace.set_span_in_context(root), trace.SpanKind.CLIENT, values, [link], START)
    tool.add_event("exception", {"exception.type": "TimeoutError"}, START + 1000)
    tool.set_status(trace.StatusCode.ERROR, "timed out")
    tool.end(START + 2000)
    root.end(START + 3000)
    return exporter.get_finished_spans()


@pytest.fixture(params=["pretty", "one a line"])
def printed(request, sdk_spans):
    def export(span):
        out = io.StringIO()
        options = {} if request.param == "pretty" else {"formatter": lambda span: span.to_json(indent=None) + "\n"}
        ConsoleSpanExporter(out=out, **options).export([span])
        return out.getvalue()

    return [export(span) for span in sdk_spans]


def test_spans_match_what_the_otlp_exporter_sends(read, sdk_spans, printed):
    result = read("".join(printed))
    sent = encode_spans(sdk_spans).resource_spans[0].scope_spans[0].spans
    sent[0].links[0].trace_state = "vendor=a b,other=1"  # the OTLP exporter leaves it out
    for message in (*sent, sent[0].links[0]):
        message.ClearField("flags")  # the console leaves them out
    assert (result.spans, result.problems) == (list(sent), [])
    assert attributes(result.resources[0].resource) == {"service.name": "shop"}


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_prints_between_spans_are_not_errors(read, printed, newline):
    result = read(PRINTS.join(["", *printed, ""]).replace("\n", newline))
    assert (result.names, result.problems) == (["tool", "agent"], [])


def test_a_span_cut_anywhere_is_one_problem(read, printed):
    tool, agent = printed
    for cut in range(12, len(tool) - 2, 7):
        for text in (tool[:cut] + "\n" + agent, agent + tool[:cut]):
            result = read(text)
            assert (result.names, len(result.problems)) == (["agent"], 1), tool[:cut]


def test_a_span_without_its_start_is_reported(read, printed):
    result = read(printed[0][300:] + printed[1])
    assert (result.names, len(result.problems)) == (["agent"], 1)


def test_a_bad_id_is_reported(read, printed):
    result = read(printed[0].replace('"span_id": "0x', '"span_id": "?') + printed[1])
    assert (result.names, result.problem_lines) == (["agent"], [1])
