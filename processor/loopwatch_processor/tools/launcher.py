"""The launcher finds a user's program and starts it, unchanged, with the instrumentation on."""

import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from loopwatch_core.errors import UsageError


def instrumented_environment(endpoint: str | None) -> dict[str, str]:
    """The environment in which any Python that has loopwatch installed starts it."""
    folder = _autostart_folder()
    others = [entry for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry and entry != folder]
    # The marker allows the default endpoint, and tells the program from its children.
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join([folder, *others]), "_LOOPWATCH_RUN": str(os.getpid())}
    return {**environment, "LOOPWATCH_ENDPOINT": endpoint} if endpoint else environment


def find_program(command: Sequence[str], verb: str) -> str:
    """The path of the command's program. `verb` is the loopwatch command, for the hint in the error."""
    if (program := shutil.which(command[0])) is None:
        hint = f"; try: loopwatch {verb} -- python {command[0]}" if command[0].endswith(".py") else ""
        raise UsageError(f"cannot run {command[0]}: no such program, or it is not executable{hint}")
    return program


def exec_program(program: str, command: list[str], environment: dict[str, str]) -> int:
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
