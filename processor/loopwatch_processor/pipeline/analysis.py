"""Runs the pipeline over files, and tells on standard error how it is going."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Final

from loopwatch_core.config.tool_rules import Rules
from loopwatch_core.errors import UsageError
from loopwatch_processor.common.terminal import Progress, plain, say
from loopwatch_processor.common.wording import file_name
from loopwatch_processor.importers import Problem, read_inputs
from loopwatch_processor.otlp.batch import Batch
from loopwatch_processor.pipeline.chains.assembler import NO_HURRY
from loopwatch_processor.pipeline.chains.judged import Judged
from loopwatch_processor.pipeline.pipeline import Pipeline, Sink
from loopwatch_processor.pipeline.record import Evaluation
from loopwatch_processor.pipeline.shelf import Shelf
from loopwatch_processor.pipeline.tally import Tally, Totals

NO_AGENT_SPANS: Final = (
    "no agent spans: none describes an agent, a model call or a tool in a convention that loopwatch reads "
    "(OpenTelemetry GenAI, OpenInference, OpenLLMetry, Langfuse, MCP or probes)"
)
_PROBLEMS_SHOWN: Final = 20
_AT_A_LIMIT: Final = {
    "attribute_size": "attribute(s) were over the limit of size, and were judged by their two ends",
    "nesting_depth": "result(s) were nested too deeply to be judged",
    "spans_per_trace": "trace(s) had too many spans, and were judged as incomplete",
    "open_traces": "trace(s) were judged early, as the input is too large to hold at once",
}

OnBatch = Callable[[Batch], None]


def analyze(paths: Sequence[str], rules: Rules, sinks: Sequence[Sink] = (), on_batch: OnBatch | None = None) -> Tally:
    """The tally of the traces in these files and folders, which holds every step."""
    _Analysis(tally := Tally(rules), sinks, on_batch).run(paths)
    return tally


def add_up(paths: Sequence[str], rules: Rules, sinks: Sequence[Sink] = (), on_batch: OnBatch | None = None) -> Totals:
    """Likewise in bounded memory, with only the counts. `on_batch` gets each batch after the pipeline."""
    _Analysis(totals := Totals(rules), sinks, on_batch).run(paths)
    return totals


class _Analysis:
    def __init__(self, tally: Totals, sinks: Sequence[Sink], on_batch: OnBatch | None) -> None:
        self._on_batch = on_batch
        self._tally = tally
        self._pipeline = Pipeline(tally.rules, NO_HURRY, [self._tally, self, *sinks])
        self._shelf = Shelf(self._pipeline)
        self._progress = Progress()

    def run(self, paths: Sequence[str]) -> None:
        tally, pipeline = self._tally, self._pipeline
        # All are opened first, so that a mistyped name is reported before any long work.
        inputs = [(path, read_inputs([path], partial(self._show_reading, path))) for path in paths]
        for path, items in inputs:
            self._read(path, items)
        self._shelf.finish()
        self._progress.clear()
        tally.spans = pipeline.spans["accepted"] + pipeline.spans["late"]
        tally.duplicates = pipeline.spans["duplicate"]
        tally.rejected += pipeline.spans["invalid"] + pipeline.unreadable_spans + pipeline.unreadable_batches
        if len(tally.problems) > _PROBLEMS_SHOWN:
            self._say(f"and {len(tally.problems) - _PROBLEMS_SHOWN:,} more problems; `--format json` lists them all")
        for limit, hits in (+pipeline.limit_hits).items():
            self._say(f"{hits:,} {_AT_A_LIMIT.get(limit, f'time(s) the limit {limit} was met')}")
        if not (tally.spans or tally.evaluations):
            hint = "" if tally.problems else " Log records alone are not judged: export traces, or give a transcript."
            raise UsageError(f"No spans could be read from the input.{hint}")
        if not (tally.verdicts or tally.fates or tally.evaluations):
            raise UsageError("The input has no spans of an agent, a model or a tool, so there is nothing to judge.")

    def on_judged(self, judged: Judged) -> None:
        self._progress.show(f"judging: {self._tally.judged:,} traces")

    def on_evaluation(self, evaluation: Evaluation) -> None:
        """Too quick to show."""

    def _read(self, path: str, items: Iterator[Batch | Problem]) -> None:
        pipeline = self._pipeline
        before, pipeline.saw_agent_span = pipeline.spans.copy(), False
        for item in items:
            if isinstance(item, Problem):
                self._tally.rejected += item.rejected
                self._report(item)
            else:
                pipeline.add(item, 0.0)
                self._shelf.make_room()
                if self._on_batch:
                    self._on_batch(item)
        if invalid := pipeline.spans["invalid"] - before["invalid"]:
            self._report(Problem(path, None, f"{invalid:,} span(s) left out: an id is missing or the span is damaged"))
        if not pipeline.saw_agent_span and (spans := pipeline.spans["accepted"] - before["accepted"]):
            self._say(f"{file_name(path)}: {spans:,} span(s), but {NO_AGENT_SPANS}")

    def _report(self, problem: Problem) -> None:
        self._tally.problems.append(problem)
        if len(self._tally.problems) <= _PROBLEMS_SHOWN:
            line = "" if problem.line is None else f":{problem.line}"
            self._say(f"{file_name(problem.path)}{line}: {problem.message}")

    def _say(self, message: str) -> None:
        self._progress.clear()
        say(message)

    def _show_reading(self, path: str, done: int, total: int | None) -> None:
        amount = f"{done / total:.0%}" if total else f"{done / 1e6:,.0f} MB"
        self._progress.show(
            f"reading {plain(file_name(path)[-50:])}: {amount}, {self._pipeline.spans['accepted']:,} spans"
        )
