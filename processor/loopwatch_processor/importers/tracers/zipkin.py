"""Zipkin's v2 JSON. It undoes the mapping of OpenTelemetry's Zipkin exporters."""

from loopwatch_processor.common.nanoseconds import MICROSECOND
from loopwatch_processor.importers.importer import Fields, Imported, Importer, first, object_in, objects_in
from loopwatch_processor.importers.spans import new_span, scaled_ns, service
from loopwatch_processor.importers.tracers.flat import otel_id


class Zipkin(Importer):
    name = "Zipkin span"

    @staticmethod
    def claims(record: Fields) -> bool:
        is_span = "traceId" in record and "id" in record and "attributes" not in record
        return is_span and ("localEndpoint" in record or (type(record.get("tags")) is dict and "timestamp" in record))

    def read(self, record: Fields) -> Imported:
        tags = dict(object_in(record.get("tags")))
        error = tags.pop("error", None)
        if error in ("false", False):
            error = None
        elif error in ("true", True) or (error is None and tags.get("otel.status_code") == "ERROR"):
            error = tags.get("otel.status_description", "")
        start = scaled_ns(record.get("timestamp") or 0, MICROSECOND)
        yield new_span(
            (otel_id(record["traceId"], 16), otel_id(record["id"], 8), otel_id(record.get("parentId"), 8)),
            record.get("name"),
            start,
            start + scaled_ns(record.get("duration") or 0, MICROSECOND),
            tags,
            error,
            [_event(str(annotation.get("value"))) for annotation in objects_in(record.get("annotations"))],
            service(
                object_in(record.get("localEndpoint")).get("serviceName"),
                first(tags, "deployment.environment.name", "deployment.environment"),
                tags.get("service.version"),
            ),
            str(first(tags, "otel.scope.name", "otel.library.name") or ""),
        )


def _event(annotation: str) -> tuple[str, Fields]:
    """Exporters write `{"name": {...}}`, `"name":{...}`, `name: {...}` or `name|{...}|0`."""
    name, brace, rest = annotation.removeprefix("{").partition("{")
    rest = rest[: rest.rfind("}") + (not annotation.startswith("{"))]
    return name.strip('":| '), object_in(brace + rest)
