"""Runs the agent healthy and then with faults, against a real processor, and tells what the metrics say."""

import subprocess
import sys
import tempfile
from collections import Counter
from importlib.util import find_spec
from pathlib import Path
from typing import Final, NamedTuple

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Status

from loopwatch_core import health
from loopwatch_core.errors import UsageError
from loopwatch_core.findings import CATALOGUE, rank
from loopwatch_processor.batch import BatchKind
from loopwatch_processor.journal import Journal
from loopwatch_processor.report.as_text import percent
from loopwatch_processor.serve.child import ChildProcessor, Scrape, clean_environment
from loopwatch_processor.terminal import table

TICKETS: Final = 100
_FAULTS: Final = (
    "the orders API puts a notice before its JSON; the tool swallows the parse error and returns None",
    "a trim that saves tokens cuts the status field off long results",
    "a filter meant for card numbers eats every result that mentions a card",
    "the notes index fills up, and the write dies inside an `except`",
    'the retriever\'s "nothing found" goes on to the support agent instead of back to the router',
)


class Half(NamedTuple):
    """One half of the story. Its counts are the difference between two scrapes."""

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


def tell() -> int:
    if not (find_spec("langgraph") and find_spec("langchain")):
        raise UsageError("The demo needs LangGraph. In a clone, run `make demo`, or `pip install '.[demo]'` first.")
    print(f"A LangGraph support agent answers {TICKETS} tickets, twice. The model and the prompts do not change.")
    with tempfile.TemporaryDirectory(prefix="loopwatch-demo-") as directory:
        with ChildProcessor(Path(directory), "--data", directory) as processor:
            print(
                "The first time the carrier is flaky, but the agent hears of each failure and tries again.", flush=True
            )
            healthy = _run_half("healthy", processor, directory)
            print("The second time:", *(f"  - {fault}" for fault in _FAULTS), sep="\n", flush=True)
            faulty = _run_half("faulty", processor, directory)
        errors = _error_spans(Path(directory) / "journal")
    print("", *_comparison(healthy, faulty, errors), "", *_findings(healthy, faulty), sep="\n")
    print("\nNext, your own agent: `loopwatch serve`, then `loopwatch run -- python app.py`.")
    return 0


def _run_half(half: str, processor: ChildProcessor, directory: str) -> Half:
    before = processor.scrape()
    settings = {
        "LOOPWATCH_ENDPOINT": processor.grpc,
        "LOOPWATCH_ROUTES": "retriever=router",
        "OTEL_SERVICE_NAME": "support-demo",
        "OTEL_RESOURCE_ATTRIBUTES": f"service.version={half}",
    }
    agent = sys.executable, "-m", "loopwatch_processor.demo.agent", half, str(TICKETS)
    command = sys.executable, "-m", "loopwatch_processor", "run", "--", *agent
    done = subprocess.run(command, cwd=directory, env=clean_environment() | settings, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"The demo's agent failed:\n{done.stderr}")
    after = processor.wait_for(lambda scrape: scrape.total("loopwatch_runs_total", version=half) >= TICKETS)
    return Half(int(done.stdout), before, after)


def _error_spans(directory: Path) -> dict[str, str]:
    """What a trace backend would show in red, from the spans as the agent sent them."""
    journal = Journal(directory)
    reader = journal.reader(0)
    statuses: dict[str, Counter[bool]] = {"healthy": Counter(), "faulty": Counter()}
    while entry := reader.next(timeout=0):
        request = ExportTraceServiceRequest.FromString(
            entry.batch.payload if entry.batch.kind is BatchKind.TRACES else b""
        )
        for spans in request.resource_spans:
            half = next(
                field.value.string_value for field in spans.resource.attributes if field.key == "service.version"
            )
            for scope in spans.scope_spans:
                calls = (span for span in scope.spans if span.name.startswith(("execute_tool", "invoke_agent", "chat")))
                statuses[half].update(span.status.code == Status.STATUS_CODE_ERROR for span in calls)
    journal.close()
    return {half: f"{counts[True]} of {counts.total()}" for half, counts in statuses.items()}


def _comparison(healthy: Half, faulty: Half, errors: dict[str, str]) -> list[str]:
    halves = healthy, faulty
    figures = [_figures(half) for half in halves]
    rows = [
        ("", "before", "after"),
        ("Right answers, which production cannot see", *(f"{half.right_answers} of {TICKETS}" for half in halves)),
        ("", "", ""),
        ("What span status alone shows", "", ""),
        ("  agent, model and tool spans with ERROR", errors["healthy"], errors["faulty"]),
        ("", "", ""),
        ("What loopwatch shows, read from /metrics", "", ""),
        *((f"  {name}", *(percent(each[name].rate) for each in figures)) for name in figures[0]),
    ]
    return table(rows, "<>>")


def _figures(half: Half) -> dict[str, health.Figure]:
    missing = half.counts("loopwatch_signals_missing_total", ()).total()
    tools, writes = (half.by("loopwatch_steps_total", "outcome", kind=kind) for kind in ("tool", "memory_write"))
    return {
        "feedback return rate": health.return_rate(half.by("loopwatch_signals_total", "delivery"), missing),
        "tool success rate": health.success_rate(tools, health.TOOL_SUCCESS_FLOOR),
        "memory write success rate": health.success_rate(writes, health.MEMORY_WRITE_FLOOR),
    }


def _findings(healthy: Half, faulty: Half) -> list[str]:
    before, after = (half.counts("loopwatch_findings_total", ("code", "agent", "step")) for half in (healthy, faulty))
    rows = [("Findings", "where", "before", "after")]
    for key in sorted(before | after, key=lambda key: (rank(key[0]), key)):
        code, agent, step = key
        if CATALOGUE[code].severity != "info":
            rows.append((f"  {code} {CATALOGUE[code].name}", f"{agent} / {step}", str(before[key]), str(after[key])))
    return table(rows, "<<>>")
