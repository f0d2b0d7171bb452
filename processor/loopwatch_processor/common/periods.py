"""Times and periods as people type them. Times are nanoseconds since 1970, and `now` is passed in.

A time without a zone is read in the zone in which times are shown: `zone`, which is the local one if it is None.
"""

import re
from datetime import datetime, timedelta, timezone
from typing import Final, NamedTuple

from loopwatch_core.config import seconds
from loopwatch_core.errors import UsageError
from loopwatch_processor.common.nanoseconds import SECOND

_EPOCH: Final = datetime(1970, 1, 1, tzinfo=timezone.utc)
_LATEST: Final = 2**63 - 1
_AMOUNT: Final = r"\d{1,12}(?:\.\d+)? ?(?:ms|[smhdw])"
_AGO: Final = re.compile(rf"(?:now ?- ?|-)?((?:{_AMOUNT} ?)+)(?:ago)?", re.ASCII)
_UNIX: Final = re.compile(r"\d{10}|\d{13}", re.ASCII)  # seconds, or milliseconds as in Grafana's links
# Python 3.10's `fromisoformat` reads neither a Z nor most fractions.
_ISO: Final = re.compile(
    r"(?:(?P<day>\d{4}[-/]\d\d?[-/]\d\d?|today|yesterday)(?:[t ]|(?!\d)))?"
    r"(?:(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)? ?)?"
    r"(?P<utc>z|utc|gmt)?(?P<offset>[+-]\d\d(?::?\d\d)?)?",
    re.ASCII,
)
_DAYS_BACK: Final = {"today": 0, "yesterday": 1}
_FORMS: Final = "Write 2h for two hours ago, now, a date such as 2026-03-01, or a time such as 2026-03-01T14:30Z."


class Period(NamedTuple):
    """A span of time. An end that is None is open."""

    since: int | None = None
    until: int | None = None  # exclusive


def moment(text: str, now: int, name: str = "", zone: timezone | None = None) -> int:
    """The time that `text` names. `name` is the flag or parameter, for the message of a UsageError."""
    given = " ".join(text.lower().split())
    if given == "now":
        return now
    if ago := _AGO.fullmatch(given):
        return max(0, now - round(sum(map(seconds, re.findall(_AMOUNT, ago[1]))) * SECOND))
    if _UNIX.fullmatch(given):
        return min(int(given.ljust(19, "0")), _LATEST)
    parts = _ISO.fullmatch(given)
    if parts is None or not (parts["hour"] or parts["day"] == given):  # 2026-03-01-14:30 means no zone
        raise _refusal(name, text, f"is not a time. {_FORMS}")
    try:
        return max(0, min(_on_the_calendar(parts, now, zone), _LATEST))
    except (ValueError, OverflowError, OSError) as error:
        raise _refusal(name, text, f"is not a time: {error}.") from error


def period(text: str, now: int, name: str = "", zone: timezone | None = None) -> Period:
    """`FROM..TO`, where either may be left out. A day alone is that day, and any other time alone lasts until now."""
    start, dots, end = (part.strip() for part in text.partition(".."))
    if dots:
        if not (start or end):
            raise _refusal(name, text, "is not a period. Write FROM..TO, as in 2h..1h.")
        found = Period(*(moment(part, now, name, zone) if part else None for part in (start, end)))
        if _is_backwards(found):
            raise _refusal(name, text, "does not start before it ends. Put the earlier time first, as in 2h..1h.")
        return found
    since, parts = moment(start, now, name, zone), _ISO.fullmatch(start.lower())
    if parts is None or parts["hour"]:
        return Period(since)
    # A day may have 23 or 25 hours.
    return Period(since, moment(f"{_local(since + 36 * 3600 * SECOND, zone):%Y-%m-%d}", now, name, zone))


def between(since: str | None, until: str | None, now: int, prefix: str = "", zone: timezone | None = None) -> Period:
    """The period of `since` and `until`. `prefix` is what their names start with, such as `--`."""
    given = ("since", since), ("until", until)
    found = Period(*(None if text is None else moment(text, now, prefix + name, zone) for name, text in given))
    if _is_backwards(found):
        raise UsageError(f"{prefix}since must be earlier than {prefix}until, as 2h (ago) is earlier than 1h.")
    return found


def parse_iso8601(text: str) -> int:
    """A time as a program writes it, to the nanosecond. No zone means UTC. Raises ValueError."""
    parts = _ISO.fullmatch(text.lower())
    if parts is None or parts["day"] in (None, *_DAYS_BACK):
        raise ValueError("not an ISO 8601 time")
    return _on_the_calendar(parts, 0, timezone.utc)


def rfc3339(time: int) -> str:
    """The time in UTC, to the microsecond. Its length is fixed, so it sorts as text."""
    return f"{_utc(time):%Y-%m-%dT%H:%M:%S.%fZ}"


def local(time: int, with_seconds: bool = True, zone: timezone | None = None) -> str:
    """The time as people read it. `moment` reads it back."""
    return _local(time, zone).strftime("%Y-%m-%d %H:%M" + (":%S" if with_seconds else "") + (" %Z" if zone else ""))


def length(nanoseconds: int) -> str:
    """A duration as text, such as `350ms`, `2.5s` or `3h`."""
    amount = nanoseconds / SECOND
    for unit, size, least in (("d", 86400, 2), ("h", 3600, 1), ("m", 60, 1), ("s", 1, 1)):
        if amount >= least * size:
            return f"{amount / size:.1f}".removesuffix(".0") + unit
    return f"{amount * 1000:.0f}ms" if amount >= 0.001 else "<1ms"


def _utc(time: int) -> datetime:
    return _EPOCH + timedelta(microseconds=time // 1000)


def _local(time: int, zone: timezone | None) -> datetime:
    return _utc(time).astimezone(zone)


def _is_backwards(found: Period) -> bool:
    return found.since is not None and found.until is not None and found.since >= found.until


def _refusal(name: str, text: str, why: str) -> UsageError:
    return UsageError(f"{name}{': ' if name else ''}{text[:60]!r} {why}")


def _on_the_calendar(parts: re.Match[str], now: int, default: timezone | None) -> int:
    zone, day = _zone(parts["offset"]) or (timezone.utc if parts["utc"] else default), parts["day"] or "today"
    if day in _DAYS_BACK:
        day = str(_utc(now).astimezone(zone).date() - timedelta(days=_DAYS_BACK[day]))
    hour, minute, second = (int(parts[field] or 0) for field in ("hour", "minute", "second"))
    year, month, day_of_month = map(int, day.replace("/", "-").split("-"))
    time = datetime(year, month, day_of_month, hour, minute, second, tzinfo=zone)
    return int(time.timestamp()) * SECOND + int((parts["fraction"] or "")[:9].ljust(9, "0"))


def _zone(text: str | None) -> timezone | None:
    if text is None:
        return None
    hours, minutes = int(text[1:3]), int(text[3:].lstrip(":") or 0)
    if hours > 23 or minutes > 59:
        raise ValueError(f"no zone is {text} from UTC")
    return timezone(timedelta(hours=hours, minutes=minutes) * (-1 if text[0] == "-" else 1))
