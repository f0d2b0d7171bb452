"""What the Python SDK's ConsoleSpanExporter prints."""

import re
from typing import Any

from loopwatch_processor.importers.importer import Fields, Imported, Importer
from loopwatch_processor.importers.spans import (
    SpanRecord,
    key_values,
    required_hex,
    resource_of,
    span_record,
    timestamp_ns,
)
from loopwatch_processor.otlp.json.fields import as_list, as_object

# Tells what is left of a broken span from the program's own prints.
FRAGMENT = re.compile(r'^\{\s*$|^\{\r?\n {4}"|^\{"name": |"trace_id": "0x')
_TRACE_STATE_ENTRY = re.compile(r"\{key=([^,]{1,256}), value=([^,]{0,256}?)\}'")  # as long as W3C allows


class Console(Importer):
    name = "console span"

    @staticmethod
    def claims(record: Fields) -> bool:
        context = record.get("context")
        if not ("name" in record and "start_time" in record and isinstance(context, dict) and "span_id" in context):
            return False
        return str(context["span_id"]).startswith("0x") or "resource" in record

    def read(self, record: Fields) -> Imported:
        yield _convert(record)


def is_end_of_span(document: dict[str, Any]) -> bool:
    """The resource is printed last, so it is what remains of a span that `tail` cut."""
    return document.keys() == {"attributes", "schema_url"}


def _convert(source: dict[str, Any]) -> SpanRecord:
    status = as_object(source.get("status") or {})
    span = {
        **_context(source),
        "parentSpanId": required_hex(source["parent_id"], 16) if source.get("parent_id") else None,
        "name": source["name"],
        "kind": str(source.get("kind")).removeprefix("SpanKind."),
        "startTimeUnixNano": _time(source["start_time"]),
        "endTimeUnixNano": _time(source.get("end_time")),
        "status": {"code": status.get("status_code"), "message": status.get("description")},
        "attributes": _attributes(source),
        "events": [_event(as_object(event)) for event in as_list(source.get("events"))],
        "links": [_link(as_object(link)) for link in as_list(source.get("links"))],
    }
    resource = as_object(source.get("resource") or {})
    # Early SDKs printed the attributes in the resource's place.
    attributes = as_object(resource.get("attributes", resource) or {})
    return span_record(span, resource_of(attributes, resource.get("schema_url")))


def _context(owner: dict[str, Any]) -> dict[str, str]:
    context = as_object(owner.get("context"))
    entries = _TRACE_STATE_ENTRY.findall(str(context.get("trace_state")))
    return {
        "traceId": required_hex(context.get("trace_id"), 32),
        "spanId": required_hex(context.get("span_id"), 16),
        "traceState": ",".join(f"{key}={value}" for key, value in entries),
    }


def _event(event: dict[str, Any]) -> dict[str, Any]:
    return {"name": event.get("name"), "timeUnixNano": _time(event.get("timestamp")), "attributes": _attributes(event)}


def _link(link: dict[str, Any]) -> dict[str, Any]:
    return {**_context(link), "attributes": _attributes(link)}


def _attributes(owner: dict[str, Any]) -> list[dict[str, Any]]:
    return key_values(as_object(owner.get("attributes") or {}))


def _time(value: Any) -> int | None:
    return None if value is None else timestamp_ns(value)
