"""Where spans go, and what happens when they cannot."""

import random
import socket
import threading
from unittest.mock import Mock

import grpc
import pytest
from langchain_core.tools import tool
from opentelemetry import trace
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF

import loopwatch
from loopwatch._export import backlog, otlp, router
from loopwatch._export.destination import choose
from loopwatch._export.span import Span
from loopwatch._runtime import session
from loopwatch_core.config.endpoints import Endpoint, parse_endpoint
from loopwatch_core.config.tool_rules import Rules
from loopwatch_processor.otlp.batch import Batch, BatchKind
from loopwatch_processor.pipeline.chains.assembler import NO_HURRY
from loopwatch_processor.pipeline.pipeline import Pipeline
from tests.instrumentation.receiver import values_of
from tests.support.langgraph_agents import INVENTION, QUESTION, call, prebuilt_agent, scripted


@tool
def get_weather() -> str:
    """Makes a span of the app's own, and fails."""
    with trace.get_tracer("app").start_as_current_span("GET /weather"):
        return "Error: timed out"


@tool
def get_time() -> str:
    """Works."""
    return "noon"


def run_agent():
    return prebuilt_agent(scripted(call("get_weather"), INVENTION), [get_weather]).invoke(QUESTION)


def run_in_request():
    with trace.get_tracer("app").start_as_current_span("request") as request:
        run_agent()
    return request.get_span_context()


def test_an_endpoint_shares_the_apps_trace_and_leaves_its_pipeline_alone(exported, set_app_provider):
    backend = set_app_provider(resource=Resource({"service.name": "shop", "replicas": 3}))
    request = run_in_request()
    spans = exported()
    inner, outer = backend.get_finished_spans()
    assert (inner.name, inner.parent.span_id, outer.name) == ("GET /weather", request.span_id, "request")
    assert {int.from_bytes(span.raw.trace_id, "big") for span in spans} == {request.trace_id}
    assert int.from_bytes(spans.roots[0].parent_id, "big") == request.span_id
    assert spans[0].resource == {"service.name": "shop", "replicas": 3}


def test_an_endpoint_gets_every_run_whatever_the_app_samples_and_sets(
    exported, receiver, set_app_provider, monkeypatch
):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "x-vendor-key=private")
    monkeypatch.setenv("OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT", "1")
    backend = set_app_provider(sampler=ALWAYS_OFF)
    run_in_request()
    assert exported().signals == [("get_weather", "assistant", "delivered", "ignored")]
    assert not backend.get_finished_spans()
    assert "x-vendor-key" not in dict(receiver.metadata)


def test_with_no_provider_the_resource_comes_from_the_environment(exported, monkeypatch):
    monkeypatch.setenv("OTEL_SERVICE_NAME", "shop")
    monkeypatch.setenv("OTEL_RESOURCE_ATTRIBUTES", "service.version=2")
    get_time.invoke({})
    resource = exported()[0].resource
    assert (resource["service.name"], resource["service.version"]) == ("shop", "2")
    assert isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider)


def test_without_an_endpoint_the_apps_provider_is_used_even_one_set_later(set_app_provider):
    loopwatch.instrument()
    run_agent()
    backend = set_app_provider()
    request = run_in_request()
    spans = {span.name: span for span in backend.get_finished_spans()}
    root, step, signal = spans["invoke_agent assistant"], spans["execute_tool get_weather"], spans["loopwatch.signal"]
    assert root.parent.span_id == request.span_id
    assert spans["GET /weather"].parent.span_id == signal.parent.span_id == step.context.span_id
    assert signal.links[0].context.span_id == spans["chat scripted"].context.span_id
    assert signal.attributes["loopwatch.signal.id"] == step.attributes["loopwatch.signal.id"]
    assert (root.instrumentation_scope.name, root.attributes["loopwatch.signal.count"]) == ("loopwatch", 1)


def test_a_run_that_the_app_samples_out_sends_nothing(set_app_provider):
    backend = set_app_provider(sampler=ALWAYS_OFF)
    loopwatch.instrument()
    assert run_agent()["messages"][-1].content == INVENTION
    assert not backend.get_finished_spans()


def test_with_no_provider_the_standard_otlp_settings_are_used(receiver, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"http://{receiver.address}")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "x-vendor-key=wanted")
    loopwatch.instrument()
    run_agent()
    loopwatch.uninstrument()
    assert receiver.spans.signals == [("get_weather", "assistant", "delivered", "ignored")]
    assert dict(receiver.metadata)["x-vendor-key"] == "wanted"


