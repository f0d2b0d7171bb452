"""Timestamps as nanoseconds since the epoch."""

import re
from contextlib import suppress
from decimal import Decimal
from typing import Any

from loopwatch_processor.common.periods import parse_iso8601
from loopwatch_processor.otlp.json.fields import expected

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
