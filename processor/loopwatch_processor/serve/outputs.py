"""The sinks of the pipeline, as the judge sees them."""

import time
from collections.abc import Callable
from typing import Final

from loopwatch_processor.metrics.recorder import Recorder
from loopwatch_processor.pipeline.pipeline import Sink
from loopwatch_processor.store.storage import Storage
from loopwatch_processor.transport.forward.signal_spans import SignalSpans

_JOURNAL_EVERY: Final = 0.5  # the judge waits for an fsync each time


class ServedOutputs:
    def __init__(self, recorder: Recorder, storage: Storage, signal_spans: SignalSpans | None) -> None:
        self.recorder, self.storage, self.signal_spans = recorder, storage, signal_spans
        self._journaled_at = 0.0

    @property
    def durable_sinks(self) -> list[Sink]:
        """Once the store is open."""
        return [self.storage.sink, self.signal_spans] if self.signal_spans else [self.storage.sink]

    @property
    def is_congested(self) -> bool:
        return self.storage.write_queue.is_congested

    def flush(self) -> None:
        self.recorder.expire_idle_series()
        self.storage.flush()
        if time.monotonic() - self._journaled_at >= _JOURNAL_EVERY:
            self._journal_signal_spans()
            self._journaled_at = time.monotonic()

    def sync(self) -> bool:
        return self.storage.sync() & self._journal_signal_spans()

    def note_checkpoint(self, may_come_again: Callable[[bytes], bool]) -> None:
        self.storage.sink.note_checkpoint(may_come_again)

    def _journal_signal_spans(self) -> bool:
        return self.signal_spans is None or self.signal_spans.flush()
