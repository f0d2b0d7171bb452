"""The exporters that the standard OTEL_* settings name, for an app that sets up no TracerProvider."""

from collections.abc import Sequence
from importlib.metadata import entry_points

from opentelemetry.sdk.trace import ReadableSpan, SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.export import SpanExporter, SpanExportResult
from opentelemetry.sdk.trace.id_generator import IdGenerator
from opentelemetry.trace import Tracer

from loopwatch._export.backlog import Backlog, SendError
from loopwatch._export.span import new_id
from loopwatch._faults import guarded
from loopwatch_core.attributes import SCOPE


def private_tracer(backlogs: Sequence[Backlog[ReadableSpan]]) -> Tracer:
    """Of a provider that is not made the global one, so the app can still set its own."""
    provider = TracerProvider(shutdown_on_exit=False, id_generator=_Ids())
    for backlog in backlogs:
        provider.add_span_processor(_ToBacklog(backlog))
    return provider.get_tracer(SCOPE)


class ExporterSender:
    def __init__(self, name: str) -> None:
        self.target = f"the {name} exporter"
        # Now, because importing an exporter uses a thread pool, which cannot be had once the program exits.
        found = entry_points(group="opentelemetry_traces_exporter", name=name)
        self._exporter_class = next((guarded(entry_point.load)() for entry_point in found), None)
        self._exporter: SpanExporter | None = None

    def open(self) -> None:
        if self._exporter is None and self._exporter_class is not None:
            self._exporter = self._exporter_class()

    def send(self, batch: list[ReadableSpan]) -> int:
        if self._exporter is None:
            raise SendError("it is not installed", retry=False)
        if self._exporter.export(batch) is not SpanExportResult.SUCCESS:
            raise SendError("the export failed", retry=False)  # exporters retry by themselves
        return 0

    def interrupt(self) -> bool:
        return False

    def close(self) -> None:
        exporter, self._exporter = self._exporter, None
        if exporter is not None:
            exporter.shutdown()


class _ToBacklog(SpanProcessor):
    """The SDK's batch processor cannot be hurried without blocking, and can hold up the exit for 30 seconds."""

    def __init__(self, backlog: Backlog[ReadableSpan]) -> None:
        self._backlog = backlog

    def on_end(self, span: ReadableSpan) -> None:
        self._backlog.add(span)


class _Ids(IdGenerator):
    def generate_span_id(self) -> int:
        return int.from_bytes(new_id(8), "big")

    def generate_trace_id(self) -> int:
        return int.from_bytes(new_id(16), "big")
