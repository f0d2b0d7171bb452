"""One metric's series, with caps on what spans can make of its labels. One thread writes; any may read.

The size of a scrape is shared among services, and no series is ever removed to make room for another.
"""

from bisect import bisect_left
from typing import Final

from loopwatch_processor.common import limits
from loopwatch_processor.metrics.catalogue import OPEN_LABELS, Metric

OVERFLOW: Final = "__overflow__"

# In bytes of the scrape, since those decide how long it takes and how much memory the series hold.
GUARANTEED: Final = 16 << 10  # to each service, and as much again for its overflow
PER_SERVICE: Final = 2 << 20
SHARED: Final = 16 << 20  # half of it only for services that have lasted
LASTED: Final = 60.0  # seconds. A name with an id in it seldom comes again after that
_USUAL_LABEL_VALUES: Final = 200
_MAX_WAITING: Final = 10_000


class Quota:
    """It names `max_label_values` services at first sight, and as many more that have lasted."""

    def __init__(self, max_label_values: int, scale: float = 1.0) -> None:
        self._places = max_label_values
        self._scale = scale * max(1.0, max_label_values / _USUAL_LABEL_VALUES)
        self._since: dict[str, float] = {}  # the services that have a name, and when each was first seen
        self._waiting: dict[str, float] = {}
        self._used: dict[tuple[str, bool], int] = {}
        self._total = 0

    def admits(self, service: str, now: float) -> bool:
        if service in self._since:
            return True
        since = self._waiting.get(service, now)
        if len(self._since) < self._places * (2 if now - since >= LASTED else 1):
            self._since[service] = since
            return True
        if len(self._waiting) < _MAX_WAITING:
            self._waiting[service] = since
        return False

    def has_room(self, service: str, is_overflow: bool, size: int, now: float) -> bool:
        used = self._used.get((service, is_overflow), 0) + size
        shared = SHARED if now - self._since.get(service, now) >= LASTED else SHARED / 2
        return used <= GUARANTEED or (used <= PER_SERVICE * self._scale and self._total + size <= shared * self._scale)

    def charge(self, service: str, is_overflow: bool, size: int) -> None:
        """A negative size gives room back."""
        self._used[service, is_overflow] = self._used.get((service, is_overflow), 0) + size
        self._total += size

    def forget_unused(self) -> None:
        self._used = {account: size for account, size in self._used.items() if size}
        with_series = {service for service, _ in self._used}
        self._since = {service: since for service, since in self._since.items() if service in with_series}
        self._waiting = {}


__all__ = ["MAX_VALUE_LENGTH", "OVERFLOW", "Family", "Labels", "Series", "spelled"]

MAX_VALUE_LENGTH: Final = 120
_SCALE_ALONE: Final = 1 / 8  # of a quota, for a metric that shares none
_BUCKET_BYTES: Final = 30  # in a line, beside the name and the labels
_COUNTER_BYTES: Final = 90  # with its exemplar

Labels = tuple[str, ...]


def spelled(metric: Metric, labels: Labels) -> bytes:
    """As they stand between the braces in a scrape."""
    escaped = [value.replace("\\", r"\\").replace("\n", r"\n").replace('"', r"\"") for value in labels]
    pairs = [f'{name}="{value}"' for name, value in sorted(zip(metric.labels, escaped, strict=True))]
    return ",".join(pairs).encode(errors="replace")


class Series:
    __slots__ = ("buckets", "created", "span_id", "spelled", "total", "touched", "trace_id")

    def __init__(self, spelled: bytes, now: float, buckets: int) -> None:
        self.spelled = spelled
        self.created = self.touched = now
        self.total: float = 0
        self.buckets = [0] * buckets
        self.trace_id = self.span_id = b""  # of the last event


