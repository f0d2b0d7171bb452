"""`loopwatch doctor`."""

import argparse

from loopwatch_processor.cli.run import command_in
from loopwatch_processor.tools.doctor.examination import examine
from loopwatch_processor.tools.doctor.report import as_text
from loopwatch_processor.tools.doctor.trial import run_trial
from loopwatch_processor.tools.launcher import find_program, instrumented_environment

_EXAMPLE = "loopwatch doctor -- python app.py"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.description = (
        "Check the frameworks, the endpoint and the settings, and exit with 1 if there is a problem. "
        f"Given a program, also run it and report what loopwatch cannot see in it: {_EXAMPLE}"
    )
    parser.usage = "%(prog)s [-h] [--endpoint HOST:PORT] [-- PROGRAM [ARGUMENT ...]]"
    parser.add_argument(
        "--endpoint", metavar="HOST:PORT", help="the processor's gRPC address (default: as for `loopwatch run`)"
    )
    parser.add_argument("program", nargs=argparse.REMAINDER, help="the program and its arguments")
    parser.set_defaults(handler=_doctor)


def _doctor(args: argparse.Namespace) -> int:
    if command := command_in(args):
        find_program(command, "doctor -- {}")
    report = examine(args.endpoint, run_trial(command, instrumented_environment(None)) if command else None)
    print(as_text(report), end="")
    return 1 if report.problems else 0