@pytest.mark.parametrize(
    ("has_provider", "environ", "route", "where"),
    [
        (False, {}, "nowhere", None),
        (False, {"_LOOPWATCH_RUN": "1"}, "processor", Endpoint("127.0.0.1", 4317)),
        (True, {"_LOOPWATCH_RUN": "1", "OTEL_TRACES_EXPORTER": "console"}, "app", None),
        (False, {"_LOOPWATCH_RUN": "1", "OTEL_TRACES_EXPORTER": "none"}, "nowhere", None),
        (False, {"OTEL_TRACES_EXPORTER": "console, otlp"}, "exporters", ("console", "otlp_proto_grpc")),
        (
            False,
            {"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": "somewhere", "OTEL_EXPORTER_OTLP_PROTOCOL": "http/protobuf"},
            "exporters",
            ("otlp_proto_http",),
        ),
        (False, {"OTEL_EXPORTER_OTLP_ENDPOINT": "http://collector:4318"}, "exporters", ("otlp_proto_http",)),
        (False, {"OTEL_EXPORTER_OTLP_ENDPOINT": "https://host/api/otel"}, "exporters", ("otlp_proto_http",)),
        (False, {"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": "http://host/v1/traces"}, "exporters", ("otlp_proto_http",)),
        (False, {"OTEL_EXPORTER_OTLP_ENDPOINT": "http://host:4317/v1/traces"}, "exporters", ("otlp_proto_grpc",)),
        (False, {"OTEL_EXPORTER_OTLP_ENDPOINT": "http://collector:4317/"}, "exporters", ("otlp_proto_grpc",)),
        (
            False,
            {"OTEL_EXPORTER_OTLP_ENDPOINT": "http://collector:4318", "OTEL_EXPORTER_OTLP_PROTOCOL": "grpc"},
            "exporters",
            ("otlp_proto_grpc",),
        ),
    ],
)
def test_the_choice_of_destination(has_provider, environ, route, where):
    destination = choose(None, has_provider, environ)
    assert (destination.route, destination.address or destination.exporters or None) == (route, where)


@pytest.mark.parametrize(
    ("endpoint", "address"),
    [
        ("processor:5000", Endpoint("processor", 5000)),
        ("http://processor/", Endpoint("processor", 4317)),
        ("https://processor", Endpoint("processor", 443, tls=True)),
        ("[::1]:5000", Endpoint("::1", 5000)),
    ],
)
def test_the_forms_of_an_endpoint(endpoint, address):
    assert parse_endpoint(endpoint) == address


def test_bad_settings_are_warnings(monkeypatch, caplog, capsys):
    monkeypatch.setenv("LOOPWATCH_ENDPOINT", "processor:port")
    monkeypatch.setenv("LOOPWATCH_ROUTS", "a=b")
    monkeypatch.setenv("LOOPWATCH_CONFIG", "missing.yaml")
    loopwatch.instrument()
    assert get_time.invoke({}) == "noon"
    assert len(caplog.messages) == 3
    assert all(part in caplog.text for part in ("missing.yaml", "did you mean LOOPWATCH_ROUTES", "host:port"))
    assert "no destination" in capsys.readouterr().err


def test_an_unknown_exporter_is_a_warning(monkeypatch, caplog):
    monkeypatch.setenv("OTEL_TRACES_EXPORTER", "pigeon")
    loopwatch.instrument()
    assert get_time.invoke({}) == "noon"
    loopwatch.uninstrument()
    assert "the pigeon exporter: it is not installed" in caplog.text


def test_a_failure_is_sent_at_once(exported, receiver, monkeypatch):
    monkeypatch.setattr(backlog, "_INTERVAL_SECONDS", 3600)
    get_weather.invoke({})
    assert receiver.wait_for("execute_tool get_weather")


def test_a_busy_processor_is_tried_again(exported, receiver, monkeypatch):
    monkeypatch.setattr(backlog, "_INTERVAL_SECONDS", 0.01)
    receiver.refusals += [grpc.StatusCode.UNAVAILABLE] * 2
    get_time.invoke({})
    assert receiver.wait_for("execute_tool get_time")
    assert exported().names == ["execute_tool get_time"]


def test_a_dead_endpoint_warns_once_and_its_drops_are_counted(monkeypatch, caplog):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        monkeypatch.setenv("LOOPWATCH_ENDPOINT", f"127.0.0.1:{not_listening.getsockname()[1]}")
        loopwatch.instrument()
        for _ in range(3):
            run_agent()
        loopwatch.uninstrument()
    warning, drops = caplog.messages
    assert "cannot send spans to 127.0.0.1" in warning
    assert "15 span(s) dropped" in drops


