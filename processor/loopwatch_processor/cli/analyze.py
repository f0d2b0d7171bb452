"""`loopwatch analyze`."""

import argparse
import sys
from contextlib import closing
from pathlib import Path
from typing import Final

from loopwatch_core.config import Settings
from loopwatch_core.errors import UsageError
from loopwatch_core.model.findings import CATALOGUE
from loopwatch_core.text.excerpts import encodable
from loopwatch_processor.cli.options import add_config_flag, add_format_flag, load_settings, print_json
from loopwatch_processor.common import limits
from loopwatch_processor.common.codes import codes_in
from loopwatch_processor.common.terminal import say
from loopwatch_processor.fleet.breakers.replay import FleetReplay
from loopwatch_processor.incidents.model import Incident
from loopwatch_processor.incidents.replay import IncidentReplay
from loopwatch_processor.pipeline.analysis import add_up
from loopwatch_processor.pipeline.pipeline import Sink
from loopwatch_processor.pipeline.tally import Totals
from loopwatch_processor.report.as_json import JsonReport
from loopwatch_processor.report.as_text import text_report
from loopwatch_processor.report.savings import savings
from loopwatch_processor.report.verdict_text import explain, verdict_text
from loopwatch_processor.serve.heap import collect_seldom

_LEFT_OUT = {
    "monitors": "run(s) were not tested for incidents: one hour has too many different steps. Do their names hold ids?",
    "tenants": "run(s) were tested for incidents only with their whole service: one hour has too many tenants",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    formats = "OTLP, the exports of tracing tools, message logs and coding agents' transcripts; gzipped or not"
    parser.description = f"{parser.description} It reads {formats}."
    parser.add_argument("paths", nargs="*", metavar="FILE", help="files or folders; - or nothing for standard input")
    add_format_flag(parser, "html", about="how to print it; html is one file for a browser")
    parser.add_argument(
        "--fail-on",
        action="append",
        default=[],
        metavar="CODE",
        help="exit with 1 if this finding occurs, such as FDB-008; may be repeated or comma-separated",
    )
    one = parser.add_argument_group("one result, in place of traces")
    one.add_argument(
        "--result", metavar="TEXT", help="say how this result would be judged, and why; - for standard input"
    )
    one.add_argument("--tool", metavar="NAME", help="the tool that returned it, whose name and settings count")
    add_config_flag(parser)
    parser.set_defaults(handler=_analyze)


def _analyze(args: argparse.Namespace) -> int:
    if args.result is not None or args.tool is not None:
        return _explain(args)
    fail_on = _codes(args.fail_on)
    if not args.paths and sys.stdin.isatty():
        raise UsageError("Name the files or folders to analyse, or pipe traces in.")
    if args.format == "html" and sys.stdout.isatty():
        raise UsageError("HTML goes to standard output. Send it to a file: add `> report.html`.")
    collect_seldom()
    tally = _REPORTS[args.format](args.paths or ["-"], load_settings(args))
    found = sorted(fail_on & tally.codes)
    if found:
        say(f"found {', '.join(found)}")
    return 1 if found else 0


def _explain(args: argparse.Namespace) -> int:
    if args.result is None or args.paths or args.fail_on or args.format == "html":
        raise UsageError("Give one result and no traces, as in: loopwatch analyze --tool get_order --result '[]'")
    result = sys.stdin.buffer.read().decode("utf-8-sig", "replace") if args.result == "-" else args.result
    about = explain(args.tool or "tool", encodable(result), load_settings(args).rules)
    if args.format == "json":
        print_json(about)
    else:
        sys.stdout.write(verdict_text(about))
    return 0


def _judge(paths: list[str], settings: Settings, *sinks: Sink) -> Totals:
    replay = FleetReplay(settings)
    tally = add_up(paths, settings.rules, [replay, *sinks])
    tally.fleet = replay.outcomes()
    return tally


def _incidents(replay: IncidentReplay) -> list[Incident]:
    before = limits.hits()
    incidents = replay.incidents()
    hits = limits.hits() - before
    for limit, consequence in _LEFT_OUT.items():
        if hits[limit]:
            say(f"{hits[limit]:,} {consequence}")
    return incidents


def _as_text(paths: list[str], settings: Settings) -> Totals:
    tally = _judge(paths, settings, replay := IncidentReplay(settings.rules))
    sys.stdout.write(text_report(tally, settings.mask, _incidents(replay)))
    return tally


def _as_json(paths: list[str], settings: Settings) -> Totals:
    with closing(JsonReport()) as report:
        tally = _judge(paths, settings, report, replay := IncidentReplay(settings.rules))
        report.write(sys.stdout.buffer, tally, _incidents(replay))
    return tally


def _as_html(paths: list[str], settings: Settings) -> Totals:
    # Only this format needs the store and the templates, which are slow to load.
    from loopwatch_processor.report.as_html import html_report
    from loopwatch_processor.store.sink import Scratch

    scratch = Scratch(settings.rules)
    tally = _judge(paths, settings, scratch.sink, replay := IncidentReplay(settings.rules))
    # Without their folders, which are of no use to whoever is sent the file.
    problems = [f"{Path(problem.path).name}: {problem.message}" for problem in tally.problems]
    with scratch.store() as store:
        report = html_report(
            store,
            settings.trace_url,
            savings(tally),
            problems,
            incidents=_incidents(replay),
            blind_spots=tally.blind_spots,
        )
    sys.stdout.buffer.write(report.encode())
    return tally


_REPORTS: Final = {"text": _as_text, "json": _as_json, "html": _as_html}


def _codes(given: list[str]) -> set[str]:
    codes = set(codes_in(given, "--fail-on"))
    if unknown := sorted(codes - CATALOGUE.keys()):
        raise UsageError(f"--fail-on: {unknown[0]} is not a finding. The codes are {', '.join(CATALOGUE)}.")
    return codes
