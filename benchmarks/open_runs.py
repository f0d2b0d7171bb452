"""Whether verdicts and memory hold at default settings while very many runs are open.

    python -m benchmarks.open_runs
    python -m benchmarks.open_runs --rate 1000 --coding-runs 200

First a busy and a quiet service send two-minute runs to the pipeline, on a simulated clock. Then a real processor gets
coding runs that are all under way at once, is killed before their last turn, and finishes them after a restart.
Linux only. It exits with 1 if a check fails.
"""

import argparse
import re
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from benchmarks import coding_runs
from benchmarks.observer import conclude
from benchmarks.serve.senders import over_grpc
from benchmarks.workload import BATCH, Workload, request_of
from loopwatch_core.config import Settings
from loopwatch_core.config.tool_rules import Rules
from loopwatch_processor.otlp.batch import Batch, BatchKind
from loopwatch_processor.pipeline.chains.assembler import NO_HURRY, Horizons
from loopwatch_processor.pipeline.chains.judged import Judged
from loopwatch_processor.pipeline.pipeline import Pipeline
from loopwatch_processor.pipeline.record import Evaluation
from loopwatch_processor.pipeline.tally import Tally
from loopwatch_processor.serve.child import ChildProcessor, Scrape
from loopwatch_proto.otlp_view_pb2 import OpaqueTraces, Span

RUN_SECONDS = 120
SPANS_PER_RUN = 10
QUIET_RATE = 30
MOST_UNKNOWN = 0.01
MOST_MEGABYTES = 300
_OPEN = "loopwatch_processor_open_chains"
_KINDS = Workload(1).batches(101, SPANS_PER_RUN)  # of run, one in each request
_STARTING_FOR = RUN_SECONDS + 20  # so that the number of open runs has levelled off


class Responses:
    """A sink that counts them by service, and those that are `unknown` though their run alone gives them an answer."""

    def __init__(self, rules: Rules) -> None:
        self.all: Counter[str] = Counter()
        self.unknown: Counter[str] = Counter()
        alone = Pipeline(rules, NO_HURRY, [tally := Tally(rules)])
        for payload in _KINDS:
            alone.add(Batch(BatchKind.TRACES, payload), 0)
        alone.assembler.finish()
        self._unknown_anyway = {signal.step.span_id for _, signal in tally.signals if signal.response == "unknown"}

    def on_judged(self, judged: Judged) -> None:
        for signal in judged.signals:
            self.all[signal.step.origin.service] += 1
            if signal.response == "unknown" and signal.step.span_id not in self._unknown_anyway:
                self.unknown[signal.step.origin.service] += 1

    def on_evaluation(self, evaluation: Evaluation) -> None:
        """None is sent."""


def requests_by_second(service: str, rate: int) -> Iterator[list[bytes]]:
    """A run's spans come evenly over its two minutes. Each run has its own trace id and its own results."""
    requests = map(OpaqueTraces.FromString, _KINDS)
    kinds = [request.resource_spans[0].scope_spans[0].spans[:] for request in requests]
    trace_ids = [Span.FromString(spans[0]).trace_id for spans in kinds]
    runs, apart, empty = rate // SPANS_PER_RUN, RUN_SECONDS // SPANS_PER_RUN, request_of([], service)

    def span(run: int, at: int) -> bytes:
        own_id = service.encode().ljust(8)[:8] + run.to_bytes(8, "big")
        stamped = kinds[run % len(kinds)][at].replace(trace_ids[run % len(kinds)], own_id)
        return stamped.replace(b"refund", b"%06x" % run)

    def request(spans: list[bytes]) -> bytes:
        made = OpaqueTraces.FromString(empty)
        made.resource_spans[0].scope_spans[0].spans.extend(spans)
        return made.SerializeToString()

    for second in range(_STARTING_FOR + RUN_SECONDS):
        begun = [(at, start) for at in range(SPANS_PER_RUN) if 0 <= (start := second - at * apart) < _STARTING_FOR]
        spans = [span(run, at) for at, start in begun for run in range(start * runs, (start + 1) * runs)]
        yield [request(spans[at : at + BATCH]) for at in range(0, len(spans), BATCH)]


