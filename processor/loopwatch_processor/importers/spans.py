"""What importers share: reading ids and times, and encoding and batching spans.

Times are in nanoseconds since 1970.
"""

import json
import re
import struct
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from decimal import Decimal
from functools import lru_cache
from typing import Any, NamedTuple, TypeVar

import msgspec
import xxhash

from loopwatch_processor.common.nanoseconds import SECOND
from loopwatch_processor.common.periods import parse_iso8601
from loopwatch_processor.otlp.batch import Batch, BatchKind
from loopwatch_processor.otlp.json import schema
from loopwatch_processor.otlp.json.fields import BadValue, any_value, expected
from loopwatch_processor.otlp.wire_format import delimited

# Where a format has no times, its steps are nanoseconds apart from here on. Not zero, which OTLP reads as unset.
UNTIMED = 10**9

_BATCH_SPANS = 512
_BATCH_BYTES = 4 * 1024 * 1024
_HEX_ID = re.compile(r"(?:0x)?([0-9a-f]+)", re.IGNORECASE)
_TIMES = struct.Struct("<BQBQ").pack
_FAILED = b"\x18\x02"  # a status's code
_AS_TEXT = (str, bytes, dict, list)

_encode_json = msgspec.json.Encoder(enc_hook=str).encode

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


def new_span(
    ids: tuple[bytes, bytes, bytes],
    name: Any,
    start: int,
    end: int,
    attributes: Mapping[str, Any],
    error: Any = None,
    events: Iterable[tuple[Any, Mapping[str, Any]]] = (),
    resource: bytes = b"",
    scope: str = "",
) -> SpanRecord:
    """`ids` are of the trace, the span and its parent. `error` is its message, which may be blank, if it failed."""
    trace_id, span_id, parent_id = ids
    if not (trace_id and span_id):
        raise BadValue(f"the id of its {'span' if trace_id else 'trace'} is missing")
    parts = [
        b"\x0a\x10" + trace_id + b"\x12\x08" + span_id + (parent_id and b"\x22\x08" + parent_id),
        delimited(5, utf8(name or "")),
        _TIMES(7 << 3 | 1, start, 8 << 3 | 1, max(start, end)),
        _attributes(9, attributes),
        *(delimited(11, delimited(2, utf8(event or "")) + _attributes(3, about)) for event, about in events),
    ]
    if error is not None:
        parts.append(delimited(15, delimited(2, utf8(error)) + _FAILED))
    return SpanRecord(resource, _scope_named(scope), b"".join(parts))


def _attributes(number: int, attributes: Mapping[str, Any]) -> bytes:
    """Nearly all values are text, and going through OTLP/JSON for those would take most of an importer's time."""
    return b"".join(
        [
            delimited(
                number,
                _key(key)
                + delimited(2, delimited(1, utf8(value)) if type(value) in _AS_TEXT else any_value(_any_value(value))),
            )
            for key, value in attributes.items()
            if value is not None
        ]
    )


@lru_cache(maxsize=4096)
def _key(key: str) -> bytes:
    return delimited(1, utf8(key))


@lru_cache(maxsize=256)
def _scope_named(name: str) -> bytes:
    return schema.scope_header({"scope": {"name": name}})


def utf8(value: Any) -> bytes:
    """Text as it is, and any other value as JSON."""
    if type(value) is str:
        return value.encode(errors="replace")
    try:
        return value if type(value) is bytes else _encode_json(value)
    except UnicodeEncodeError:
        return json.dumps(value, default=str).encode()


def id_of(value: Any, size: int) -> bytes:
    """An id of `size` bytes. Hex of that length stays as it is, as does a UUID for a trace; others are hashed."""
    if value is None or value == "":
        return b""
    text = str(value)
    digits = text.removeprefix("0x").replace("-", "")
    if len(digits) == 2 * size and _HEX_ID.fullmatch(digits):
        return bytes.fromhex(digits)
    return xxhash.xxh3_128_digest(utf8(text))[:size]


def service(name: Any, environment: Any = None, version: Any = None) -> bytes:
    """The resource of a format that records no more of it than this."""
    return _service(*(None if part in (None, "") else str(part) for part in (name, environment, version)))


@lru_cache(maxsize=256)
def _service(*parts: str | None) -> bytes:
    keys = "service.name", "deployment.environment.name", "service.version"
    return resource_of(dict(zip(keys, parts, strict=True)))


def is_timed(time: int) -> bool:
    """False for the stand-in of a time that was not recorded."""
    return not UNTIMED <= time < UNTIMED + UNTIMED // 10


def times_of(start: Any, end: Any) -> tuple[int, int]:
    """A span that had not ended when it was exported takes no time."""
    began = timestamp_ns(start)
    return began, began if end in (None, "", "NaT") else timestamp_ns(end)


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


def json_value(value: Any) -> Any:
    """The text inside a JSON string, and None for JSON's null. Any other value stays as it is."""
    if value == "null":
        return None
    if type(value) is str and value.startswith('"'):
        with suppress(ValueError):  # then it is text that happens to start with a quote
            return json.loads(value)
    return value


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
# As seconds this is the year 5138, and as milliseconds 1973, so a number's size tells its unit.
_NEXT_UNIT_FROM = 10**11


def timestamp_ns(value: Any) -> int:
    """A time from ISO 8601, where no zone means UTC, or epoch seconds, milli-, micro- or nanoseconds."""
    if type(value) is int and _NEXT_UNIT_FROM * 10**6 <= value < 2**63:
        return value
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
    if (nanoseconds := int(Decimal(text) * unit_ns)) >= 2**62:
        raise expected("a smaller number", value)
    return nanoseconds


def _text_of(value: Any) -> str:
    return str(value).strip() if isinstance(value, str | int | float) else ""


def _from_epoch(number: Decimal) -> int:
    unit_ns = SECOND
    while unit_ns > 1 and number * unit_ns >= _NEXT_UNIT_FROM * SECOND:
        unit_ns //= 1000
    return int(number * unit_ns)
