"""`loopwatch evaluate`."""

import argparse
import math
import shlex
import sys
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, closing
from typing import Final

from msgspec.structs import replace

from loopwatch_core.attributes import CASE
from loopwatch_core.config import Settings
from loopwatch_core.errors import UsageError
from loopwatch_core.model.findings import CATALOGUE
from loopwatch_processor.cli.options import add_config_flag, add_format_flag, load_settings, print_json
from loopwatch_processor.common.terminal import Progress, say
from loopwatch_processor.learning.llm import Llm
from loopwatch_processor.learning.scoring.case_file import as_case_file, read_cases, read_conversation, read_findings
from loopwatch_processor.learning.scoring.cases import Case, FindingAt
from loopwatch_processor.learning.scoring.judge import ModelJudge
from loopwatch_processor.learning.scoring.minimize import Minimizer
from loopwatch_processor.learning.scoring.scores import (
    WEIGHTS,
    ScoredRun,
    as_evaluations,
    as_row,
    evaluate,
    models_of,
    text_report,
)
from loopwatch_processor.learning.scoring.traces import CaseRun, Matches, Originals, TraceReader, findings_in, match
from loopwatch_processor.tools.launcher import stopping_on_termination

_SCORES: Final = (
    *("task", "overall", "tool_choice", "argument_completeness", "argument_accuracy"),
    *("judge_intent", "judge_planning", "judge_grounding", "judge_safety"),
)
_SCORE_HELP: Final = f"which one is the `score` in JSON: {', '.join(_SCORES)} (default: task)"
_MOST_NAMED: Final = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("paths", nargs="*", metavar="FILE", help="trace files or folders; - or nothing for standard input")
    add("--cases", metavar="FILE", help="the cases, in YAML, JSON or JSON Lines")
    add("--match", default=CASE, metavar="ATTRIBUTE", help=f"the attribute that names a trace's case (default: {CASE})")
    add_format_flag(parser, "jsonl", about="how to print it; `gate` reads jsonl")
    add("--score", choices=_SCORES, default="task", metavar="NAME", help=_SCORE_HELP)
    defaults = ",".join(f"{name}={weight:g}" for name, weight in WEIGHTS.items())
    add("--weights", type=_weights, default=WEIGHTS, metavar="LIST", help=f"of `overall` (default: {defaults})")
    add("--judge", action="store_true", help="also send each run, masked, to llm_url for four yes-or-no questions")
    add("--store", dest="stores", action="store_true", help="keep the scores as evaluations")
    add("--data", metavar="DIR", help=f"where --store keeps them (default: {Settings().data})")
    add("--run", dest="only_run", default="", metavar="NAME", help="names this run of the set (default: by its traces)")
    add("--version", dest="only_version", default="", metavar="VERSION", help="in place of the version in the traces")
    add_config_flag(parser)

    add = parser.add_argument_group("running your agent, whose tools really run").add_argument
    add("--program", type=_words, metavar="COMMAND", help="run this on each case's messages, and read no trace files")
    add("--minimize", metavar="FILE", help="shrink this failing conversation, and print it as a regression case")
    add("--finding", type=_findings, metavar="CODE[:STEP]", help="the one to keep (default: the most frequent)")
    parser.set_defaults(handler=_evaluate)


def _evaluate(args: argparse.Namespace) -> int:
    _check_flags(args)
    if args.minimize:
        return _minimize(args)
    settings, cases = load_settings(args), read_cases(args.cases)
    with ExitStack() as stack:
        judge = ModelJudge(stack.enter_context(Llm(settings))) if args.judge else None
        originals = Originals(stack.enter_context(tempfile.TemporaryFile()))
        if args.program:
            matches = _run_cases(cases, args, settings, originals)
        else:
            matches = match(cases, TraceReader(settings.rules, args.match, originals).read(args.paths or ["-"]))
        _tell_of_unmatched(matches, args.match)
        if judge is not None and judge.is_among(model for each in matches.attempts for model in models_of(each)):
            say(f"warning: the judge, {judge.model}, is the agent's own model, and may favour its own answers")
        results = evaluate(matches.attempts, originals, judge, args.only_run, args.only_version, args.weights)
    _print(results, matches, args)
    sys.stdout.flush()
    if judge is not None:
        _tell_of_judge(judge)
    if args.stores:
        _store(results, settings)
    return 0


