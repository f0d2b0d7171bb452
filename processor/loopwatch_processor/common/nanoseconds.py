"""Lengths of time in nanoseconds, the unit of span times. The store's periods, in `store.schema`, are in seconds."""

from typing import Final

MICROSECOND: Final = 10**3
MILLISECOND: Final = 10**6
SECOND: Final = 10**9
MINUTE: Final = 60 * SECOND
HOUR: Final = 60 * MINUTE
DAY: Final = 24 * HOUR
