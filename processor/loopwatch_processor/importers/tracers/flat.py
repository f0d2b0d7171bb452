"""Flat lists of spans: what the OpenTelemetry SDKs write as JSON, and the rows of span tables such as ClickHouse's."""

import base64
import re
from typing import Any, Final

from loopwatch_processor.importers.importer import (
    Fields,
    Imported,
    Importer,
    first,
    folded,
    has,
    object_in,
    objects_in,
    unpacked,
)
from loopwatch_processor.importers.spans import (
    SpanRecord,
    id_of,
    new_span,
    padded_hex,
    resource_of,
    scaled_ns,
    service,
    timestamp_ns,
)
from loopwatch_processor.otlp.json.fields import expected

_CONTEXTS: Final = ("context", "spancontext")
_STARTS: Final = ("starttimeunixnano", "starttime", "starttimens", "starttimestamp", "timestamp", "start")
_ENDS: Final = ("endtimeunixnano", "endtime", "endtimens", "endtimestamp", "end")
_BASE64: Final = re.compile(r"[\w+/-]{11}=|[\w+/-]{22}==", re.ASCII)
_ROUNDED: Final = re.compile(r"\d[.,]\d+E\+\d+", re.IGNORECASE)
_ISO_DURATION: Final = re.compile(r"PT(?:(\d+)H)?(?:(\d+)M)?(?:([\d.]+)S)?")


class FlatSpans(Importer):
    name = "span"

    @staticmethod
    def claims(record: Fields) -> bool:
        fields = folded(record)
        ids = _ids_in(fields)
        has_id = "spanid" in ids or ("id" in ids and "attributes" in ids)
        is_span = "name" in fields or "spanname" in fields
        return is_span and has_id and "traceid" in ids and any(key in fields for key in _STARTS)

    def read(self, record: Fields) -> Imported:
        fields = folded(record)
        yield flat_span(fields, attributes_in(first(fields, "attributes", "spanattributes")))
        for child in objects_in(first(fields, "childspans", "children")):
            yield from self.read(child)


def flat_span(fields: Fields, attributes: Fields) -> SpanRecord:
    """From folded fields. Tools that keep OpenTelemetry's spans differ in little but the form of the attributes."""
    ids = _ids_in(fields)
    parent = first(fields, "parentspanid", "parentid", "parentspancontext", "parent")
    if type(parent) is dict:
        parent = folded(parent).get("spanid")
    start = _time(first(fields, *_STARTS))
    end = first(fields, *_ENDS)
    scope = first(fields, "instrumentationscope", "instrumentationlibrary", "scope", "scopename")
    return new_span(
        (otel_id(ids.get("traceid"), 16), otel_id(first(ids, "spanid", "id"), 8), otel_id(parent, 8)),
        first(fields, "name", "spanname"),
        start,
        start + _duration(fields) if end in (None, "NaT") else _time(end),
        attributes,
        _error(fields),
        [(event.get("name"), attributes_in(event.get("attributes"))) for event in map(folded, _events(fields))],
        _resource(fields),
        str((folded(scope).get("name") if type(scope) is dict else scope) or ""),
    )


def otel_id(value: Any, size: int) -> bytes:
    """From hex, which may have lost its leading zeros, or from base64."""
    if digits := padded_hex(value if type(value) is not int else str(value), 2 * size):
        return bytes.fromhex(digits)
    if type(value) is str:
        if _ROUNDED.fullmatch(value):
            raise expected("an id, which a spreadsheet seems to have rounded; export the file again", value)
        if _BASE64.fullmatch(value) and len(raw := base64.urlsafe_b64decode(value)) == size:
            return raw
        if value.lower() in ("none", "null", "nan"):
            return b""
    return id_of(value, size)


def attributes_in(value: Any) -> Fields:
    """From an object, or from a list of keys and typed values as OTLP and Go write them."""
    value = unpacked(value)
    if type(value) is dict:
        return value
    return {str(pair.get("key")): _untyped(pair.get("value")) for pair in map(folded, objects_in(value))}


def _untyped(value: Any) -> Any:
    if type(value) is not dict:
        return value
    fields = folded(value)
    if "arrayvalue" in fields:
        return [_untyped(item) for item in objects_in(object_in(fields["arrayvalue"]).get("values"))]
    if "kvlistvalue" in fields:
        return attributes_in(object_in(fields["kvlistvalue"]).get("values"))
    return next((item for key, item in fields.items() if key.endswith("value")), None)


def _ids_in(fields: Fields) -> Fields:
    if context := object_in(first(fields, *_CONTEXTS)):
        return fields | folded(context)
    if "contextspanid" in fields:
        return {"spanid": fields["contextspanid"], "traceid": fields.get("contexttraceid")}
    return fields


def _events(fields: Fields) -> list[Fields]:
    return objects_in(fields.get("events"))


def _time(value: Any) -> int:
    if type(value) is list and len(value) == 2:  # JavaScript's seconds and nanoseconds
        return scaled_ns(value[0], 10**9) + scaled_ns(value[1], 1)
    return timestamp_ns(value)


def _duration(fields: Fields) -> int:
    """0 where nothing tells its unit."""
    for key, unit in (("durationms", 10**6), ("latencyms", 10**6), ("durationns", 1), ("durationnano", 1)):
        if fields.get(key):
            return scaled_ns(fields[key], unit)
    if not (duration := fields.get("duration")):
        return 0
    if type(duration) is list:
        return _time(duration)
    if parts := _ISO_DURATION.fullmatch(str(duration)):
        return sum(scaled_ns(part or 0, 10**9 * unit) for part, unit in zip(parts.groups(), (3600, 60, 1), strict=True))
    if has(fields, "spanname", "spanattributes"):  # ClickHouse
        return scaled_ns(duration, 1)
    return scaled_ns(duration, 1000) if has(fields, "id", "timestamp") else 0  # JavaScript's console


def _error(fields: Fields) -> Any:
    status = first(fields, "status", "statuscode")
    about = folded(found) if (found := object_in(status)) else fields
    code = first(about, "code", "statuscode", "status")
    if code in (2, "2") or str(code).upper().endswith("ERROR"):
        return first(about, "message", "description", "statusmessage", "statusdescription") or ""
    return None


def _resource(fields: Fields) -> bytes:
    resource = unpacked(first(fields, "resource", "resourceattributes"))
    if type(resource) is dict:
        resource = first(resource, "attributes", "_attributes") or resource
    if attributes := attributes_in(resource):
        return resource_of({"service.name": fields.get("servicename"), **attributes})
    return service(first(fields, "servicename", "service"))
