"""`loopwatch findings`."""

import argparse
import sys
import time
from pathlib import Path

from loopwatch_core.errors import UsageError
from loopwatch_processor.cli.options import (
    add_actions,
    add_filters,
    add_paging_flags,
    add_signature_flags,
    add_store_action,
    add_store_flags,
    load_settings,
    open_store,
    print_json,
    signer,
    tell_of_more,
)
from loopwatch_processor.common import periods
from loopwatch_processor.common.codes import codes_in, is_tag
from loopwatch_processor.common.terminal import say
from loopwatch_processor.common.wording import counted
from loopwatch_processor.incidents.operations import IncidentOperations
from loopwatch_processor.incidents.render import false_alarms_table, json_false_alarm
from loopwatch_processor.report.stored_text import findings_table, unknown_name, why_no_findings
from loopwatch_processor.store import as_json, erasure
from loopwatch_processor.store.finding_groups import finding_groups
from loopwatch_processor.store.rows import Filter
from loopwatch_processor.store.store import Store

_FILTERS = ("agent", "conversation", "service", "environment", "version", "policy")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_store_flags(parser)
    add_paging_flags(parser)
    parser.add_argument("--all", action="store_true", help="a line for each finding, also those that are `info`")
    filters = parser.add_argument_group("filters")
    add = filters.add_argument
    add("--code", action="append", default=[], help="such as FDB-008; may be repeated or comma-separated")
    add("--tool", metavar="NAME", help="only this tool, or any other step")
    add_filters(filters, *_FILTERS)
    add("--since", metavar="TIME", help="such as 2h (ago), today or 2026-03-01T14:30Z")
    add("--until", metavar="TIME", help="only what came before this")
    parser.set_defaults(handler=_findings)
    actions = add_actions(parser, required=False)
    about = "erase all that is kept of conversations, for good"
    add_store_action(actions, "erase", about, _erase, _add_conversations)

    about = "mark a kind of finding as wrong; with no code, list the marks"
    action = add_store_action(actions, "false-alarm", about, _false_alarm, _add_mark_flags)
    action.add_argument("marked", nargs="?", metavar="CODE", help="such as FDB-009")
    action.add_argument("--undo", action="store_true", help="take the mark back")
    add_signature_flags(action)


def _add_mark_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--tool", metavar="NAME", help="only at this tool, or any other step")
    add_filters(parser, "service", about="only in this {}")


def _findings(args: argparse.Namespace) -> int:
    since, until = periods.between(args.since, args.until, time.time_ns(), "--")
    names = {name: getattr(args, f"only_{name}") for name in _FILTERS}
    wanted = Filter(codes=codes_in(args.code, "--code"), step=args.tool, since=since, until=until, **names)
    with open_store(args) as store:
        if args.format == "text" and not (args.all or args.after):
            _print_groups(store, wanted, args.limit)
            return 0
        page = store.findings(wanted, args.limit, args.after)
        if args.format == "json":
            print_json([as_json.finding(found) for found in page.items])
        elif page.items:
            sys.stdout.write(findings_table(page.items))
        else:
            print("No more findings." if args.after else why_no_findings(store, wanted))
    tell_of_more(page.next)
    return 0


def _print_groups(store: Store, wanted: Filter, limit: int) -> None:
    groups = finding_groups(store, wanted)
    shown = [group for group in groups if wanted.codes or not is_tag(group.latest.labels.code)]
    if shown:
        sys.stdout.write(findings_table([each.latest for each in shown[:limit]], [each.total for each in shown]))
    elif groups:
        print("No findings but those that are `info`, such as a failure that the agent was told of. --all lists them.")
    else:
        print(why_no_findings(store, wanted))
    if len(shown) > limit:
        sys.stdout.flush()
        say(f"there are {len(shown) - limit:,} more kinds; raise --limit")


def _false_alarm(args: argparse.Namespace) -> int:
    if args.code or any(getattr(args, f"only_{name}") for name in _FILTERS if name != "service"):
        raise UsageError("A mark takes only --service and --tool: `loopwatch findings false-alarm CODE --tool NAME`.")
    if args.undo and args.marked is None:
        raise UsageError("Name the code whose mark is to be taken back.")
    where = {"service": args.only_service, "step": args.tool}
    with open_store(args) as store:
        operations = IncidentOperations(store.database)
        if args.undo:
            operations.unmark_false_alarm(args.marked, **where)
        elif args.marked is not None:
            mark = operations.mark_false_alarm(args.marked, signer(args.by), args.reason, **where)
            if unknown := unknown_name(store, Filter(service=mark.service or None, step=mark.step or None)):
                say(f"marked, but {unknown}")
        marks = operations.false_alarms()
    if args.format == "json":
        print_json([json_false_alarm(mark) for mark in marks])
    else:
        print(*(false_alarms_table(marks) if marks else ["No finding is marked as a false alarm."]), sep="\n")
    return 0


def _add_conversations(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("conversations", nargs="+", metavar="CONVERSATION", help="a conversation's whole id")


def _erase(args: argparse.Namespace) -> int:
    # The pipeline and the lessons, which listing does not load.
    from loopwatch_processor.learning.lessons.repository import LessonRepository
    from loopwatch_processor.serve.erasing import erase_from_checkpoint

    settings = load_settings(args)
    with open_store(args) as store:
        LessonRepository(store.database, settings).erase(args.conversations)
        traces = erasure.erase(store.database, args.conversations)
    erase_from_checkpoint(Path(settings.data).expanduser(), args.conversations)
    if args.format == "json":
        print_json({"erased_traces": traces})
    else:
        print(f"Erased {counted(traces, 'stored trace')}." if traces else "No trace is stored under that id.")
    return 0
