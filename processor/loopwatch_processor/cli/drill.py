"""`loopwatch drill`."""

import argparse
import sys

from loopwatch_core.config import seconds
from loopwatch_core.errors import UsageError
from loopwatch_core.shared.drill import FAILURES, FAULT_NAMES
from loopwatch_processor.cli.options import add_config_flag, load_settings, open_store, print_json
from loopwatch_processor.cli.run import command_in
from loopwatch_processor.tools.drill import alerts, command, render
from loopwatch_processor.tools.drill.replay import as_test
from loopwatch_processor.tools.drill.results import DEFAULT_FAULTS, REQUIREMENTS, fault_of


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.description = (
        "Inject faults into an agent, and see whether they are noticed, delivered and acted on: "
        "loopwatch drill -- python app.py. The program runs once for each fault, and its other tools really run. "
        "With no program, a built-in agent drills the pipeline."
    )
    parser.usage = "%(prog)s [OPTION ...] [-- PROGRAM [ARGUMENT ...]]"
    add = parser.add_argument
    defaults = ", ".join(fault.name for fault in DEFAULT_FAULTS)
    add(
        "--fault",
        action="append",
        metavar="FAULT[:STEP]",
        help=f"one of {', '.join(FAULT_NAMES)}, and the tool or write to put it into; may be repeated "
        f"(default: {defaults}, each into the first that fits)",
    )
    add("--reason", default="timeout", help=f"why it fails: {', '.join(FAILURES)} (default: timeout)")
    add("--require", choices=REQUIREMENTS, default="noticed", help="exit 1 short of this (default: noticed)")
    add("--timeout", type=_duration, default="5m", metavar="TIME", help="for one run of the program (default: 5m)")
    add("--format", choices=("text", "json"), default="text", help="(default: text)")
    add_config_flag(parser)

    add = parser.add_argument_group("alerts").add_argument
    add("--endpoint", metavar="HOST:PORT", help="also send the spans to this processor (default: LOOPWATCH_ENDPOINT)")
    add("--prometheus", metavar="URL", help="require the alerts to fire there")
    add("--alertmanager", metavar="URL", help="require the alerts to arrive there")
    add("--alert-timeout", type=_duration, default="5m", metavar="TIME", help="how long to wait (default: 5m)")

    add = parser.add_argument_group("replaying a finding").add_argument
    add("--as-test", metavar="TRACE_ID[:SPAN_ID]", help="run nothing, and print a test that replays a stored finding")
    add("--data", metavar="DIR", help="the folder of `loopwatch serve`")

    parser.add_argument("program", nargs=argparse.REMAINDER, help="the program and its arguments")
    parser.set_defaults(handler=_drill)


def _drill(args: argparse.Namespace) -> int:
    program = command_in(args)
    if args.program and not program:
        raise UsageError("Name the program after --, as in: loopwatch drill -- python app.py")
    return _print_test(args, program) if args.as_test is not None else _run(args, program)


def _run(args: argparse.Namespace, program: list[str]) -> int:
    named = [text.partition(":") for text in args.fault or (fault.name for fault in DEFAULT_FAULTS)]
    faults = list(dict.fromkeys(fault_of(name, target, args.reason) for name, _, target in named))
    sources = [alerts.AlertSource("Prometheus", args.prometheus)] if args.prometheus is not None else []
    sources += [alerts.AlertSource("Alertmanager", args.alertmanager)] if args.alertmanager is not None else []
    request = command.DrillRequest(program, faults, args.timeout, sources, args.alert_timeout, args.config)
    results = command.carry_out(request, load_settings(args))
    passed = command.has_passed(results, args.require, were_chosen=bool(args.fault))
    if args.format == "json":
        print_json(render.as_json(results, args.require, passed))
    else:
        sys.stdout.write(f"{render.as_text(results)}\n{render.last_line(results, args.require, passed)}\n")
    return 0 if passed else 1


def _print_test(args: argparse.Namespace, program: list[str]) -> int:
    if not program:
        raise UsageError("Name the program that the test is to run, as in: --as-test TRACE_ID -- python app.py")
    if args.fault:
        raise UsageError("--as-test takes its fault from the finding, so it cannot go with --fault.")
    trace_id, _, span_id = args.as_test.partition(":")
    with open_store(args) as store:
        chain = store.chain(trace_id)
    if chain is None:
        raise UsageError(f"No finding is stored for trace {trace_id}. `loopwatch findings` lists those that are.")
    sys.stdout.write(as_test(chain, span_id.strip().lower(), program))
    return 0


def _duration(text: str) -> float:
    try:
        duration = seconds(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from error
    if not 0 < duration <= 10**6:
        raise argparse.ArgumentTypeError(f"{text!r} is not a time between 0 and 11 days")
    return duration
