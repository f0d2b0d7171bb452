"""Counts the limits that the ports and the metrics run into, for the whole process. The pipeline counts its own."""

import threading
from collections import Counter
from typing import Final, Literal, get_args

from loopwatch_core.text import patterns

Limit = Literal[
    "request_memory",
    "request_time",
    "connections",
    "watchers",
    "attribute_size",
    "nesting_depth",
    "spans_per_trace",
    "open_traces",
    "label_length",
    "stored_series",
    "surprises",
    "tenants",
    "monitors",
    "pattern_time",
]

_lock: Final = threading.Lock()
_hits: Final[Counter[str]] = Counter(dict.fromkeys(get_args(Limit), 0))


def hit(limit: Limit) -> None:
    with _lock:
        _hits[limit] += 1


def hits() -> Counter[str]:
    """A copy, with every limit in it, so that each series reads 0 before its first event."""
    with _lock:
        counts = _hits.copy()
    counts["pattern_time"] = sum(patterns.timeouts.copy().values())
    return counts
