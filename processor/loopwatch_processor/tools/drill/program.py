"""Runs a program under one fault, and reads and writes the folder that the drill shares with the agent.

`loopwatch_core.shared.drill` describes that folder.
"""

import logging
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Final

import msgspec

from loopwatch_core.config import CONFIG_VARIABLE
from loopwatch_core.config.tool_rules import Rules
from loopwatch_core.errors import UsageError
from loopwatch_core.shared.drill import EVENTS, FOLDER_VARIABLE, PLAN, Event, Fault
from loopwatch_core.vocabulary import DRILL
from loopwatch_processor.tools.drill.results import DrillResult, Ending, judge
from loopwatch_processor.tools.launcher import find_program, instrumented_environment

log = logging.getLogger(__name__)


@contextmanager
def live_folder(fault: Fault) -> Iterator[Path]:
    """Faults can be injected for as long as the block lasts and this process lives."""
    if os.name != "posix":
        raise UsageError("A drill needs Linux or macOS.")
    import fcntl

    with tempfile.TemporaryDirectory(prefix="loopwatch-drill-") as name, (Path(name) / PLAN).open("wb") as plan:
        plan.write(msgspec.json.encode(fault))
        plan.flush()
        (Path(name) / EVENTS).touch()
        fcntl.flock(plan, fcntl.LOCK_EX)
        yield Path(name)


def read_events(folder: Path) -> list[Event]:
    decoder: msgspec.json.Decoder[Event] = msgspec.json.Decoder(Event)
    events = []
    with (folder / EVENTS).open("rb") as lines:
        for line in lines:
            try:
                events.append(decoder.decode(line))
            except msgspec.DecodeError as error:  # a process was killed as it wrote, or has another version
                log.warning("loopwatch: a part of what the agent reported cannot be read: %s", error)
    return events


BUILT_IN: Final = sys.executable, "-m", "loopwatch._drill.agent"
_GRACE_SECONDS: Final = 2.0
_STANDARD_ERROR: Final = 2


def users_environment(config: str | None = None) -> dict[str, str]:
    environment = instrumented_environment(None)
    del environment["_LOOPWATCH_RUN"]  # so that a Python without loopwatch says so
    # For a process that has no loopwatch in it. In one that has, the app's resource is overruled as well.
    given = environment.get("OTEL_RESOURCE_ATTRIBUTES", "").strip(" ,")
    environment["OTEL_RESOURCE_ATTRIBUTES"] = f"{given},deployment.environment.name={DRILL}".lstrip(",")
    return environment | ({CONFIG_VARIABLE: str(Path(config).expanduser().resolve())} if config else {})


def built_in_environment() -> dict[str, str]:
    """The user's settings are about their own agent."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith(("LOOPWATCH_", "OTEL_"))}
    return kept | {"OTEL_SERVICE_NAME": "loopwatch-drill", CONFIG_VARIABLE: os.devnull}


def drill(
    command: Sequence[str], fault: Fault, environment: Mapping[str, str], timeout: float, rules: Rules
) -> DrillResult:
    with live_folder(fault) as folder:
        ending = _run(command, {**environment, FOLDER_VARIABLE: str(folder)}, timeout)
        return judge(fault, read_events(folder), ending, rules)


def _run(command: Sequence[str], environment: Mapping[str, str], timeout: float) -> Ending:
    """Its output goes to standard error, which leaves standard output to the report."""
    try:
        process = subprocess.Popen(
            command, env=environment, stdin=subprocess.DEVNULL, stdout=_STANDARD_ERROR, start_new_session=True
        )
    except OSError as error:
        find_program(command, "drill")  # for its hint
        raise UsageError(f"cannot run {command[0]}: {error.strerror}") from error
    try:
        status = process.wait(timeout)
    except subprocess.TimeoutExpired:
        log.debug("%s is still running, and is stopped", command[0])
        return Ending("hung")
    finally:
        _stop(process)
    return Ending("crashed" if status else "finished", status)


def _stop(process: "subprocess.Popen[bytes]") -> None:
    """With all that it has started, so that nothing is left running with a fault in it."""
    for number in (signal.SIGTERM, signal.SIGKILL):
        try:
            os.killpg(process.pid, number)
            process.wait(_GRACE_SECONDS)
        except (ProcessLookupError, PermissionError, subprocess.TimeoutExpired) as error:
            log.debug("stopping the program: %s", error)
