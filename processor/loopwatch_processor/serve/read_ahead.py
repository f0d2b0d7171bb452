"""Shows the fleet breakers a quiet service's calls at once, while another service's flood waits before them."""

import logging
import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable
from typing import Final

from loopwatch_core.config.tool_rules import Rules
from loopwatch_processor.pipeline.dialects.spans import SpanReader
from loopwatch_processor.pipeline.dialects.values import ALWAYS_READ
from loopwatch_processor.pipeline.dialects.wire import take_apart
from loopwatch_processor.pipeline.pipeline import OnArrival
from loopwatch_processor.pipeline.record import Record
from loopwatch_processor.transport.receive.shares import QuietSpans

log = logging.getLogger(__name__)

# Past these, calls reach the breakers when the judge comes to them.
_MOST_WAITING: Final = 16 << 20  # bytes
_MOST_REMEMBERED: Final = 200_000  # spans
_TICK: Final = 0.5


class ReadAhead:
    """Stands between the pipeline and `on_arrival`, which it calls for each span once, and from one thread at a time.

    `judged` gives the judge's position. Nothing is read ahead of what lies before `replayed_until`, as the breakers
    know the journal's past by its coming first.
    """

    def __init__(self, rules: Rules, on_arrival: OnArrival, judged: Callable[[], int], replayed_until: int = 0) -> None:
        self._reader = SpanReader(rules)
        self._on_arrival, self._judged, self._replayed_until = on_arrival, judged, replayed_until
        self._offered = threading.Condition()
        self._waiting: deque[tuple[QuietSpans, float]] = deque()
        self._waiting_bytes = 0
        self._showing = threading.Lock()
        self._shown: dict[tuple[bytes, bytes], int] = {}  # by trace and span, where its request ends at the latest

    def use_rules(self, rules: Rules) -> None:
        self._reader = SpanReader(rules)

    def offer(self, spans: QuietSpans) -> None:
        """For any thread."""
        with self._offered:
            if len(spans.payload) <= ALWAYS_READ and self._waiting_bytes < _MOST_WAITING:
                self._waiting.append((spans, time.time()))
                self._waiting_bytes += len(spans.payload)
                self._offered.notify()

    def on_arrival(self, trace_id: bytes, records: list[Record], received_at: float) -> None:
        """For the judge's thread."""
        with self._showing:
            if self._shown:
                records = [record for record in records if (trace_id, record.span_id) not in self._shown]
            self._on_arrival(trace_id, records, received_at)

    def run(self, stopping: threading.Event) -> None:
        forgotten_at = time.monotonic()
        while not stopping.is_set():
            if (taken := self._take()) is not None and len(self._shown) < _MOST_REMEMBERED:
                try:
                    self._show(*taken)
                except Exception as error:
                    log.warning("a request cannot be read ahead, so it waits for the judge: %s", type(error).__name__)
            if self._shown and time.monotonic() - forgotten_at >= _TICK:
                judged, forgotten_at = self._judged(), time.monotonic()
                self._shown = {span: end for span, end in self._shown.items() if end > judged}

    def _take(self) -> tuple[QuietSpans, float] | None:
        with self._offered:
            if not self._offered.wait_for(lambda: self._waiting, _TICK):
                return None
            self._waiting_bytes -= len(self._waiting[0][0].payload)
            return self._waiting.popleft()

    def _show(self, quiet: QuietSpans, received_at: float) -> None:
        traces: defaultdict[bytes, dict[bytes, Record]] = defaultdict(dict)
        for spans in take_apart(quiet.payload):
            for trace_id, (record, _) in zip(spans.trace_ids, self._reader.read(spans), strict=True):
                traces[trace_id][record.span_id] = record
        for trace_id in traces:  # this reader never hears of a trace's end
            self._reader.histories.forget(trace_id)
        with self._showing:
            if not self._replayed_until <= self._judged() < quiet.not_before:  # or the judge may have begun on it
                return
            for trace_id, records in traces.items():
                new = [record for span_id, record in records.items() if (trace_id, span_id) not in self._shown]
                self._shown.update(((trace_id, span_id), quiet.not_after) for span_id in records)
                self._on_arrival(trace_id, new, received_at)
