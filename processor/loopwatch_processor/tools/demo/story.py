"""Runs the agent healthy, with faults and then under `enforce`, against a real processor."""

import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Final, Literal, NamedTuple

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Status

from loopwatch_core.config import Settings
from loopwatch_core.errors import UsageError
from loopwatch_core.model.findings import rank
from loopwatch_processor.common import health
from loopwatch_processor.common.codes import is_tag, title
from loopwatch_processor.common.health import health_figures
from loopwatch_processor.common.terminal import table
from loopwatch_processor.common.wording import percent
from loopwatch_processor.otlp.batch import BatchKind
from loopwatch_processor.report.as_html import html_report
from loopwatch_processor.serve.child import ChildProcessor, Scrape, clean_environment
from loopwatch_processor.store.rows import Filter
from loopwatch_processor.store.store import Store
from loopwatch_processor.transport.journal import Journal

TICKETS: Final = 100

# Also the agent's version in that period. `enforced` has the same faults as `faulty`.
Period = Literal["healthy", "faulty", "enforced"]

_FAULTS: Final = (
    "the orders API puts a notice before its JSON; the tool swallows the parse error and returns None",
    "a trim that saves tokens cuts the status field off long results",
    "a filter meant for card numbers eats every result that mentions a card",
    "the notes index fills up, and the write dies inside an `except`",
    'the retriever\'s "nothing found" goes on to the support agent instead of back to the router',
)
INTRODUCTIONS: Final[dict[Period, str]] = {
    "healthy": "Before: the carrier is flaky, but the agent hears of each failure and tries again.",
    "faulty": "\n".join(["After:", *(f"  - {fault}" for fault in _FAULTS)]),
    "enforced": "Enforced: the same faults, with LOOPWATCH_MODE=enforce.",
}


def check_frameworks() -> None:
    if not (find_spec("langgraph") and find_spec("langchain")):
        raise UsageError("The demo needs LangGraph. In a clone, run `make demo`, or `pip install '.[demo]'` first.")


def run_period(period: Period, settings: Mapping[str, str], directory: str, seconds: float = 0) -> int:
    """Spreads the tickets over that many seconds, and says how many were answered correctly."""
    print(INTRODUCTIONS[period], flush=True)
    own = {
        "LOOPWATCH_MODE": "enforce" if period == "enforced" else "observe",
        "LOOPWATCH_ROUTES": "retriever=router",
        "OTEL_SERVICE_NAME": "support-demo",
        "OTEL_RESOURCE_ATTRIBUTES": f"service.version={period},deployment.environment.name=demo",
    }
    world = "healthy" if period == "healthy" else "faulty"
    agent = sys.executable, "-m", "loopwatch_processor.tools.demo.agent", world, str(TICKETS), str(seconds)
    command = sys.executable, "-m", "loopwatch_processor", "run", "--", *agent
    environment = clean_environment() | own | dict(settings)
    done = subprocess.run(command, cwd=directory, env=environment, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"The demo's agent failed:\n{done.stderr}")
    for line in done.stderr.splitlines() if seconds else ():  # such as that the endpoint does not answer
        print(line, file=sys.stderr)
    return int(done.stdout)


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


_OPENING: Final = (
    f"A LangGraph support agent answers {TICKETS} tickets, three times. Its model and prompts never change."
)
_NEXT: Final = (
    "Next, your own agent: `pip install .` into its environment, "
    "then `loopwatch serve` and `loopwatch run -- python app.py`."
)
_SECONDS_FOR_GRAPHS: Final = 180.0
_PATIENCE: Final = 60.0


def tell(report: Path | None, keep: bool) -> None:
    check_frameworks()
    print(_OPENING)
    with (
        tempfile.TemporaryDirectory(prefix="loopwatch-demo-") as directory,
        ChildProcessor(Path(directory), "--data", directory) as processor,
    ):
        measured = {period: _measure(period, processor, directory) for period in INTRODUCTIONS}
        print("", *comparison(measured, error_spans(Path(directory))), sep="\n")
        if report is not None:
            _write_report(directory, report)
            print(f"\nFollow a chain to its break in {report.resolve().as_uri()}")
        print(f"\n{_NEXT}", flush=True)
        if keep:
            _stay(processor, directory)


def send(settings: Settings) -> None:
    """To a processor that is running, slowly enough that graphs show each period."""
    check_frameworks()
    given = {"LOOPWATCH_ENDPOINT": settings.endpoint, "LOOPWATCH_TOKEN": settings.token}
    given["LOOPWATCH_TLS_CA"] = settings.tls_ca and str(Path(settings.tls_ca).expanduser().resolve())
    reach = {name: value for name, value in given.items() if value}
    print(f"{_OPENING} Each time takes {_SECONDS_FOR_GRAPHS / 60:g} minutes.")
    with tempfile.TemporaryDirectory(prefix="loopwatch-demo-") as directory:
        for period in INTRODUCTIONS:
            print(f"  {run_period(period, reach, directory, _SECONDS_FOR_GRAPHS)} right answers", flush=True)


def _measure(period: Period, processor: ChildProcessor, directory: str) -> Measured:
    before = processor.scrape()
    right_answers = run_period(period, {"LOOPWATCH_ENDPOINT": processor.grpc}, directory)
    after = processor.wait_for(lambda scrape: scrape.total("loopwatch_runs_total", version=period) >= TICKETS)
    return Measured(right_answers, before, after)


def _write_report(directory: str, path: Path) -> None:
    deadline = time.monotonic() + _PATIENCE
    with Store.open(Settings(data=directory)) as store:
        while _stored_runs(store) < TICKETS * len(INTRODUCTIONS) and time.monotonic() < deadline:
            time.sleep(0.1)
        page = html_report(store, version="faulty")
    try:
        path.write_text(page, encoding="utf-8")
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror}.") from error


def _stored_runs(store: Store) -> int:
    return sum(count.total for count in store.totals(Filter(), ["run"]))


def _stay(processor: ChildProcessor, directory: str) -> None:
    print(f"\nThe page is at {processor.web}/ until you press Ctrl-C. In another terminal, try:")
    print(f"  loopwatch findings --data {directory}")
    print(f"  loopwatch diff --data {directory} --baseline-version healthy --candidate-version faulty", flush=True)
    stopping: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda number, _: stopping.append(number))
    while not stopping and processor.process.poll() is None:
        time.sleep(0.2)
