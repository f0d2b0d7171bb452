from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span

UNKNOWN_FIELD = b"\xfa\x7f\x03new"  # field 2047
NOT_PROTOBUF = b"\x0a\xff\xff"


def span(name="step", trace_id=b"t" * 16, span_id=b"s" * 8):
    return Span(name=name, trace_id=trace_id, span_id=span_id)


def traces(*spans):
    return ExportTraceServiceRequest(resource_spans=[{"scope_spans": [{"spans": spans}]}]).SerializeToString()


TRACES = traces(span())
HALF_VALID_TRACES = traces(span(), span(span_id=b""))
LOGS = ExportLogsServiceRequest(
    resource_logs=[{"scope_logs": [{"log_records": [{"body": {"string_value": "hello"}}]}]}]
).SerializeToString()
