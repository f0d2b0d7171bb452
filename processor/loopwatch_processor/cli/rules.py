"""`loopwatch rules`."""

import argparse
import sys
from pathlib import Path

from loopwatch_core.errors import UsageError
from loopwatch_processor.alerts import rule_files, thresholds


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--thresholds", type=Path, metavar="FILE", help="what differs from the defaults")
    add(
        "--out",
        type=Path,
        metavar="DIR",
        help="where to write rules.yml and prometheusrule.yaml (default: beside the thresholds file, or here)",
    )
    add("--defaults", action="store_true", help="write nothing, and print the default thresholds file")
    parser.set_defaults(handler=_rules)


def _rules(args: argparse.Namespace) -> int:
    if args.defaults:
        if args.thresholds or args.out:
            raise UsageError("--defaults only prints, so it goes with neither --thresholds nor --out.")
        sys.stdout.write(thresholds.SHIPPED.read_text(encoding="utf-8"))
        return 0
    folder = args.out or (args.thresholds.parent if args.thresholds else Path())
    files = rule_files.render(thresholds.load(args.thresholds or thresholds.SHIPPED))
    if args.thresholds and args.thresholds.resolve() in ((folder / name).resolve() for name in files):
        raise UsageError(f"The rules would overwrite {args.thresholds}. Rename it, or give another --out.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name, text in files.items():
            (folder / name).write_text(text, encoding="utf-8", newline="\n")
            print(f"wrote {folder / name}")
    except OSError as error:
        raise UsageError(f"Cannot write the rules to {folder}: {error.strerror}.") from error
    return 0
