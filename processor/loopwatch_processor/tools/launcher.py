"""The launcher finds a user's program and starts it, unchanged, with the instrumentation on."""

import logging
import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from threading import current_thread, main_thread
from typing import IO, Final

from loopwatch_core.errors import UsageError

log = logging.getLogger(__name__)

_GRACE_SECONDS: Final = 2.0
_STANDARD_ERROR: Final = 2


def instrumented_environment(endpoint: str | None, config: str | None = None) -> dict[str, str]:
    """The environment in which any Python that has loopwatch installed starts it."""
    folder = _autostart_folder()
    others = [entry for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry and entry != folder]
    # The marker allows the default endpoint, and tells the program from its children.
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join([folder, *others]), "_LOOPWATCH_RUN": str(os.getpid())}
    environment.pop("_LOOPWATCH_PROGRAM", None)  # the first Python that starts takes that role
    if config:
        environment["LOOPWATCH_CONFIG"] = str(Path(config).expanduser().resolve())
    return {**environment, "LOOPWATCH_ENDPOINT": endpoint} if endpoint else environment


def find_program(command: Sequence[str], usage: str) -> str:
    """The path of the command's program. `usage` is the loopwatch command, with {} for the program, for a hint."""
    if (program := shutil.which(command[0])) is None:
        hint = "; try: loopwatch " + usage.format(f"python {command[0]}") if command[0].endswith(".py") else ""
        raise UsageError(f"cannot run {command[0]}: no such program, or it is not executable{hint}")
    return program


def exec_program(program: str, command: list[str], environment: dict[str, str]) -> int:
    """The program takes over this process, so signals and the exit code are its own."""
    if sys.platform == "win32":  # exec there starts another process and returns to the shell
        return subprocess.call([program, *command[1:]], env=environment)
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    return os.execve(program, command, environment)


def run_to_end(
    command: Sequence[str],
    usage: str,
    environment: Mapping[str, str],
    timeout: float,
    given: IO[bytes] | int = subprocess.DEVNULL,
    output: IO[bytes] | int = _STANDARD_ERROR,  # which leaves standard output to the report
) -> int | None:
    """The program's exit status, or None if it had to be stopped."""
    try:
        process = subprocess.Popen(
            command, env=environment, stdin=given, stdout=output, stderr=output, start_new_session=True
        )
    except OSError as error:
        find_program(command, usage)  # for its hint
        raise UsageError(f"cannot run {command[0]}: {error.strerror}") from error
    try:
        return process.wait(timeout)
    except subprocess.TimeoutExpired:
        log.debug("%s is still running, and is stopped", command[0])
        return None
    finally:
        _stop(process)


def _stop(process: "subprocess.Popen[bytes]") -> None:
    """With all that it has started, so that nothing is left running."""
    if sys.platform == "win32":
        return process.kill()
    for number in (signal.SIGTERM, signal.SIGKILL):
        try:
            os.killpg(process.pid, number)
            process.wait(_GRACE_SECONDS)
        except (ProcessLookupError, PermissionError, subprocess.TimeoutExpired) as error:
            log.debug("stopping the program: %s", error)
    return None


@contextmanager
def stopping_on_termination() -> Iterator[None]:
    """The program is in a process group of its own, and would outlive a command that is terminated."""
    numbers = (signal.SIGTERM, signal.SIGHUP) if current_thread() is main_thread() and sys.platform != "win32" else ()
    usual = [number for number in numbers if signal.getsignal(number) == signal.SIG_DFL]
    for number in usual:
        signal.signal(number, signal.default_int_handler)
    try:
        yield
    finally:
        for number in usual:
            signal.signal(number, signal.SIG_DFL)


def _autostart_folder() -> str:
    spec = find_spec("loopwatch")
    if spec is None or spec.origin is None:
        raise UsageError("the loopwatch package is missing from this Python; install loopwatch again")
    return str(Path(spec.origin).parent / "_autostart")
