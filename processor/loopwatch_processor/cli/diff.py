"""`loopwatch diff`."""

import argparse
import sys
import time
from pathlib import Path
from typing import Any

from loopwatch_core.errors import UsageError
from loopwatch_processor.cli.options import add_filters, add_store_flags, load_settings, open_store, print_json
from loopwatch_processor.common import periods
from loopwatch_processor.compare.comparison import Comparison
from loopwatch_processor.compare.question import PARAMETERS, Question, answer, answer_between, answer_within
from loopwatch_processor.compare.render import json_diff, text_diff
from loopwatch_processor.compare.sources import Traces
from loopwatch_processor.pipeline.analysis import add_up

_EXAMPLES = """examples:
  loopwatch diff                            what has changed of late in the store
  loopwatch diff yesterday today            two periods; also 2h..1h 1h..now
  loopwatch diff --at 14:30                 before and after a moment
  loopwatch diff --baseline-version 1.4 --candidate-version 1.5
  loopwatch diff good.jsonl bad.jsonl       two trace files, or two folders
  loopwatch diff traces/                    what changed within one set of traces"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = _EXAMPLES
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    add = parser.add_argument
    add("sides", nargs="*", metavar="SIDE", help="the baseline, then the candidate: each a period, a file or a folder")
    for side in ("baseline", "candidate"):
        add(f"--{side}", nargs="+", action="extend", default=[], metavar="SIDE", help=f"the {side}, or its files")
    add("--at", metavar="TIME", help="compare what follows this time with the week before it")
    for name, metavar in (("version", "VERSION"), ("policy", "NAME@VERSION")):
        for side in ("baseline", "candidate"):
            add(f"--{side}-{name}", metavar=metavar, help=f"the {side} is the runs of this {name}")
    add_filters(parser, "service", "environment", "agent", "tool")
    add("--fail-on-worse", action="store_true", help="exit with 1 if anything changed for the worse")
    add_store_flags(parser)
    parser.set_defaults(handler=_diff)


def _diff(args: argparse.Namespace) -> int:
    found = _comparison(args)
    if args.format == "json":
        print_json(json_diff(found))
    else:
        sys.stdout.write(text_diff(found))
    return int(args.fail_on_worse and found.is_worse)


def _comparison(args: argparse.Namespace) -> Comparison:
    now = time.time_ns()
    asked: dict[str, Any] = {name: getattr(args, f"only_{name}", getattr(args, name, None)) for name in PARAMETERS}
    traces, old, new = _operands(args, now)
    if _are_files(old, now) | _are_files(new, now):
        if traces or not (_are_files(old, now) and _are_files(new, now)):
            raise UsageError("Give trace files for both the baseline and the candidate, or periods for both.")
        asked.update(baseline=None, candidate=None)
        question = Question(**asked)
        return answer_between((_read(old, args), _read(new, args)), (_label(old), _label(new)), question)
    asked.update(baseline=" ".join(old) or None, candidate=" ".join(new) or None)
    question = Question(**asked)
    if traces:
        return answer_within(_read(traces, args), question, now)
    with open_store(args) as store:
        return answer(store, question, now)


def _operands(args: argparse.Namespace, now: int) -> tuple[list[str], list[str], list[str]]:
    """Trace files that stand in for the store, the baseline, and the candidate."""
    sides, flagged = args.sides, args.baseline or args.candidate
    if len(sides) > 2 or (len(sides) == 2 and flagged):
        raise UsageError("Give two sides. For several files on a side, use --baseline FILE... --candidate FILE...")
    if len(sides) == 2:
        return [], sides[:1], sides[1:]
    if not sides or _are_files(sides, now):
        return sides, args.baseline, args.candidate
    if args.candidate:
        raise UsageError("The candidate is given twice. Name the other side with --baseline.")
    return [], args.baseline, sides


def _are_files(words: list[str], now: int) -> bool:
    """What names a file is a file, even if it reads as a period too."""
    if not words:
        return False
    if any(word == "-" or _exists(word) for word in words):
        return True
    try:
        periods.period(" ".join(words), now)
    except UsageError as error:
        raise UsageError(f"There is no such file, and {error}") from error
    return False


def _exists(word: str) -> bool:
    try:
        return bool(word) and Path(word).exists()
    except OSError as error:
        raise UsageError(f"Cannot read {word[:200]}: {error.strerror}.") from error


def _read(paths: list[str], args: argparse.Namespace) -> Traces:
    rules = load_settings(args).rules
    traces = Traces()
    add_up(paths, rules, [traces])
    return traces


def _label(paths: list[str]) -> str:
    return paths[0] + (f" and {len(paths) - 1} more" if len(paths) > 1 else "")
