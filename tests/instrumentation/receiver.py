"""A real OTLP receiver on loopback, and a plain view of the spans that it got."""

import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import grpc
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as service
from opentelemetry.proto.trace.v1.trace_pb2 import Status


def values_of(pairs):
    return {pair.key: getattr(pair.value, pair.value.WhichOneof("value")) for pair in pairs}


@dataclass
class Seen:
    raw: object
    scope: str
    resource: dict

    def __post_init__(self):
        self.name, self.id, self.parent_id = self.raw.name, self.raw.span_id, self.raw.parent_span_id
        self.attributes = values_of(self.raw.attributes)
        self.is_error = self.raw.status.code == Status.STATUS_CODE_ERROR
        self.agent = self.attributes.get("gen_ai.agent.name")
        events = [values_of(event.attributes) for event in self.raw.events if event.name == "loopwatch.finding"]
        self.findings = {event["loopwatch.finding.code"]: event["loopwatch.finding.message"] for event in events}

    def __getitem__(self, short_name):
        return self.attributes.get(f"loopwatch.{short_name}")

    @property
    def verdict(self):
        return self["outcome"], self["reason"], self["silent"]


class Spans(list):
    def named(self, name):
        return Spans(span for span in self if span.name == name)

    def one(self, name):
        found = self.named(name)
        assert len(found) == 1, [span.name for span in self]
        return found[0]

    @property
    def names(self):
        return sorted(span.name for span in self)

    @property
    def roots(self):
        return [span for span in self if span["signal.count"] is not None]

    @property
    def signals(self):
        fields = ("step", "feedback_to", "delivery", "response")
        return [tuple(span[field] for field in fields) for span in self.named("loopwatch.signal")]

    @property
    def findings(self):
        """Without the two that are only tags."""
        return sorted(code for span in self for code in span.findings if code not in ("FDB-001", "FDB-002"))


class Receiver:
    def __init__(self):
        self.requests = []
        self.metadata = []
        self.refusals = []  # status codes to answer with, before it accepts
        self.answering = threading.Event()
        self.answering.set()
        self._arrival = threading.Condition()
        handlers = {"Export": grpc.unary_unary_rpc_method_handler(self._export)}
        handler = grpc.method_handlers_generic_handler("opentelemetry.proto.collector.trace.v1.TraceService", handlers)
        self._server = grpc.server(ThreadPoolExecutor(4), [handler])
        self.address = f"127.0.0.1:{self._server.add_insecure_port('127.0.0.1:0')}"
        self._server.start()

    def _export(self, request, context):
        self.answering.wait()
        if self.refusals:
            context.abort(self.refusals.pop(0), "refused")
        with self._arrival:
            self.metadata += context.invocation_metadata()
            self.requests.append(request)
            self._arrival.notify_all()
        return b""

    @property
    def spans(self):
        requests = map(service.ExportTraceServiceRequest.FromString, list(self.requests))
        return Spans(
            Seen(span, scope.scope.name, values_of(group.resource.attributes))
            for request in requests
            for group in request.resource_spans
            for scope in group.scope_spans
            for span in scope.spans
        )

    def wait_for(self, name):
        with self._arrival:
            return self._arrival.wait_for(lambda: self.spans.named(name), timeout=30)

    def stop(self):
        self.answering.set()
        self._server.stop(None).wait()
