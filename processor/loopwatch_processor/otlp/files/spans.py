"""What the formats that are not OTLP share: reading their times, and checking and batching their spans.

Each of them describes a span as OTLP/JSON, with times in nanoseconds since 1970.
"""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from decimal import Decimal
from typing import Any, NamedTuple, TypeVar

from loopwatch_processor.common.periods import parse_iso8601
from loopwatch_processor.otlp.batch import Batch, BatchKind
from loopwatch_processor.otlp.json import schema
from loopwatch_processor.otlp.json.fields import BadValue, expected
from loopwatch_processor.otlp.wire_format import delimited

_BATCH_SPANS = 512
_BATCH_BYTES = 4 * 1024 * 1024
_HEX_ID = re.compile(r"(?:0x)?([0-9a-f]+)", re.IGNORECASE)

_T = TypeVar("_T")


class SpanRecord(NamedTuple):
    """One span with its origin, each as protobuf."""

    resource: bytes
    scope: bytes
    span: bytes


class Loss(NamedTuple):
    cause: str
    rejected: int = 1


def span_record(span: dict[str, Any], resource: bytes, scope: dict[str, Any] | None = None) -> SpanRecord:
    return SpanRecord(resource, schema.scope_header({"scope": scope}), schema.span(span))


def resource_of(attributes: Mapping[str, Any], schema_url: Any = None) -> bytes:
    return schema.resource_header({"resource": {"attributes": key_values(attributes)}, "schemaUrl": schema_url})


def or_loss(what: str, convert: Callable[..., _T], *arguments: Any) -> _T | Loss:
    try:
        return convert(*arguments)
    except BadValue as error:
        return Loss(f"{what}: {error}")
    except RecursionError:
        return Loss(f"{what}: a value is nested too deeply")


def key_values(attributes: Mapping[str, Any]) -> list[dict[str, Any]]:
    return [{"key": key, "value": _any_value(value)} for key, value in attributes.items() if value is not None]


def padded_hex(value: Any, digits: int) -> str | None:
    """An id at full length, from hex that may have a 0x or lack its leading zeros."""
    match = _HEX_ID.fullmatch(value) if isinstance(value, str) else None
    return match[1].zfill(digits) if match and len(match[1]) <= digits else None


def required_hex(value: Any, digits: int) -> str:
    if (padded := padded_hex(value, digits)) is None:
        raise expected(f"an id of up to {digits} hex digits", value)
    return padded


def json_text(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _any_value(value: Any) -> dict[str, Any]:
    match value:
        case None:
            return {}
        case str():
            return {"stringValue": value}
        case bool():
            return {"boolValue": value}
        case int() if -(2**63) <= value < 2**63:
            return {"intValue": value}
        case float():
            return {"doubleValue": value}
        case list():
            return {"arrayValue": {"values": [_any_value(item) for item in value]}}
        case Typed():
            return {value.field: value.value}
        case _:
            return {"stringValue": json_text(value)}


class Typed(NamedTuple):
    """An attribute value whose OTLP type is stated, not implied by its JSON type."""

    field: str
    value: Any


class SpanBatcher:
    def __init__(self) -> None:
        self._spans: dict[bytes, dict[bytes, list[bytes]]] = {}
        self._count = 0
        self._size = 0

    def add(self, record: SpanRecord) -> Iterator[Batch]:
        field = delimited(schema.CHILDREN_FIELD, record.span)
        self._spans.setdefault(record.resource, {}).setdefault(record.scope, []).append(field)
        self._count += 1
        self._size += len(field)
        if self._count >= _BATCH_SPANS or self._size >= _BATCH_BYTES:
            yield from self.flush()

    def flush(self) -> Iterator[Batch]:
        resources = [_resource_spans(resource, scopes) for resource, scopes in self._spans.items()]
        self._spans, self._count, self._size = {}, 0, 0
        if resources:
            yield Batch(BatchKind.TRACES, b"".join(resources))


def _resource_spans(resource: bytes, scopes: dict[bytes, list[bytes]]) -> bytes:
    children = [delimited(schema.CHILDREN_FIELD, b"".join([scope, *spans])) for scope, spans in scopes.items()]
    return delimited(schema.RESOURCES_FIELD, b"".join([resource, *children]))


_NUMBER = re.compile(r"\d{1,20}(\.\d*)?(e[+-]?\d\d?)?", re.IGNORECASE)
_SECOND = 10**9
# As seconds this is the year 5138, and as milliseconds 1973, so a number's size tells its unit.
_NEXT_UNIT_FROM = 10**11


def timestamp_ns(value: Any) -> int:
    """A time from ISO 8601, where no zone means UTC, or epoch seconds, milli-, micro- or nanoseconds."""
    text = _text_of(value)
    with suppress(ValueError):  # reported below
        nanoseconds = _from_epoch(Decimal(text)) if _NUMBER.fullmatch(text) else parse_iso8601(text)
        if 0 <= nanoseconds < 2**63:
            return nanoseconds
    raise expected("an ISO 8601 time or an epoch number", value)


def scaled_ns(value: Any, unit_ns: int) -> int:
    """Nanoseconds from a number of a known unit."""
    text = _text_of(value)
    if not _NUMBER.fullmatch(text):
        raise expected("a number that is not negative", value)
    return int(Decimal(text) * unit_ns)


def _text_of(value: Any) -> str:
    return str(value).strip() if isinstance(value, str | int | float) else ""


def _from_epoch(number: Decimal) -> int:
    unit_ns = _SECOND
    while unit_ns > 1 and number * unit_ns >= _NEXT_UNIT_FROM * _SECOND:
        unit_ns //= 1000
    return int(number * unit_ns)
