"""A drill inside a test."""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from importlib import import_module
from typing import Any

import pytest

from loopwatch_core.config.tool_rules import Rules
from loopwatch_core.errors import UsageError
from loopwatch_processor.common.settings import read_settings
from loopwatch_processor.tools.drill import program, render
from loopwatch_processor.tools.drill.program import live_folder, read_events
from loopwatch_processor.tools.drill.results import REQUIREMENTS, DrillResult, Ending, fault_of, judge


class Drill:
    """One fault, for a `with` block or for a program. Its spans are judged here, and sent nowhere.

    With `require=None` it never fails the test. `result` is then the fault's object of the command's JSON.
    """

    def __init__(
        self,
        fault: str,
        *,
        target: str = "",
        reason: str = "timeout",
        rule: str = "drill",
        require: str | None = "acted",
    ) -> None:
        if require is not None and require not in REQUIREMENTS:
            raise UsageError(f"`require` is one of {', '.join(REQUIREMENTS)}, or None; it cannot be {require!r}.")
        self._fault, self._requirement = fault_of(fault, target, reason, rule), require
        self._rules: Rules = read_settings({}).rules
        self.result: dict[str, Any] = {}

    def run(self, command: Sequence[str | os.PathLike[str]], *, timeout: float = 300.0) -> dict[str, Any]:
        __tracebackhide__ = True
        if isinstance(command, str) or not command:
            raise UsageError('The command is a list, such as [sys.executable, "app.py"].')
        arguments = [os.fspath(argument) for argument in command]
        self._check(program.drill(arguments, self._fault, program.users_environment(), timeout, self._rules))
        return self.result

    def __enter__(self) -> "Drill":
        with ExitStack() as live:
            self._folder = live.enter_context(live_folder(self._fault))
            # Here alone both sides share a process. By name, as the processor's side depends on no agent's code.
            self._drilled = ExitStack()
            self._drilled.enter_context(import_module("loopwatch._drill.in_process").drilled(str(self._folder)))
            self._live = live.pop_all()
        return self

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        """An exception from the block goes on, with its own traceback."""
        __tracebackhide__ = True
        with self._live:
            self._drilled.close()
            events = read_events(self._folder)
        result = judge(self._fault, events, Ending("finished" if error is None else "crashed"), self._rules)
        self._check(result, may_fail=error is None)

    def _check(self, result: DrillResult, may_fail: bool = True) -> None:
        __tracebackhide__ = True
        self.result = render.as_object(result)
        if may_fail and self._requirement is not None and not result.meets(self._requirement):
            pytest.fail(f"The drill requires `{self._requirement}`.\n{render.as_text([result])}", pytrace=False)
