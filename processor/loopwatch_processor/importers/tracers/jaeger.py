"""Jaeger's JSON: the UI's download and the query API's answer. It undoes Jaeger's mapping from OTLP."""

from typing import Any

from loopwatch_processor.common.nanoseconds import MICROSECOND
from loopwatch_processor.importers.importer import Fields, Imported, Importer
from loopwatch_processor.importers.spans import (
    Loss,
    SpanRecord,
    Typed,
    key_values,
    or_loss,
    required_hex,
    resource_of,
    scaled_ns,
    span_record,
)
from loopwatch_processor.otlp.json.fields import BadValue, as_list, as_object, expected

_VALUE_FIELDS = {"bool": "boolValue", "int64": "intValue", "float64": "doubleValue", "binary": "bytesValue"}


class Jaeger(Importer):
    name = "Jaeger trace"

    @staticmethod
    def claims(record: Fields) -> bool:
        return any(map(_is_trace, _traces(record)))

    def read(self, record: Fields) -> Imported:
        for trace in _traces(record):
            if not _is_trace(trace):
                yield Loss("an item of data is not a Jaeger trace")
                continue
            # Many spans share a process, which may have many tags, so each is converted once.
            processes = trace["processes"] if isinstance(trace.get("processes"), dict) else {}
            resources = {key: or_loss("Jaeger process", _resource, process) for key, process in processes.items()}
            for span in trace["spans"]:
                yield or_loss("Jaeger span", _convert, span, trace, resources)


def _traces(document: dict[str, Any]) -> list[Any]:
    data = document.get("data")
    return data if isinstance(data, list) else [document]


def _is_trace(trace: Any) -> bool:
    if not isinstance(trace, dict) or not isinstance(trace.get("spans"), list):
        return False
    return "traceID" in trace or "processes" in trace


def _convert(source: Any, trace: dict[str, Any], resources: dict[str, bytes | Loss]) -> SpanRecord | Loss:
    tags = _tags(as_object(source).get("tags"))
    resource = (
        _resource(source["process"]) if source.get("process") else resources.get(str(source.get("processID")), b"")
    )
    if isinstance(resource, Loss):
        return resource
    trace_id = required_hex(source.get("traceID", trace.get("traceID")), 32)
    parent_id, links = _parent_and_links(source, trace_id)
    start = _nanoseconds("startTime", source.get("startTime"))
    scope = {"name": _take_scope(tags, "name"), "version": _take_scope(tags, "version")}
    span = {
        "traceId": trace_id,
        "spanId": required_hex(source.get("spanID"), 16),
        "parentSpanId": parent_id,
        "name": source.get("operationName"),
        "startTimeUnixNano": start,
        "endTimeUnixNano": start + _nanoseconds("duration", source.get("duration") or 0),
        "kind": tags.pop("span.kind", None),
        "traceState": tags.pop("w3c.tracestate", None),
        "status": _take_status(tags),
        "events": [_event(as_object(log)) for log in as_list(source.get("logs"))],
        "links": links,
    }
    return span_record({**span, "attributes": key_values(tags)}, resource, scope)


def _nanoseconds(field: str, microseconds: Any) -> int:
    try:
        return scaled_ns(microseconds, MICROSECOND)
    except BadValue as error:
        raise BadValue(f"{field}: {error}") from None


def _tags(tags: Any) -> dict[str, Any]:
    values = {}
    for tag in map(as_object, as_list(tags)):
        key, value = tag.get("key"), tag.get("value")
        if not isinstance(key, str):
            raise expected("a tag's key", key)
        field = _VALUE_FIELDS.get(str(tag.get("type")).lower())
        values[key] = Typed(field, value) if field else value
    return values


def _take_scope(tags: dict[str, Any], part: str) -> Any:
    older = tags.pop(f"otel.library.{part}", None)
    return tags.pop(f"otel.scope.{part}", older)


def _take_status(tags: dict[str, Any]) -> dict[str, Any]:
    error = tags.get("error")
    flagged = (error.value if isinstance(error, Typed) else error) in (True, "true")
    if flagged:
        del tags["error"]
    code = tags.pop("otel.status_code", None)
    return {"code": "ERROR" if flagged else code, "message": tags.pop("otel.status_description", None)}


def _parent_and_links(source: dict[str, Any], trace_id: str) -> tuple[str | None, list[dict[str, str]]]:
    parent_id, links = None, []
    for reference in map(as_object, as_list(source.get("references"))):
        ids = {
            "traceId": required_hex(reference.get("traceID", trace_id), 32),
            "spanId": required_hex(reference.get("spanID"), 16),
        }
        if parent_id is None and reference.get("refType") == "CHILD_OF" and ids["traceId"] == trace_id:
            parent_id = ids["spanId"]
        else:
            links.append(ids)
    if parent_id is None and source.get("parentSpanID"):
        parent_id = required_hex(source["parentSpanID"], 16)
    return (parent_id if parent_id and int(parent_id, 16) else None), links


def _event(log: dict[str, Any]) -> dict[str, Any]:
    fields = _tags(log.get("fields"))
    name = fields.pop("event") if isinstance(fields.get("event"), str) else None
    time = _nanoseconds("logs: timestamp", log.get("timestamp") or 0)
    return {"name": name, "timeUnixNano": time, "attributes": key_values(fields)}


def _resource(source: Any) -> bytes:
    process = as_object(source or {})
    return resource_of({"service.name": process.get("serviceName"), **_tags(process.get("tags"))})
