"""`loopwatch forecast`."""

import argparse
import sys
import time

from loopwatch_processor.cli.options import add_filters, add_store_flags, load_settings, print_json
from loopwatch_processor.common import periods
from loopwatch_processor.learning.forecast.forecasting import make_report
from loopwatch_processor.learning.forecast.render import as_json, as_text
from loopwatch_processor.store.rows import Filter
from loopwatch_processor.store.store import Store


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_store_flags(parser)
    add = parser.add_argument
    add_filters(parser, "service", "environment")
    add(
        "--evaluation",
        dest="pass_rate_evaluation",
        metavar="NAME",
        help="whose pass rate it is (default: all live ones)",
    )
    add("--pass-rate-floor", metavar="SHARE", help="it alerts below this (default: 80%%)")
    add("--at", default="now", metavar="TIME", help="as it would have been then, such as 8h (ago) or 2026-03-01T14:30Z")
    add("--fail-on-alert", action="store_true", help="exit with 1 if a forecast alerts")
    parser.set_defaults(handler=_forecast)


def _forecast(args: argparse.Namespace) -> int:
    now = time.time_ns()
    at, settings = min(now, periods.moment(args.at, now, "--at")), load_settings(args)
    with Store.open(settings) as store:
        report = make_report(store, settings, Filter(service=args.only_service, environment=args.only_environment), at)
    if args.format == "json":
        print_json(as_json(report))
    elif report.services:
        sys.stdout.write(as_text(report))
    else:
        whose = " of that service and environment" if args.only_service or args.only_environment else ""
        which = "evaluations" if report.evaluation is None else f"evaluations named {report.evaluation!r}"
        print(f"No forecast. The store has no {which} or runs{whose} in the two weeks to {periods.local(at)}.")
    return int(args.fail_on_alert and any(each.forecast and each.forecast.alert for each in report.services))
