"""`loopwatch gate`."""

import argparse
import os
import sys
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING

from loopwatch_core.config import Settings
from loopwatch_core.errors import UsageError
from loopwatch_processor.cli.options import add_store_flags, load_settings, number, print_json, scale
from loopwatch_processor.learning.gate import render
from loopwatch_processor.learning.gate.checks import GateLimits
from loopwatch_processor.learning.gate.gating import GateRequest, Gating, is_stored

if TYPE_CHECKING:
    from loopwatch_processor.store.database import Database


def add_arguments(parser: argparse.ArgumentParser) -> None:
    files = "Files are JSON Lines or CSV with `case` and `score`; several files are several runs."
    parser.description = f"{parser.description} {files}"
    add = parser.add_argument
    for side, when in (("baseline", "before"), ("candidate", "after")):
        stored = "or, from the store, version:VERSION or policy:NAME@VERSION"
        add(f"--{side}", required=True, nargs="+", action="extend", metavar="FILE", help=f"results {when} it; {stored}")
    add("--junit", metavar="FILE", help="also write the verdict as JUnit XML")
    add("--markdown", metavar="FILE", help="also write the verdict as Markdown")
    add_store_flags(parser)
    add = parser.add_argument_group("the rules").add_argument
    add("--no-worse", action="store_true", help="ask for the absence of a loss, not for a gain")
    add("--margin", type=_margin, metavar="POINTS", help="a loss that --no-worse must rule out, even if it sees none")
    add("--max-cost-rise", type=_percent, metavar="PERCENT", help="in tokens, and in turns (default: 20)")
    add(
        "--reset-golden", action="store_true", help="judge golden cases by the baseline; if accepted, forget their past"
    )
    add = parser.add_argument_group("the input").add_argument
    add("--evaluation", metavar="NAME", help="which one, of several; the store keeps golden cases under it")
    add("--service", dest="only_service", metavar="NAME", help="whose results these are")
    add("--scale", type=scale, metavar="N", help="the highest possible score (default: 1, 5, 10 or 100, by the scores)")
    add("--traces", nargs="+", action="extend", metavar="FILE", help="the runs' traces, to find ignored failures")
    add("--changed", action="append", metavar="THING", help="what the candidate changes; may be repeated")
    add = parser.add_argument_group("the record").add_argument
    add("--baseline-name", metavar="NAME", help="what to call it (default: its policy, version or file)")
    add("--candidate-name", metavar="NAME", help="the same; NAME@VERSION counts for `loopwatch policy promote`")
    add("--no-record", action="store_true", help="leave the store as it is")
    parser.set_defaults(handler=_gate)


def _gate(args: argparse.Namespace) -> int:
    request, settings = _request(args), load_settings(args)
    with ExitStack() as stack:
        may_create = not (args.no_record or any(map(is_stored, args.baseline + args.candidate)))
        database = _store_if_any(settings, args.data is not None, may_create)
        if database is not None:
            stack.enter_context(closing(database))
        gating = Gating(request, settings.rules, database)
        verdict = gating.decide()
        for path, as_report in ((args.junit, render.as_junit), (args.markdown, render.as_markdown)):
            if path:
                _write(path, as_report(verdict))
        if not args.no_record:
            gating.record(verdict)
    if args.format == "json":
        print_json(render.as_json(verdict))
    else:
        sys.stdout.write(render.as_text(verdict))
    return 0 if verdict.accepted else 1


def _request(args: argparse.Namespace) -> GateRequest:
    if args.margin is not None and not args.no_worse:
        raise UsageError("--margin goes with --no-worse.")
    inputs = {os.path.realpath(path) for path in (*args.baseline, *args.candidate)}
    if clash := next((path for path in (args.junit, args.markdown) if path and os.path.realpath(path) in inputs), None):
        raise UsageError(f"{clash} holds results, and the report would overwrite them.")
    given = {"margin": args.margin, "cost_rise": args.max_cost_rise}
    return GateRequest(
        args.baseline,
        args.candidate,
        GateLimits(args.no_worse, **{name: value for name, value in given.items() if value is not None}),
        baseline_name=args.baseline_name,
        candidate_name=args.candidate_name,
        evaluation=args.evaluation,
        service=args.only_service,
        scale=args.scale,
        reset_golden=args.reset_golden,
        traces=args.traces or (),
        changed=args.changed or (),
    )


def _store_if_any(settings: Settings, by_flag: bool, may_create: bool) -> "Database | None":
    """A store is made only where the user has named one."""
    is_named = by_flag or settings.database_url is not None or settings.data != Settings().data
    folder = Path(settings.data).expanduser()
    if not (is_named or folder.is_dir()):
        return None
    from loopwatch_processor.store.database import FILE_NAME, Database  # two files need no SQLAlchemy

    create = is_named and may_create
    return Database.open(settings, create) if create or settings.database_url or (folder / FILE_NAME).exists() else None


def _write(path: str, text: str) -> None:
    try:
        target = Path(path).expanduser()
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_text(text, encoding="utf-8")
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror}.") from error


def _percent(text: str) -> float:
    if 0 < (given := number(text)) < 1 and not text.endswith("%"):
        raise argparse.ArgumentTypeError(f"{text!r} could be {given * 100:g}% or {given:g}%: write one of those")
    return given / 100


def _margin(text: str) -> float:
    if not 0.01 <= (points := number(text)) < 100:
        raise argparse.ArgumentTypeError(f"{text!r} is not above 0 and below 100 points")
    return points / 100
