"""Runs a program under one fault, and reads and writes the folder that the drill shares with the agent.

`loopwatch_core.shared.drill` describes that folder.
"""

import logging
import os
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
from loopwatch_processor.tools.launcher import instrumented_environment, run_to_end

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


def users_environment(config: str | None = None) -> dict[str, str]:
    environment = instrumented_environment(None, config)
    del environment["_LOOPWATCH_RUN"]  # so that a Python without loopwatch says so
    # For a process that has no loopwatch in it. In one that has, the app's resource is overruled as well.
    given = environment.get("OTEL_RESOURCE_ATTRIBUTES", "").strip(" ,")
    environment["OTEL_RESOURCE_ATTRIBUTES"] = f"{given},deployment.environment.name={DRILL}".lstrip(",")
    return environment


def built_in_environment() -> dict[str, str]:
    """The user's settings are about their own agent."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith(("LOOPWATCH_", "OTEL_"))}
    return kept | {"OTEL_SERVICE_NAME": "loopwatch-drill", CONFIG_VARIABLE: os.devnull}


def drill(
    command: Sequence[str], fault: Fault, environment: Mapping[str, str], timeout: float, rules: Rules
) -> DrillResult:
    with live_folder(fault) as folder:
        status = run_to_end(command, "drill -- {}", {**environment, FOLDER_VARIABLE: str(folder)}, timeout)
        ending = Ending("hung") if status is None else Ending("crashed" if status else "finished", status)
        return judge(fault, read_events(folder), ending, rules)
