"""Decide what the lines that are no records mean: errors, a program's prints, or a file without traces."""

import re
from collections.abc import Iterator

from loopwatch_processor.files import console
from loopwatch_processor.files.json_documents import Stray
from loopwatch_processor.files.problem import Problem

_MAX_HELD = 1000
_RECORD_START = re.compile(
    r'\{\s*"(resource_?(spans|logs)|batches|trace"\s*:\s*\{\s*"resourceSpans|node"\s*:.*"status"'
    r'|(data"\s*:\s*\[\s*\{\s*")?traceID"\s*:\s*"\w+",\s*"spans"|name"\s*:.*"trace_id"\s*:\s*"0x)',
    re.IGNORECASE | re.DOTALL,
)


class Strays:
    """Holds stray lines until the file's first record shows its format."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._held: list[Stray] = []
        self._not_held = 0
        self._last_line = 0
        self._last_reported_line = 0
        self._prints_are_normal = False
        self.format_known = False

    def add(self, stray: Stray) -> Iterator[Problem]:
        if stray.line == self._last_line and not stray.certain:
            return  # the fragments of one broken line
        self._last_line = stray.line
        if self.format_known:
            yield from self._judge(stray)
        elif len(self._held) < _MAX_HELD:
            self._held.append(stray)
        else:
            self._not_held += 1

    def saw_record(self, *, from_console: bool) -> Iterator[Problem]:
        self._prints_are_normal |= from_console
        if self.format_known:
            return
        self.format_known = True
        for stray in self._held:
            yield from self._judge(stray)
        if self._not_held and not self._prints_are_normal:
            message = f"{self._not_held} more lines before the first record could not be read"
            yield Problem(self._path, self._held[-1].line + 1, message, self._not_held)

    def broken_records(self) -> list[Problem]:
        """For a file in which nothing could be read: the strays that began like a record."""
        return [Problem(self._path, stray.line, stray.message) for stray in self._held if _began_as_record(stray)]

    def _judge(self, stray: Stray) -> Iterator[Problem]:
        is_error = not self._prints_are_normal or _is_no_print(stray)
        if is_error and stray.line != self._last_reported_line:
            self._last_reported_line = stray.line
            yield Problem(self._path, stray.line, stray.message)


def _is_no_print(stray: Stray) -> bool:
    return stray.certain or _began_as_record(stray) or console.FRAGMENT.search(stray.excerpt) is not None


def _began_as_record(stray: Stray) -> bool:
    return _RECORD_START.match(stray.excerpt) is not None
