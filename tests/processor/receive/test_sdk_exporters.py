"""The receivers against the OpenTelemetry SDK's own exporters."""

from importlib import import_module
from importlib.util import find_spec

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

from loopwatch_processor.otlp.batch import BatchKind
from loopwatch_processor.transport.journal import JournalFull

EXPORTERS = "opentelemetry.exporter.otlp.proto"


def logs_module(package, name):
    """Before SDK 1.46, the modules for logs start with an underscore."""
    return import_module(f"{package}.{name}" if find_spec(f"{package}.{name}") else f"{package}._{name}")


@pytest.fixture(params=["grpc", "http"])
def transport(request, monkeypatch):
    address = request.getfixturevalue(f"{request.param}_address")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"http://{address}")
    return request.param


def export_span(transport):
    exporter = import_module(f"{EXPORTERS}.{transport}.trace_exporter").OTLPSpanExporter()
    provider = TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    provider.get_tracer("test").start_span("look up order").end()
    provider.shutdown()


def export_log(transport):
    exporter = logs_module(f"{EXPORTERS}.{transport}", "log_exporter").OTLPLogExporter()
    logs = logs_module("opentelemetry.sdk", "logs")
    provider = logs.LoggerProvider()
    provider.add_log_record_processor(import_module(f"{logs.__name__}.export").SimpleLogRecordProcessor(exporter))
    logger = provider.get_logger("test")
    if hasattr(logs, "ReadableLogRecord"):
        logger.emit(body="score 0.9")
    else:  # older SDKs take a whole record
        severity = logs_module("opentelemetry", "logs").SeverityNumber.INFO
        logger.emit(logs.LogRecord(body="score 0.9", trace_id=0, span_id=0, trace_flags=0, severity_number=severity))
    provider.shutdown()


@pytest.mark.parametrize("compressed", [False, True])
def test_spans_and_logs_arrive(transport, compressed, monkeypatch, journaled):
    if compressed:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip")
    export_span(transport)
    export_log(transport)

    spans, logs = journaled()
    assert (spans.kind, logs.kind) == (BatchKind.TRACES, BatchKind.LOGS)
    assert b"look up order" in spans.payload
    assert b"score 0.9" in logs.payload


def test_the_sdk_tries_again_after_back_pressure(transport, journal, counted):
    def full_once(batch):
        del journal.append
        raise JournalFull("full")

    journal.append = full_once
    export_span(transport)
    assert counted() == {f"{transport} traces pushed_back": 1, f"{transport} traces accepted": 1}
