"""`loopwatch analyze`."""

import argparse
import re
import sys

import msgspec

from loopwatch_core.errors import UsageError
from loopwatch_processor.cli.config import Commands, add_config_flag, load_settings


def add_parser(commands: Commands) -> None:
    about = "judge exported traces and print a report"
    formats = "OTLP JSON or protobuf, Jaeger and Tempo downloads, console output, or probe lines; gzipped or not"
    parser = commands.add_parser("analyze", help=about, description=f"{about.capitalize()}. It reads {formats}.")
    parser.add_argument("paths", nargs="*", metavar="FILE", help="files or folders; - or nothing for standard input")
    parser.add_argument("--format", choices=("text", "json"), default="text", help="(default: text)")
    parser.add_argument(
        "--fail-on",
        action="append",
        default=[],
        metavar="CODE",
        help="exit with 1 if this finding occurs, such as FDB-008; may be repeated or comma-separated",
    )
    add_config_flag(parser)
    parser.set_defaults(handler=_analyze)


def _analyze(args: argparse.Namespace) -> int:
    from loopwatch_processor.report.analysis import analyze
    from loopwatch_processor.report.as_json import json_report
    from loopwatch_processor.report.as_text import text_report

    fail_on = _codes(args.fail_on)
    if not args.paths and sys.stdin.isatty():
        raise UsageError("Name the files or folders to analyse, or pipe traces in.")
    tally = analyze(args.paths or ["-"], load_settings(args).rules)
    if args.format == "json":
        sys.stdout.buffer.write(msgspec.json.encode(json_report(tally)) + b"\n")
    else:
        sys.stdout.write(text_report(tally))
    found = sorted(fail_on & {finding.code for _, finding in tally.findings})
    if found:
        print(f"loopwatch: found {', '.join(found)}", file=sys.stderr)
    return 1 if found else 0


def _codes(given: list[str]) -> set[str]:
    from loopwatch_core.findings import CATALOGUE

    codes = {code for text in given for code in re.split(r"[,\s]+", text.upper()) if code}
    if unknown := sorted(codes - CATALOGUE.keys()):
        raise UsageError(f"--fail-on: {unknown[0]} is not a finding. The codes are {', '.join(CATALOGUE)}.")
    return codes
