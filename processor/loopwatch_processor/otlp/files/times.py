"""Timestamps as nanoseconds since the epoch."""

import re
from datetime import datetime, timedelta, timezone
from decimal import Decimal
from typing import Any

from loopwatch_processor.otlp.json.fields import BadValue, expected

# Before Python 3.11, fromisoformat takes neither "Z" nor nanoseconds.
_ISO = re.compile(
    r"(\d{4})[-/](\d\d?)[-/](\d\d?)(?:[T ](\d\d?):(\d\d)(?::(\d\d)(?:[.,](\d+))?)?)?"
    r" ?(?:Z|UTC|GMT)?(?:([+-])(\d\d):?(\d\d)?)?",
    re.IGNORECASE,
)
_NUMBER = re.compile(r"\d{1,20}(\.\d*)?(e[+-]?\d\d?)?", re.IGNORECASE)
_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)
_SECOND = 10**9
# As seconds this is the year 5138, and as milliseconds 1973, so a number's size tells its unit.
_NEXT_UNIT_FROM = 10**11


def timestamp_ns(value: Any) -> int:
    """From ISO 8601, where no zone means UTC, or from epoch seconds, milli-, micro- or nanoseconds."""
    text = _text_of(value)
    if _NUMBER.fullmatch(text):
        nanoseconds = _from_epoch(Decimal(text))
    elif match := _ISO.fullmatch(text):
        nanoseconds = _from_iso(match)
    else:
        raise _bad_time(value)
    if not 0 <= nanoseconds < 2**63:
        raise _bad_time(value)
    return nanoseconds


def scaled_ns(value: Any, unit_ns: int) -> int:
    """From a number of a known unit."""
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


def _from_iso(match: re.Match[str]) -> int:
    year, month, day, hour, minute, second = (int(part or 0) for part in match.groups()[:6])
    fraction, sign, zone_hours, zone_minutes = match.groups()[6:]
    offset = timedelta(hours=int(zone_hours or 0), minutes=int(zone_minutes or 0))
    try:
        moment = datetime(year, month, day, hour, minute, second, tzinfo=timezone(-offset if sign == "-" else offset))
    except ValueError:
        raise _bad_time(match[0]) from None
    return (moment - _EPOCH) // timedelta(seconds=1) * _SECOND + int((fraction or "")[:9].ljust(9, "0"))


def _bad_time(value: Any) -> BadValue:
    return expected("an ISO 8601 time or an epoch number", value)
