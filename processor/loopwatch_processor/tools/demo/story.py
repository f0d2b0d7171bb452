"""Runs the agent healthy, with faults and then under `enforce`, against a real processor."""

import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from pathlib import Path
from subprocess import PIPE
from typing import Final, Literal, NamedTuple

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Status

from loopwatch_core.config import Settings
from loopwatch_core.config.tool_rules import Rules
from loopwatch_core.errors import UsageError
from loopwatch_core.model.findings import rank
from loopwatch_processor.common import health
from loopwatch_processor.common.codes import is_tag, title
from loopwatch_processor.common.health import health_figures
from loopwatch_processor.common.terminal import table
from loopwatch_processor.common.wording import counted, percent
from loopwatch_processor.incidents.detection import Detection
from loopwatch_processor.incidents.model import Incident
from loopwatch_processor.incidents.repository import Incidents
from loopwatch_processor.otlp.batch import BatchKind
from loopwatch_processor.report.as_html import html_report
from loopwatch_processor.serve.child import ChildProcessor, Scrape, clean_environment
from loopwatch_processor.store.rows import Filter
from loopwatch_processor.store.schema import incident_slices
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


@contextmanager
def _agents(
    settings: Mapping[str, str], directory: str, seconds: float = 0
) -> Iterator[dict[Period, "subprocess.Popen[str]"]]:
    """One for each period, which spreads its tickets over that many seconds. They load side by side, and then wait."""
    with ExitStack() as stack:
        agents = {}
        for period in INTRODUCTIONS:
            own = {
                "LOOPWATCH_MODE": "enforce" if period == "enforced" else "observe",
                "LOOPWATCH_ROUTES": "retriever=router",
                "OTEL_SERVICE_NAME": "support-demo",
                "OTEL_RESOURCE_ATTRIBUTES": f"service.version={period},deployment.environment.name=demo",
            }
            world = "healthy" if period == "healthy" else "faulty"
            agent = "-m", "loopwatch_processor.tools.demo.agent", world, str(TICKETS), str(seconds), "wait"
            command = sys.executable, "-m", "loopwatch_processor", "run", "--", sys.executable, *agent
            environment = clean_environment() | own | dict(settings)
            agents[period] = stack.enter_context(
                subprocess.Popen(
                    command, cwd=directory, env=environment, stdin=PIPE, stdout=PIPE, stderr=PIPE, text=True
                )
            )
        yield agents


def _run_period(period: Period, agent: "subprocess.Popen[str]") -> tuple[int, str]:
    """How many tickets were answered correctly, and what the agent logged."""
    print(INTRODUCTIONS[period], flush=True)
    right_answers, logged = agent.communicate("\n")
    if agent.returncode:
        raise RuntimeError(f"The demo's agent failed:\n{logged}")
    return int(right_answers), logged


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
        _agents({"LOOPWATCH_ENDPOINT": processor.grpc}, directory) as agents,
    ):
        measured = {period: _measure(period, agent, processor) for period, agent in agents.items()}
        print("", *comparison(measured, error_spans(Path(directory))), sep="\n", flush=True)
        with Store.open(Settings(data=directory)) as store:
            incidents = _incidents(store)
            print("", *_incident_lines(incidents), *_without_incident(measured, incidents), sep="\n")
            if report is not None:
                _write(report, html_report(store, version="faulty", incidents=incidents))
                print(f"\nFollow each one to its break in {report.resolve().as_uri()}")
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
    with (
        tempfile.TemporaryDirectory(prefix="loopwatch-demo-") as directory,
        _agents(reach, directory, _SECONDS_FOR_GRAPHS) as agents,
    ):
        for period, agent in agents.items():
            right_answers, logged = _run_period(period, agent)
            sys.stderr.write(logged)  # such as that the endpoint does not answer
            print(f"  {right_answers} right answers", flush=True)


def _measure(period: Period, agent: "subprocess.Popen[str]", processor: ChildProcessor) -> Measured:
    before = processor.scrape()
    right_answers, _ = _run_period(period, agent)
    after = processor.wait_for(lambda scrape: scrape.total("loopwatch_runs_total", version=period) >= TICKETS)
    return Measured(right_answers, before, after)


def _incidents(store: Store) -> list[Incident]:
    """Once every run is stored and tested. The oldest comes first."""
    deadline = time.monotonic() + _PATIENCE
    while time.monotonic() < deadline and _stored_runs(store) < TICKETS * len(INTRODUCTIONS):
        time.sleep(0.05)
    while time.monotonic() < deadline and _has_untested(store):
        Detection(store.database, Rules()).catch_up()  # as a second replica would, to save waiting for the next round
    return sorted(Incidents(store.database).find(), key=lambda incident: incident.began)


def _has_untested(store: Store) -> bool:
    with store.database.read() as connection:
        return connection.execute(incident_slices.select().limit(1)).first() is not None


def _incident_lines(incidents: Sequence[Incident]) -> list[str]:
    lines = [f"With no threshold set, the processor opened {counted(len(incidents), 'incident')}:"]
    for incident in incidents:
        since = "".join(f", since {each.what} {each.after}" for each in incident.changed[:1])
        after = f", after {incident.caught}" if incident.caught else ""
        lines.append(f"  {incident.step}: {incident.summary}{since}{after}")
    return lines


def _without_incident(measured: Mapping[Period, Measured], incidents: Sequence[Incident]) -> list[str]:
    """The steps with a new finding that no incident tells of."""
    before, after = (
        measured[period].counts("loopwatch_findings_total", ("code", "step")) for period in ("healthy", "faulty")
    )
    told = {step for incident in incidents for step in incident.steps}
    steps = sorted({step for code, step in +after if not (before[code, step] or is_tag(code))} - told)
    return [f"{step} has findings, and too few runs so far to rule out chance." for step in steps]


def _write(path: Path, page: str) -> None:
    try:
        path.write_text(page, encoding="utf-8")
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror}.") from error


def _stored_runs(store: Store) -> int:
    return sum(count.total for count in store.totals(Filter(), ["run"]))


def _stay(processor: ChildProcessor, directory: str) -> None:
    print(f"\nThe page is at {processor.web}/ until you press Ctrl-C. In another terminal, try:")
    print(f"  loopwatch incidents --data {directory}")
    print(f"  loopwatch findings --data {directory}")
    print(f"  loopwatch diff --data {directory} --baseline-version healthy --candidate-version faulty", flush=True)
    stopping: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda number, _: stopping.append(number))
    while not stopping and processor.process.poll() is None:
        time.sleep(0.2)