def test_an_endpoint_that_hangs_holds_up_neither_the_agent_nor_the_exit(exported, receiver, monkeypatch, caplog):
    monkeypatch.setattr(backlog, "CAPACITY", 4)
    monkeypatch.setattr(router, "EXIT_SECONDS", 0.01)
    receiver.answering.clear()
    for _ in range(3):
        run_agent()
    assert exported() == []
    assert "15 span(s) dropped" in caplog.text


def test_no_thread_starts_before_the_first_span(exported):
    before = set(threading.enumerate())
    agent = prebuilt_agent(scripted(INVENTION), [])
    assert set(threading.enumerate()) <= before
    agent.invoke(QUESTION)
    assert "loopwatch-export" in {thread.name for thread in set(threading.enumerate()) - before}


def test_the_apps_random_numbers_are_not_used_up(exported):
    state = random.getstate()
    get_time.invoke({})
    assert random.getstate() == state


def test_a_flush_sends_what_is_waiting_and_leaves_the_way_open(exported, receiver, monkeypatch):
    monkeypatch.setattr(backlog, "_INTERVAL_SECONDS", 600)
    for sent in (1, 2):
        get_time.invoke({})
        session.active().router.flush()
        assert len(receiver.spans) == sent


def test_getting_ready_for_a_fork_does_not_shut_grpc_down(exported, monkeypatch):
    """It does that in the background when its last channel closes, and a child forked meanwhile can freeze."""
    channels, insecure_channel = [], grpc.insecure_channel

    def open_channel(*arguments):
        if threading.current_thread().name == "loopwatch-control":  # the watch has channels of its own
            return insecure_channel(*arguments)
        channels.append(Mock(wraps=insecure_channel(*arguments)))
        return channels[-1]

    monkeypatch.setattr(grpc, "insecure_channel", open_channel)
    get_time.invoke({})
    session.active().router.flush()
    (waiting,) = session.active().router.backlogs
    waiting.before_fork()
    waiting.after_fork_in_parent()
    assert [(each.unary_unary.called, each.close.called) for each in channels] == [(False, False), (True, True)]


def test_the_apps_backend_is_not_shown_tokens_to_bill_again(set_app_provider):
    backend = set_app_provider()
    loopwatch.instrument()
    prebuilt_agent(scripted(INVENTION), []).invoke(QUESTION)
    (chat,) = (span for span in backend.get_finished_spans() if span.name.startswith("chat"))
    usage = {name: value for name, value in chat.attributes.items() if ".usage." in name}
    assert usage == {"loopwatch.usage.input_tokens": 11, "loopwatch.usage.output_tokens": 7}


@pytest.mark.parametrize("is_traced", [False, True])
def test_the_processor_counts_the_tokens_under_either_name(exported, receiver, set_app_provider, is_traced):
    if is_traced:
        set_app_provider()
    prebuilt_agent(scripted(INVENTION), []).invoke(QUESTION)
    assert ("gen_ai.usage.input_tokens" in exported().one("chat scripted").attributes) is not is_traced
    sink = Mock()
    pipeline = Pipeline(Rules(), NO_HURRY, [sink])
    for request in receiver.requests:
        pipeline.add(Batch(BatchKind.TRACES, request), 0)
    pipeline.assembler.finish()
    assert [run.tokens for each in sink.mock_calls for run in each.args[0].runs] == [18]


@pytest.mark.parametrize("text", ["", "x" * 63, "x" * 64, "é" * 63, "x" * 20_000])
def test_the_encoder_writes_what_protobuf_would(text):
    attributes, ids = {"text": text, "k" * 130: text, "count": 1, "flag": True}, (b"t" * 16, b"s" * 8, b"p" * 8)
    span = Span(text, attributes, 5, 2**63, trace_id=ids[0], span_id=ids[1], parent_id=ids[2], is_client=True)
    (group,) = ExportTraceServiceRequest.FromString(otlp.encode([(span, None)] * 2)).resource_spans
    first, second = group.scope_spans[0].spans
    assert first == second
    assert (first.trace_id, first.span_id, first.parent_span_id) == ids
    assert (first.name, first.kind, first.start_time_unix_nano, first.end_time_unix_nano) == (text, 3, 5, 2**63)
    assert values_of(first.attributes) == attributes