def two_minute_runs(rate: int, folder: Path) -> dict[str, bool]:
    settings = Settings()
    responses = Responses(settings.rules)
    horizons = Horizons(settings.settle, settings.run_timeout, memory=settings.open_memory)
    pipeline = Pipeline(settings.rules, horizons, [responses])
    assembler, seconds, most_open, most_spilled = pipeline.assembler, 0.0, 0, 0
    assembler.spill_to(folder)
    before = peak_megabytes("self")
    sent = zip(requests_by_second("busy", rate), requests_by_second("quiet", QUIET_RATE), strict=True)
    for second, (busy, quiet) in enumerate(sent):
        began = time.process_time()
        for at, payload in enumerate(requests := busy + quiet):
            pipeline.add(Batch(BatchKind.TRACES, payload), second + at / len(requests))
        assembler.tick(second + 1)
        seconds += time.process_time() - began
        most_open, most_spilled = max(most_open, len(assembler.chains)), max(most_spilled, assembler.spill.size)
    assembler.tick(_STARTING_FOR + RUN_SECONDS + settings.run_timeout)
    spans, unknown = pipeline.spans["accepted"], responses.unknown
    print(
        f"{spans:,} spans at {spans / seconds:,.0f} per CPU-second; up to {most_open:,} runs open, with "
        f"{peak_megabytes('self') - before:.0f} MB more memory and {most_spilled / 1e6:.0f} MB on disk"
    )
    return {
        f"{service}: {unknown[service]:,} of {responses.all[service]:,} responses are unknown for lack of memory": (
            unknown[service] < MOST_UNKNOWN * responses.all[service] and not assembler.errors
        )
        for service in ("busy", "quiet")
    }


def coding_runs_at_once(runs: int, folder: Path) -> dict[str, bool]:
    requests, flags = coding_runs.interleaved(runs), ("--settle", str(Settings().settle))
    per_turn = -(-runs // coding_runs.RUNS_PER_REQUEST)
    with ChildProcessor(folder, *flags) as processor, over_grpc(processor.grpc) as export:
        for _ in range(coding_runs.TURNS):
            for payload in islice(requests, per_turn):
                export(payload)
            processor.wait_for(_has_caught_up, every=0.2)
        first = peak_megabytes(processor.process.pid)
        processor.kill()
    with ChildProcessor(folder, *flags) as processor, over_grpc(processor.grpc) as export:
        for payload in requests:
            export(payload)
        done = processor.wait_for(lambda now: _has_caught_up(now) and not now.total(_OPEN), every=1)
        second = peak_megabytes(processor.process.pid)
    delivered, failures = done.total("loopwatch_signals_total", delivery="delivered"), runs * len(coding_runs.FAILING)
    return {
        f"{runs:,} coding runs at once took {first:.0f} MB": first < MOST_MEGABYTES,
        f"after kill -9 and a restart they took {second:.0f} MB": second < MOST_MEGABYTES,
        f"{delivered:,.0f} of their {failures:,} failures were followed to their delivery": delivered == failures,
    }


def _has_caught_up(scrape: Scrape) -> bool:
    return not scrape.total("loopwatch_processor_journal_lag_bytes")


def peak_megabytes(process: int | str) -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{process}/status").read_text())[0]) * 1024 / 1e6


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rate", type=int, default=5_000, help="spans a second of the busy service; 0 leaves it out")
    parser.add_argument("--coding-runs", type=int, default=1_000, help="0 leaves them out")
    args, checks = parser.parse_args(), {}
    for measure, amount in ((two_minute_runs, args.rate), (coding_runs_at_once, args.coding_runs)):
        with tempfile.TemporaryDirectory() as folder:
            checks |= measure(amount, Path(folder)) if amount else {}
    return conclude(checks)


if __name__ == "__main__":
    sys.exit(main())
