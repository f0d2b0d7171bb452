import time

import pytest

from loopwatch_core.errors import UsageError
from loopwatch_processor.common import periods

SECOND = 10**9
NOW = 1_772_375_400 * SECOND  # 2026-03-01T14:30:00Z


@pytest.fixture(autouse=True)
def in_berlin(monkeypatch):
    monkeypatch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
    time.tzset()
    yield
    monkeypatch.undo()
    time.tzset()


@pytest.mark.parametrize(
    ("forms", "utc"),
    [
        (["now", " NOW ", "1772375400", "1772375400000", "15:30", "14:30Z", "today 15:30"], "2026-03-01T14:30:00"),
        (["90m", "1.5h", "1h30m", "1h 30m ago", "now-90m", "-90m"], "2026-03-01T13:00:00"),
        (["2026-03-01", "today", "2026-03-01 0:00", "yesterday 23:00 UTC"], "2026-02-28T23:00:00"),
        (["2026-07-01T12:00", "2026-07-01T10:00:00Z", "2026-07-01 05:30:00-0430"], "2026-07-01T10:00:00"),
        (["9999w", "1900-01-01"], "1970-01-01T00:00:00"),
    ],
)
def test_the_ways_to_write_a_time(forms, utc):
    assert {periods.rfc3339(periods.moment(form, NOW)) for form in forms} == {f"{utc}.000000Z"}


def test_what_is_printed_is_read_back():
    assert periods.moment(periods.rfc3339(NOW + 123_456_000), 0) == NOW + 123_456_000
    assert periods.moment(periods.local(NOW), 0) == NOW


@pytest.mark.parametrize("text", ["", "2", "2026", "01/02/2026", "2026-02-30", "25:00", "12:00+25:00", "2 months"])
def test_a_bad_or_ambiguous_time_is_refused_by_name(text):
    with pytest.raises(UsageError, match=r"--since: .* is not a time"):
        periods.between(text, None, NOW, "--")


def test_periods():
    hour = 3600 * SECOND
    assert periods.period("2h..1h", NOW) == (NOW - 2 * hour, NOW - hour)
    assert periods.period("2h", NOW) == periods.period("2h..", NOW) == (NOW - 2 * hour, None)
    assert periods.period("..2h", NOW) == (None, NOW - 2 * hour)
    since, until = periods.period("2026-03-29", NOW)  # the clocks go forward
    assert until - since == 23 * hour


def test_a_period_runs_forwards():
    with pytest.raises(UsageError, match="earlier time first"):
        periods.period("1h..2h", NOW)
    with pytest.raises(UsageError, match="since must be earlier than until"):
        periods.between("1h", "2h", NOW)
