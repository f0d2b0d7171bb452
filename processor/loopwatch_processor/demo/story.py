"""Runs the agent healthy, with faults and then under `enforce`, against a real processor."""

import signal
import tempfile
import time
from pathlib import Path
from typing import Final

from loopwatch_core.errors import UsageError
from loopwatch_core.settings import Settings
from loopwatch_processor.demo.figures import Measured, comparison, error_spans
from loopwatch_processor.demo.periods import INTRODUCTIONS, TICKETS, Period, check_frameworks, run_period
from loopwatch_processor.report.as_html import html_report
from loopwatch_processor.serve.child import ChildProcessor
from loopwatch_processor.store.rows import Filter
from loopwatch_processor.store.store import Store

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
