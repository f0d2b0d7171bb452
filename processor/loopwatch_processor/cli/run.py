"""`loopwatch run`: starts an unchanged program with the instrumentation on."""

import argparse
import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from loopwatch_core.errors import UsageError
from loopwatch_processor.cli.options import Commands

_EXAMPLE = "loopwatch run -- python app.py"


def add_parser(commands: Commands) -> None:
    parser = commands.add_parser(
        "run",
        help="run an unchanged program, instrumented",
        description=f"Run an unchanged program, instrumented: {_EXAMPLE}",
        usage="%(prog)s [-h] [--endpoint HOST:PORT] -- PROGRAM [ARGUMENT ...]",
    )
    parser.add_argument(
        "--endpoint",
        metavar="HOST:PORT",
        help="the processor's gRPC address (default: LOOPWATCH_ENDPOINT, else the program's own OpenTelemetry "
        "set-up, else 127.0.0.1:4317)",
    )
    parser.add_argument("program", nargs=argparse.REMAINDER, help="the program and its arguments")
    parser.set_defaults(handler=_run)


def instrumented_environment(endpoint: str | None) -> dict[str, str]:
    """The environment in which any Python that has loopwatch installed starts it."""
    folder = _autostart_folder()
    others = [entry for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry and entry != folder]
    # The marker allows the default endpoint, and tells the program from its children.
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join([folder, *others]), "_LOOPWATCH_RUN": str(os.getpid())}
    return {**environment, "LOOPWATCH_ENDPOINT": endpoint} if endpoint else environment


def command_in(args: argparse.Namespace) -> list[str]:
    command: list[str] = args.program
    return command[1:] if command[:1] == ["--"] else command


def find_program(command: Sequence[str], verb: str) -> str:
    if (program := shutil.which(command[0])) is None:
        hint = f"; try: loopwatch {verb} -- python {command[0]}" if command[0].endswith(".py") else ""
        raise UsageError(f"cannot run {command[0]}: no such program, or it is not executable{hint}")
    return program


def _run(args: argparse.Namespace) -> int:
    if not (command := command_in(args)):
        raise UsageError(f"name the program to run, as in: {_EXAMPLE}")
    program = find_program(command, "run")
    try:
        return _become(program, command, instrumented_environment(args.endpoint))
    except OSError as error:
        raise UsageError(f"cannot run {command[0]}: {error.strerror}") from error


def _become(program: str, command: list[str], environment: dict[str, str]) -> int:
    """The program takes over this process, so signals and the exit code are its own."""
    if sys.platform == "win32":  # exec there starts another process and returns to the shell
        return subprocess.call([program, *command[1:]], env=environment)
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    return os.execve(program, command, environment)


def _autostart_folder() -> str:
    spec = find_spec("loopwatch")
    if spec is None or spec.origin is None:
        raise UsageError("the loopwatch package is missing from this Python; install loopwatch again")
    return str(Path(spec.origin).parent / "_autostart")
