"""Chooses where spans go."""

from collections.abc import Mapping
from typing import Final, Literal, NamedTuple

from loopwatch_core.config.endpoints import Endpoint, as_http

RUN_VARIABLE: Final = "_LOOPWATCH_RUN"  # set by `loopwatch run`, to the program's process id
LOCAL_PROCESSOR: Final = Endpoint("127.0.0.1", 4317)


class Destination(NamedTuple):
    route: Literal["processor", "app", "exporters", "nowhere"]
    description: str
    address: Endpoint | None = None
    exporters: tuple[str, ...] = ()  # names of entry points


def choose(endpoint: Endpoint | None, app_has_provider: bool, environ: Mapping[str, str]) -> Destination:
    if endpoint is not None:
        return Destination("processor", str(endpoint), endpoint)
    if app_has_provider:
        return Destination("app", "the app's TracerProvider")
    exporters = _standard_exporters(environ)
    if exporters:
        return Destination(
            "exporters", f"the exporter of the OTEL_* settings ({', '.join(exporters)})", None, exporters
        )
    if exporters is None and RUN_VARIABLE in environ:
        return Destination("processor", str(LOCAL_PROCESSOR), LOCAL_PROCESSOR)
    return Destination("nowhere", "no destination (set LOOPWATCH_ENDPOINT)")


def _standard_exporters(environ: Mapping[str, str]) -> tuple[str, ...] | None:
    """None if the standard settings say nothing about spans."""

    def otlp(setting: str) -> str:
        return environ.get(f"OTEL_EXPORTER_OTLP_TRACES_{setting}") or environ.get(f"OTEL_EXPORTER_OTLP_{setting}", "")

    listed = environ.get("OTEL_TRACES_EXPORTER", "").strip().lower() or (otlp("ENDPOINT") and "otlp")
    if not listed:
        return None
    protocol = otlp("PROTOCOL").strip().lower()
    is_http = protocol.startswith("http") if protocol else as_http(otlp("ENDPOINT")) is not None
    transport = "otlp_proto_http" if is_http else "otlp_proto_grpc"
    names = (name.strip() for name in listed.split(","))
    return tuple(transport if name == "otlp" else name for name in names if name not in ("", "none"))
