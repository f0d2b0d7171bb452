"""The processor's metrics about itself."""

from collections.abc import Callable, Iterator
from importlib.metadata import version
from typing import Final, NamedTuple

from loopwatch_processor.common import limits
from loopwatch_processor.metrics import catalogue
from loopwatch_processor.metrics.exposition import Values
from loopwatch_processor.pipeline.chains.assembler import CAUSES
from loopwatch_processor.pipeline.pipeline import Pipeline
from loopwatch_processor.serve.judge import Judge
from loopwatch_processor.serve.outputs import ServedOutputs
from loopwatch_processor.transport.forward.forwarder import Forwarder
from loopwatch_processor.transport.journal import Journal
from loopwatch_processor.transport.receive import Intake

_VERSION: Final = version("loopwatch")


class SelfMetrics(NamedTuple):
    intake: Intake
    journal: Journal
    judge: Judge
    pipeline: Pipeline
    outputs: ServedOutputs
    forwarder: Forwarder | None
    other_errors: Callable[[], dict[str, int]]  # by stage

    def metrics(self) -> Iterator[tuple[catalogue.Metric, Values]]:
        pipeline, assembler, forwarder = self.pipeline, self.pipeline.assembler, self.forwarder
        signal_spans = self.outputs.signal_spans
        spans = {(result,): pipeline.spans[result] for result in ("accepted", "duplicate", "late", "invalid")}
        spans["invalid",] += self.intake.rejected_spans
        lag = {("judge",): self.judge.position} | ({("forward",): forwarder.position} if forwarder else {})
        errors = {
            ("read",): pipeline.unreadable_spans + pipeline.unreadable_batches,
            ("judge",): assembler.errors + self.judge.errors,
            ("journal",): self.journal.corrupt_records + (signal_spans.errors if signal_spans else 0),
            **{(stage,): count for stage, count in self.other_errors().items()},
            ("store",): self.outputs.storage.errors,
            ("forward",): forwarder.enricher.errors + forwarder.unreadable_batches if forwarder else 0,
        }
        hits = limits.hits()
        hits.update(pipeline.limit_hits)
        yield catalogue.BUILD, {(_VERSION,): 1}
        yield catalogue.REQUESTS, dict(self.intake.request_counts().items())
        yield catalogue.SPANS, dict(spans.items())
        yield catalogue.OPEN_CHAINS, {(): len(assembler.chains)}
        yield catalogue.OPEN_SPANS, {(): assembler.open_spans}
        yield catalogue.OPEN_SIZE, {(): assembler.open_bytes}
        yield catalogue.CLOSED_CHAINS, {(cause,): assembler.closed[cause] for cause in CAUSES}
        yield catalogue.JOURNAL_SIZE, {(): self.journal.size_bytes}
        yield catalogue.JOURNAL_LIMIT, {(): self.journal.max_bytes}
        yield catalogue.JOURNAL_LAG, {consumer: max(0, self.journal.end - at) for consumer, at in lag.items()}
        yield (
            catalogue.OVERFLOWS,
            {(name,): family.overflows for name, family in self.outputs.recorder.families.items()},
        )
        yield catalogue.LIMIT_HITS, {(limit,): count for limit, count in hits.items()}
        yield catalogue.ERRORS, dict(errors.items())
        if forwarder:
            yield catalogue.FORWARDED, dict(forwarder.items.items())
            yield catalogue.FORWARD_RETRIES, {(): forwarder.retries}
