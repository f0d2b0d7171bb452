"""Runs the user's agent on a case's conversation, and reads the traces that it leaves."""

import json
import os
import tempfile
from collections.abc import Sequence
from typing import Final

from loopwatch_core.attributes import CASE
from loopwatch_core.config import Settings
from loopwatch_core.errors import UsageError
from loopwatch_processor.common.terminal import plain
from loopwatch_processor.learning.scoring.cases import Case
from loopwatch_processor.learning.scoring.traces import Originals, Trace, TraceReader
from loopwatch_processor.otlp.batch import Batch
from loopwatch_processor.tools.launcher import instrumented_environment, run_to_end
from loopwatch_processor.tools.receiver import receiving

_CAPTURE: Final = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
_TIMEOUT: Final = 300.0
_LINES_SHOWN: Final = 10


class NoTraceError(UsageError):
    """The program ran, and showed no step of an agent."""


class CaseRunner:
    """The program reads `{"case", "messages", "context"}` on its standard input. Its spans come only here."""

    def __init__(self, command: Sequence[str], settings: Settings, config: str | None, originals: Originals) -> None:
        self._command, self._settings, self._originals = command, settings, originals
        self._environment = instrumented_environment(None, config) | {_CAPTURE: "true"}

    def run(self, case: Case) -> list[Trace]:
        batches: list[Batch] = []
        with tempfile.TemporaryFile() as given, tempfile.TemporaryFile() as output:
            messages = case.messages or ({"role": "user", "content": case.input},)
            given.write(json.dumps({"case": case.name, "messages": messages, "context": case.context}).encode())
            given.seek(0)
            with receiving(batches.append) as endpoint:
                environment = self._environment | {"LOOPWATCH_ENDPOINT": endpoint}
                if self._settings.control_endpoint:  # a test is no part of the fleet
                    environment["LOOPWATCH_CONTROL_ENDPOINT"] = endpoint
                timeout = _TIMEOUT + (case.timeout or 0)
                status = run_to_end(self._command, 'evaluate --program "{}"', environment, timeout, given, output)
            if traces := TraceReader(self._settings.rules, CASE, self._originals).read_batches(batches):
                return traces
            output.seek(max(0, output.seek(0, os.SEEK_END) - 4000))
            lines = output.read().decode(errors="replace").splitlines()[-_LINES_SHOWN:]
        ending = f"was stopped after {timeout:g} s" if status is None else f"exited with {status}"
        printed = "".join(f"\n  {plain(line, 200)}" for line in lines)
        raise NoTraceError(f"On case {case.name!r} the program {ending}, and showed no step of an agent.{printed}")
