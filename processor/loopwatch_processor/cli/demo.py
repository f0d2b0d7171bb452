"""`loopwatch demo`."""

import argparse
from pathlib import Path

from loopwatch_core.errors import UsageError
from loopwatch_processor.cli.options import load_settings
from loopwatch_processor.tools.demo import story


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.description = f"{parser.description} It needs no key and no network, and uses only free loopback ports."
    parser.add_argument(
        "--report", metavar="FILE", type=Path, help="also write the incidents, findings and chains as HTML"
    )
    parser.add_argument("--keep", action="store_true", help="leave the page up afterwards")
    parser.add_argument(
        "--endpoint", metavar="HOST:PORT", help="send to this running processor instead, over some minutes"
    )
    parser.set_defaults(handler=_demo, config=None)


def _demo(args: argparse.Namespace) -> int:
    if args.endpoint is None:
        story.tell(args.report, args.keep)
    elif args.report or args.keep:
        raise UsageError("With --endpoint, that processor has the page. Leave out --report and --keep.")
    else:
        story.send(load_settings(args))
    return 0
