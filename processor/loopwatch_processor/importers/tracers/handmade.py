"""Probe JSON Lines: hand-made records with `node` and `status`. Each becomes one span."""

import json
from pathlib import Path
from typing import Any

import xxhash

from loopwatch_processor.common.nanoseconds import MILLISECOND
from loopwatch_processor.importers.files.sources import STDIN
from loopwatch_processor.importers.importer import Fields, Imported, Importer, first
from loopwatch_processor.importers.spans import (
    Loss,
    SpanRecord,
    json_text,
    key_values,
    padded_hex,
    resource_of,
    scaled_ns,
    span_record,
    timestamp_ns,
)
from loopwatch_processor.otlp.json.fields import BadValue, expected

_UNTIMED_START = timestamp_ns("2000-01-01")  # not zero, which OTLP reads as unset


class Probes(Importer):
    name = "probe"
    may_be_wrapped = False  # other JSON has nodes with a status too

    def __init__(self, path: str) -> None:
        super().__init__(path)
        self._file_name = path if path == STDIN else str(Path(path).resolve())
        self._records_so_far = xxhash.xxh3_64()
        self._start = _UNTIMED_START
        self._stated_start: int | None = None

    @staticmethod
    def claims(record: Fields) -> bool:
        return "node" in record and "status" in record and not isinstance(record["node"], dict | list)

    def read(self, record: Fields) -> Imported:
        # A bad time is reported, but the outcome matters more than its time, so the probe is kept.
        try:
            self._move_clock(first(record, "timestamp", "ts", "time"))
        except BadValue as error:
            self._move_clock(None)
            yield Loss(f"probe time: {error}; line order is used instead", rejected=0)
        try:
            duration = scaled_ns(first(record, "duration_ms", "latency_ms") or 0, MILLISECOND)
        except BadValue as error:
            duration = 0
            yield Loss(f"probe duration: {error}; 0 is used instead", rejected=0)
        yield self._convert(record, duration)

    def _move_clock(self, stated: Any) -> None:
        if stated is None:
            self._start += MILLISECOND
            return
        start = timestamp_ns(stated)
        # Coarse clocks give neighbours the same time. A nanosecond between them keeps their order.
        self._start = self._start + 1 if start == self._stated_start else start
        self._stated_start = start

    def _convert(self, probe: dict[str, Any], duration: int) -> SpanRecord:
        if (node := first(probe, "node")) is None:
            raise expected("a name in node", probe["node"])
        attributes = {key: json_text(value) if isinstance(value, list) else value for key, value in probe.items()}
        span = {
            "traceId": self._trace_id(probe),
            "spanId": self._span_id(probe),
            "name": str(node),
            "startTimeUnixNano": self._start,
            "endTimeUnixNano": self._start + duration,
            "attributes": key_values(attributes),
        }
        service = first(probe, "service", "service_name", "service.name")
        return span_record(span, resource_of({} if service is None else {"service.name": str(service)}))

    def _trace_id(self, probe: dict[str, Any]) -> str:
        if stated := _valid_id(probe.get("trace_id"), 32):
            return stated
        group = first(probe, "trace_id", "session_id")
        return xxhash.xxh3_128_hexdigest(_hashable(self._file_name if group is None else group))

    def _span_id(self, probe: dict[str, Any]) -> str:
        # A running hash tells equal lines apart, and gives a copied or grown file the same ids.
        self._records_so_far.update(json.dumps(probe, sort_keys=True).encode())
        if (stated := first(probe, "span_id")) is None:
            return self._records_so_far.hexdigest()
        return _valid_id(stated, 16) or xxhash.xxh3_64_hexdigest(_hashable(stated))


def _valid_id(value: Any, digits: int) -> str | None:
    padded = padded_hex(value, digits)
    return padded if padded and int(padded, 16) else None


def _hashable(value: Any) -> bytes:
    return str(value).encode(errors="backslashreplace")  # a file name need not be valid Unicode
