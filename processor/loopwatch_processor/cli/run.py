"""`loopwatch run`: starts an unchanged program with the instrumentation on."""

import argparse

from loopwatch_core.errors import UsageError
from loopwatch_processor.tools.launcher import exec_program, find_program, instrumented_environment

_EXAMPLE = "loopwatch run -- python app.py"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.description = f"Run an unchanged program, instrumented: {_EXAMPLE}"
    parser.usage = "%(prog)s [-h] [--endpoint HOST:PORT] -- PROGRAM [ARGUMENT ...]"
    parser.add_argument(
        "--endpoint",
        metavar="HOST:PORT",
        help="the processor's gRPC address (default: LOOPWATCH_ENDPOINT, else the program's own OpenTelemetry "
        "set-up, else 127.0.0.1:4317)",
    )
    parser.add_argument("program", nargs=argparse.REMAINDER, help="the program and its arguments")
    parser.set_defaults(handler=_run)


def command_in(args: argparse.Namespace) -> list[str]:
    command: list[str] = args.program
    return command[1:] if command[:1] == ["--"] else command


def _run(args: argparse.Namespace) -> int:
    if not (command := command_in(args)):
        raise UsageError(f"name the program to run, as in: {_EXAMPLE}")
    program = find_program(command, "run -- {}")
    try:
        return exec_program(program, command, instrumented_environment(args.endpoint))
    except OSError as error:
        raise UsageError(f"cannot run {command[0]}: {error.strerror}") from error
