"""What the metrics say of the demo's three periods."""

import shutil
from collections import Counter, defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Status

from loopwatch_core import health
from loopwatch_core.findings import rank
from loopwatch_processor.batch import BatchKind
from loopwatch_processor.codes import is_tag, title
from loopwatch_processor.demo.periods import TICKETS, Period
from loopwatch_processor.figures import health_figures
from loopwatch_processor.journal import Journal
from loopwatch_processor.serve.child import Scrape
from loopwatch_processor.terminal import table
from loopwatch_processor.wording import percent

_HEADINGS = "before", "after", "enforced"
_BLANK = "", "", ""


class Measured(NamedTuple):
    """One period of the story. Its counts are the difference between two scrapes."""

    right_answers: int
    before: Scrape
    after: Scrape

    def counts(self, metric: str, by: tuple[str, ...], **labels: str) -> Counter[tuple[str, ...]]:
        counts: Counter[tuple[str, ...]] = Counter()
        for scrape, sign in ((self.after, 1), (self.before, -1)):
            for sample in scrape.select(metric, **labels):
                counts[tuple(sample.labels[name] for name in by)] += sign * int(sample.value)
        return counts

    def by(self, metric: str, label: str, **labels: str) -> dict[str, int]:
        return {key[0]: count for key, count in self.counts(metric, (label,), **labels).items()}


def error_spans(directory: Path) -> dict[str, str]:
    """What a trace backend would show in red, from the spans as the agent sent them."""
    journal = Journal(shutil.copytree(directory / "journal", directory / "copy"))  # the processor holds its own
    reader = journal.reader(0)
    statuses: dict[str, Counter[bool]] = defaultdict(Counter)
    while entry := reader.next(timeout=0):
        request = ExportTraceServiceRequest.FromString(
            entry.batch.payload if entry.batch.kind is BatchKind.TRACES else b""
        )
        for spans in request.resource_spans:
            period = next(
                field.value.string_value for field in spans.resource.attributes if field.key == "service.version"
            )
            for scope in spans.scope_spans:
                calls = (span for span in scope.spans if span.name.startswith(("execute_tool", "invoke_agent", "chat")))
                statuses[period].update(span.status.code == Status.STATUS_CODE_ERROR for span in calls)
    journal.close()
    return {period: f"{counts[True]} of {counts.total()}" for period, counts in statuses.items()}


def comparison(measured: Mapping[Period, Measured], errors: Mapping[str, str]) -> list[str]:
    periods = list(measured.values())
    figures = list(map(_figures, periods))
    rows = [
        ("", *_HEADINGS),
        ("Right answers, which production cannot see", *(f"{each.right_answers} of {TICKETS}" for each in periods)),
        ("", *_BLANK),
        ("What span status alone shows", *_BLANK),
        ("  agent, model and tool spans with ERROR", *(errors[period] for period in measured)),
        ("", *_BLANK),
        ("What loopwatch shows, read from /metrics", *_BLANK),
        *((f"  {name.replace('_', ' ')}", *(percent(each[name].rate) for each in figures)) for name in figures[0]),
    ]
    gain = measured["enforced"].right_answers - measured["faulty"].right_answers
    return [
        *table(rows, "<>>>"),
        "",
        *_findings(periods),
        "",
        f"Under enforce, silent failures reach the model, which tries again: {gain:+} right answers.",
        "The filter, the lost writes and the wrong edge still need a fix.",
    ]


def _figures(period: Measured) -> dict[str, health.Figure]:
    missing = period.counts("loopwatch_signals_missing_total", ()).total()
    tools, writes = (period.by("loopwatch_steps_total", "outcome", kind=kind) for kind in ("tool", "memory_write"))
    return health_figures(
        period.by("loopwatch_signals_total", "delivery"), missing, 0, tools=tools, memory_writes=writes
    )


def _findings(periods: list[Measured]) -> list[str]:
    counts = [period.counts("loopwatch_findings_total", ("code", "agent", "step")) for period in periods]
    rows: list[tuple[str, ...]] = [("Findings", "where", *_HEADINGS)]
    for key in sorted({key for each in counts for key in each}, key=lambda key: (rank(key[0]), key)):
        code, agent, step = key
        if not is_tag(code):
            rows.append((f"  {title(code)}", f"{agent} / {step}", *(str(each[key]) for each in counts)))
    return table(rows, "<<>>>")
