"""`loopwatch findings`."""

import argparse
import sys
import time

from loopwatch_processor.cli.options import (
    add_filters,
    add_paging_flags,
    add_store_flags,
    open_store,
    print_json,
    tell_of_more,
)
from loopwatch_processor.common import periods
from loopwatch_processor.common.codes import codes_in
from loopwatch_processor.report.stored_text import findings_table, why_no_findings
from loopwatch_processor.store import as_json
from loopwatch_processor.store.rows import Filter

_FILTERS = ("agent", "conversation", "service", "environment", "version", "policy")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_store_flags(parser)
    add_paging_flags(parser)
    filters = parser.add_argument_group("filters")
    add = filters.add_argument
    add("--code", action="append", default=[], help="such as FDB-008; may be repeated or comma-separated")
    add("--tool", metavar="NAME", help="only this tool, or any other step")
    add_filters(filters, *_FILTERS)
    add("--since", metavar="TIME", help="such as 2h (ago), today or 2026-03-01T14:30Z")
    add("--until", metavar="TIME", help="only what came before this")
    parser.set_defaults(handler=_findings)


def _findings(args: argparse.Namespace) -> int:
    since, until = periods.between(args.since, args.until, time.time_ns(), "--")
    names = {name: getattr(args, f"only_{name}") for name in _FILTERS}
    wanted = Filter(codes=codes_in(args.code, "--code"), step=args.tool, since=since, until=until, **names)
    with open_store(args) as store:
        page = store.findings(wanted, args.limit, args.after)
        if args.format == "json":
            print_json([as_json.finding(found) for found in page.items])
        elif page.items:
            sys.stdout.write(findings_table(page.items))
        else:
            print("No more findings." if args.after else why_no_findings(store, wanted))
    tell_of_more(page.next)
    return 0
