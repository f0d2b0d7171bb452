"""Measures a real `loopwatch serve` on one load."""

import tempfile
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

from benchmarks.serve import cpu
from benchmarks.serve.baseline import ReadAll
from benchmarks.serve.loads import Load
from benchmarks.serve.senders import Export, over_grpc, over_http_with_gzip
from benchmarks.sink import running_sink
from loopwatch_processor.serve.child import ChildProcessor, Scrape

_SCRAPE_EVERY = 1.3  # just over `settle`, and seldom, as a scrape's CPU counts too


class Costs(NamedTuple):
    """CPU seconds per span."""

    baseline: float
    stages: Mapping[str, float]

    @property
    def total(self) -> float:
        return sum(self.stages.values())

    @property
    def ratio(self) -> float:
        return self.baseline / self.total


def send(load: Load, export: Export, at_once: int) -> ReadAll:
    """The baseline reads each batch between two sends, so that whatever else slows the machine slows both."""
    read_all = ReadAll()
    with ThreadPoolExecutor(at_once) as senders:
        for start in range(0, len(load.batches), at_once):
            batches = load.batches[start : start + at_once]
            list(senders.map(export, batches))
            for batch in 2 * batches:  # twice, to take about as long as the processor does
                read_all(batch)
    return read_all


def measure(load: Load, *, http: bool = False, forwards: bool = False, at_once: int = 1) -> Costs:
    """The processor is timed from its first request until it has judged, and forwarded, every span."""
    with (
        _running(forwards) as processor,
        over_http_with_gzip(processor.http) if http else over_grpc(processor.grpc) as export,
    ):
        export(b"")
        processor.scrape()
        before = cpu.seconds_by_stage(processor.process.pid)
        read_all = send(load, export, at_once)
        time.sleep(_SCRAPE_EVERY)
        processor.wait_for(lambda scrape: _has_finished(scrape, load), _SCRAPE_EVERY)
        cpu.wait_until_idle(processor.process.pid)  # a trace is no longer open while it is counted and stored
        spent = cpu.seconds_by_stage(processor.process.pid) - before
        if not _went_well(processor.scrape(), load, forwards):
            raise RuntimeError(f"The processor did not handle the load properly:\n{processor.log}")
    return Costs(read_all.seconds / read_all.spans, {stage: spent[stage] / load.spans for stage in cpu.STAGES})


def idle_megabytes() -> float:
    with _running(forwards=False) as processor:
        time.sleep(2)
        return processor.scrape().total("process_resident_memory_bytes") / 1e6


@contextmanager
def _running(forwards: bool) -> Iterator[ChildProcessor]:
    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        flags = ("--forward", stack.enter_context(running_sink())) if forwards else ()
        yield stack.enter_context(ChildProcessor(directory, "--settle", "1s", *flags, environment=cpu.NAMED_THREADS))


def _has_finished(scrape: Scrape, load: Load) -> bool:
    waiting = scrape.total("loopwatch_processor_open_chains") + scrape.total("loopwatch_processor_journal_lag_bytes")
    return scrape.total("loopwatch_processor_spans_total") >= load.spans and not waiting


def _went_well(scrape: Scrape, load: Load, forwards: bool) -> bool:
    return (
        scrape.total("loopwatch_processor_spans_total", result="accepted") == load.spans
        and scrape.total("loopwatch_signals_total") > 0
        and scrape.total("loopwatch_processor_errors_total") == 0
        and (not forwards or scrape.total("loopwatch_processor_forwarded_total", result="delivered") >= load.spans)
    )
