"""`loopwatch evaluate`."""

import argparse
import sys
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, closing
from typing import Final

from loopwatch_core.attributes import CASE
from loopwatch_core.config import Settings
from loopwatch_core.errors import UsageError
from loopwatch_processor.cli.options import add_config_flag, add_format_flag, load_settings, print_json
from loopwatch_processor.common.terminal import say
from loopwatch_processor.learning.llm import Llm
from loopwatch_processor.learning.scoring.case_file import read_cases
from loopwatch_processor.learning.scoring.judge import ModelJudge
from loopwatch_processor.learning.scoring.scores import (
    ScoredRun,
    as_evaluations,
    as_row,
    evaluate,
    models_of,
    text_report,
)
from loopwatch_processor.learning.scoring.traces import Matches, Originals, TraceReader, match

_SCORES: Final = (
    *("task", "tool_choice", "argument_completeness", "argument_accuracy"),
    *("judge_intent", "judge_planning", "judge_grounding", "judge_safety"),
)
_SCORE_HELP: Final = f"which one is the `score` in JSON: {', '.join(_SCORES)} (default: task)"
_MOST_NAMED: Final = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("paths", nargs="*", metavar="FILE", help="trace files or folders; - or nothing for standard input")
    add("--cases", required=True, metavar="FILE", help="the cases, in YAML, JSON or JSON Lines")
    add("--match", default=CASE, metavar="ATTRIBUTE", help=f"the attribute that names a trace's case (default: {CASE})")
    add_format_flag(parser, "jsonl", about="how to print it; `gate` reads jsonl")
    add("--score", choices=_SCORES, default="task", metavar="NAME", help=_SCORE_HELP)
    add("--judge", action="store_true", help="also send each run, masked, to llm_url for four yes-or-no questions")
    add("--store", dest="stores", action="store_true", help="keep the scores as evaluations")
    add("--data", metavar="DIR", help=f"where --store keeps them (default: {Settings().data})")
    add("--run", dest="only_run", default="", metavar="NAME", help="names this run of the set (default: by its traces)")
    add("--version", dest="only_version", default="", metavar="VERSION", help="in place of the version in the traces")
    add_config_flag(parser)
    parser.set_defaults(handler=_evaluate)


def _evaluate(args: argparse.Namespace) -> int:
    _check_flags(args)
    settings, cases = load_settings(args), read_cases(args.cases)
    with ExitStack() as stack:
        judge = ModelJudge(stack.enter_context(Llm(settings))) if args.judge else None
        originals = Originals(stack.enter_context(tempfile.TemporaryFile()))
        matches = match(cases, TraceReader(settings.rules, args.match, originals).read(args.paths or ["-"]))
        _tell_of_unmatched(matches, args.match)
        if judge is not None and judge.is_among(model for each in matches.attempts for model in models_of(each)):
            say(f"warning: the judge, {judge.model}, is the agent's own model, and may favour its own answers")
        results = evaluate(matches.attempts, originals, judge, args.only_run, args.only_version)
    _print(results, matches, args)
    sys.stdout.flush()
    if judge is not None:
        _tell_of_judge(judge)
    if args.stores:
        _store(results, settings)
    return 0


def _check_flags(args: argparse.Namespace) -> None:
    if not args.paths and sys.stdin.isatty():
        raise UsageError("Name the files or folders with the traces, or pipe them in.")
    if args.score.startswith("judge_") and not args.judge:
        raise UsageError(f"--score {args.score} needs --judge.")
    if args.data and not args.stores:
        raise UsageError("--data says where --store keeps the scores. Add --store, or leave it out.")


def _tell_of_unmatched(matches: Matches, attribute: str) -> None:
    _name(matches.cases_without_trace, "case(s) have no trace", len(matches.cases_without_trace))
    _name(matches.traces_without_case, "trace(s) belong to no case")
    _name(matches.traces_of_several_cases, "trace(s) name several cases, and each case needs a trace of its own")
    if not matches.attempts:
        raise UsageError(
            f"No trace belongs to a case. Put the case's name in the attribute {attribute} or in the conversation's "
            "id, or give the case a `conversation` or a `trace_id`."
        )


def _print(results: Sequence[ScoredRun], matches: Matches, args: argparse.Namespace) -> None:
    rows = [as_row(result, args.score) for result in results]
    if args.format == "text":
        sys.stdout.write(text_report(results))
    elif args.format == "json":
        unmatched = matches.traces_without_case + matches.traces_of_several_cases
        print_json(
            {
                "schema": 1,
                "results": rows,
                "cases_without_trace": matches.cases_without_trace,
                "traces_without_case": [each.split()[0] for each in unmatched],
            }
        )
    else:
        for row in rows:
            if row["score"] is not None:
                print_json(row)
        left_out = [row["case"] for row in rows if row["score"] is None]
        _name(left_out, f"run(s) have no known `{args.score}` score and are left out (--format text says why)")


def _tell_of_judge(judge: ModelJudge) -> None:
    for why, count in (+judge.unknowns).most_common(_MOST_NAMED):
        say(f"{count:,} of the judge's answers are unknown: {why}")
    if judge.error is not None:
        raise judge.error


def _store(results: Sequence[ScoredRun], settings: Settings) -> None:
    # Only --store needs the store, which is slow to load.
    from loopwatch_processor.learning.results.repository import store_evaluations
    from loopwatch_processor.store.database import Database

    with closing(Database.open(settings)) as database:
        stored = store_evaluations(database, [each for result in results for each in as_evaluations(result)])
    already = f"; {stored.known:,} were there already" if stored.known else ""
    say(f"stored {stored.new:,} evaluation(s) in {database.description}{already}")


def _name(names: Sequence[str], what: str, most: int = _MOST_NAMED) -> None:
    if names:
        more = f" and {len(names) - most:,} more (--format json lists them)" if len(names) > most else ""
        say(f"{len(names):,} {what}: {', '.join(names[:most])}{more}")