class Family:
    """One metric's series. The first label is the service."""

    def __init__(self, metric: Metric, max_label_values: int, quota: Quota | None = None) -> None:
        self.metric = metric
        self.series: dict[Labels, Series] = {}
        self.overflows = 0
        self._bounds = metric.buckets
        self._open = [index for index, name in enumerate(metric.labels) if index and name in OPEN_LABELS]
        self._max_label_values = max_label_values
        self._quota = quota or Quota(max_label_values, _SCALE_ALONE)
        # By service, so that a noisy one cannot use up the others' share.
        self._values: dict[tuple[str, int], set[str]] = {}

    def find(self, labels: Labels, now: float) -> Series:
        return self.series.get(labels) or self._admit(labels, now)

    def count(self, labels: Labels, now: float, trace_id: bytes, span_id: bytes, amount: int = 1) -> None:
        series = self.series.get(labels) or self._admit(labels, now)
        series.total += amount
        series.touched = now
        series.trace_id, series.span_id = trace_id, span_id

    def observe(self, labels: Labels, now: float, value: float) -> None:
        series = self.series.get(labels) or self._admit(labels, now)
        series.buckets[bisect_left(self._bounds, value)] += 1
        series.total += value
        series.touched = now

    def expire(self, untouched_since: float) -> None:
        stale = {labels: series for labels, series in self.series.items() if series.touched < untouched_since}
        if stale:
            self.series = {labels: series for labels, series in self.series.items() if labels not in stale}
            for labels, series in stale.items():
                self._quota.charge(labels[0], self._is_overflow(labels), -self._size(series.spelled))
            self._values = {}
            for labels in self.series:
                self._note_values(labels)

    def _admit(self, labels: Labels, now: float) -> Series:
        if max(map(len, labels)) > MAX_VALUE_LENGTH:
            limits.hit("label_length")
            labels = tuple(_shortened(value) for value in labels)
        service, series = labels[0], None
        if self._quota.admits(service, now):
            capped = self._capped(labels)
            series = self._place(capped, now)
            if series is not None and capped == labels:
                return series
            series = series or self._place(self._overflow(service, labels), now)
        self.overflows += 1
        if series is not None:
            return series
        nameless = self._overflow(OVERFLOW, labels)  # its other labels have few values, so these need no cap
        return self.series.get(nameless) or self._create(nameless, spelled(self.metric, nameless), now)

    def _capped(self, labels: Labels) -> Labels:
        capped = list(labels)
        for index in self._open:
            known = self._values.get((labels[0], index), ())
            if len(known) >= self._max_label_values and labels[index] not in known:
                capped[index] = OVERFLOW
        return tuple(capped)

    def _overflow(self, service: str, labels: Labels) -> Labels:
        return service, *[OVERFLOW if index in self._open else labels[index] for index in range(1, len(labels))]

    def _is_overflow(self, labels: Labels) -> bool:
        return all(labels[index] == OVERFLOW for index in self._open)

    def _place(self, labels: Labels, now: float) -> Series | None:
        if (series := self.series.get(labels)) is not None:
            return series
        text = spelled(self.metric, labels)
        has_room = self._quota.has_room(labels[0], self._is_overflow(labels), self._size(text), now)
        return self._create(labels, text, now) if has_room else None

    def _create(self, labels: Labels, text: bytes, now: float) -> Series:
        self._quota.charge(labels[0], self._is_overflow(labels), self._size(text))
        self._note_values(labels)
        series = self.series[labels] = Series(text, now, len(self._bounds) + 1 if self._bounds else 0)
        return series

    def _size(self, text: bytes) -> int:
        line = len(self.metric.name) + len(text)
        return (len(self._bounds) + 3) * (line + _BUCKET_BYTES) if self._bounds else line + _COUNTER_BYTES

    def _note_values(self, labels: Labels) -> None:
        for index in self._open:
            if labels[index] != OVERFLOW:
                self._values.setdefault((labels[0], index), set()).add(labels[index])


def _shortened(value: str) -> str:
    return value if len(value) <= MAX_VALUE_LENGTH else value[: MAX_VALUE_LENGTH - 1] + "…"