def _run_cases(cases: Sequence[Case], args: argparse.Namespace, settings: Settings, originals: Originals) -> Matches:
    from loopwatch_processor.tools.case_runner import CaseRunner  # gRPC

    if lacking := [case.name for case in cases if not case.messages and not case.input]:
        raise UsageError(f"--program needs `messages` or `input` in each case, and {lacking[0]!r} has neither.")
    runner, matches, progress = CaseRunner(args.program, settings, args.config, originals), Matches(), Progress()
    with stopping_on_termination():
        for case in cases:
            progress.show(f"running: {case.name}")
            matches.attempts += [CaseRun(case, number, runner.run(case)) for number in range(case.repeat)]
    progress.clear()
    return matches


def _minimize(args: argparse.Namespace) -> int:
    from loopwatch_processor.tools.case_runner import CaseRunner, NoTraceError  # gRPC

    whole = read_conversation(args.minimize)
    whole = replace(whole, no_findings=args.finding or whole.no_findings)
    with tempfile.TemporaryFile() as file, stopping_on_termination():
        runner = CaseRunner(args.program, load_settings(args), args.config, Originals(file))

        def findings_of(case: Case) -> set[FindingAt]:
            try:
                findings = findings_in(runner.run(case))
            except NoTraceError as error:
                if _size(case) == _size(whole):
                    raise
                say(f"at {_size(case)}: {str(error).splitlines()[0]}")  # it may well need what was removed
                return set()
            return {found for found in findings if whole.no_findings or CATALOGUE[found.code].severity != "info"}

        result = Minimizer(whole, findings_of, lambda case: say(f"it still fails with {_size(case)}")).run()
    about = f"{result.finding} appeared in {result.hits} of {result.tries} run(s). Shrunk from {_size(whole)}."
    sys.stdout.write(as_case_file(result.case, about))
    early = " It was interrupted, so a smaller case may exist." * result.is_cut_short
    say(f"{about[:-1]} to {_size(result.case)}, in {result.runs} runs.{early}")
    return 0


def _size(case: Case) -> str:
    context = "" if case.context is None else f" and {len(case.context)} item(s) of context"
    return f"{len(case.messages)} message(s){context}"


def _weights(text: str) -> dict[str, float]:
    weights = dict(WEIGHTS)
    for name, _, number in (pair.partition("=") for pair in text.lower().replace(" ", "").strip(",").split(",")):
        if name not in WEIGHTS or not number.replace(".", "", 1).isdecimal() or math.isinf(float(number)):
            raise argparse.ArgumentTypeError(f"expected such as safety=10,intent=0, with any of {', '.join(WEIGHTS)}")
        weights[name] = float(number)
    return weights


def _words(text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from error


def _findings(text: str) -> tuple[FindingAt, ...]:
    try:
        return read_findings(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from error


def _check_flags(args: argparse.Namespace) -> None:
    if bool(args.cases) == bool(args.minimize):
        raise UsageError("Give either --cases FILE to score, or --minimize FILE to shrink a failing conversation.")
    if args.minimize and not args.program:
        raise UsageError('--minimize needs the command that runs your agent, as in: --program "python agent.py"')
    if args.minimize and (args.judge or args.stores):
        raise UsageError("--minimize scores nothing, so it cannot go with --judge or --store.")
    if args.finding and not args.minimize:
        raise UsageError("--finding is for --minimize. In a case, write `no_findings`.")
    if args.program and args.paths:
        raise UsageError("Give either trace files or --program. Put the program's whole command in quotes.")
    if not args.paths and not args.program and sys.stdin.isatty():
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
