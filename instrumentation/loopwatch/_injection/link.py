"""The agent's end of a drill's folder. See `loopwatch_core.shared.drill`."""

import os
from pathlib import Path

import msgspec

from loopwatch._faults import log
from loopwatch._runtime.config import is_drill_live
from loopwatch_core.shared.drill import EVENTS, PLAN, Event, Fault


class Link:
    def __init__(self, folder: str) -> None:
        self._folder = Path(folder)

    def is_live(self) -> bool:
        return is_drill_live(self._folder)

    def fault(self) -> Fault:
        return msgspec.json.decode((self._folder / PLAN).read_bytes(), type=Fault)

    def tell(self, event: Event) -> None:
        """At once and in one write, so that a crash loses nothing and processes do not mix their lines."""
        try:
            events = os.open(self._folder / EVENTS, os.O_WRONLY | os.O_APPEND)
            try:
                os.write(events, msgspec.json.encode(event) + b"\n")
            finally:
                os.close(events)
        except OSError as error:
            log.debug("loopwatch: the drill is over, or cannot be told: %s", error.strerror)
