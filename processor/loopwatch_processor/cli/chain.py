"""`loopwatch chain`."""

import argparse
import sys

from loopwatch_core.errors import UsageError
from loopwatch_processor.cli.options import add_store_flags, open_store, print_json
from loopwatch_processor.report.chain_text import chain_tree
from loopwatch_processor.store import as_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("trace_id", metavar="TRACE_ID", help="the trace's id, or its first 6 or more digits")
    add_store_flags(parser)
    parser.set_defaults(handler=_chain)


def _chain(args: argparse.Namespace) -> int:
    with open_store(args) as store:
        chain = store.chain(args.trace_id)
    if chain is None:
        raise UsageError(
            f"No chain is stored for trace {args.trace_id}. Either the run was uneventful, which leaves only counts, "
            "or it is unknown here: not yet judged, sent elsewhere, or past retention."
        )
    if args.format == "json":
        print_json(as_json.chain(chain))
    else:
        sys.stdout.write(chain_tree(chain))
    return 0
