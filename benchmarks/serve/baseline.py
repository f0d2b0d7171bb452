"""What every speed is compared with."""

import time

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest


class ReadAll:
    """Parses with the stock classes, and reads every attribute."""

    def __init__(self) -> None:
        self.seconds = 0.0
        self.spans = 0

    def __call__(self, batch: bytes) -> None:
        began = time.thread_time()
        for resource_spans in ExportTraceServiceRequest.FromString(batch).resource_spans:
            for scope_spans in resource_spans.scope_spans:
                for span in scope_spans.spans:
                    _ = {a.key: getattr(a.value, a.value.WhichOneof("value")) for a in span.attributes}
                self.spans += len(scope_spans.spans)
        self.seconds += time.thread_time() - began
