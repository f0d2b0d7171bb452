"""Writing to a terminal. Text from traces stays text: it can neither move the cursor nor forge a line.

A library such as rich would only add markup that has to be escaped too.
"""

import sys
import time
from collections.abc import Sequence
from typing import TextIO
from unicodedata import east_asian_width

_QUIET_FOR = 1.0


def plain(text: str, limit: int = 0) -> str:
    """The text as one printable line, cut to `limit` characters if that is given."""
    if limit and len(text) > limit:
        text = text[: limit - 1] + "…"
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)


def say(message: str) -> None:
    """Prints a message on standard error, so that a command's output can be piped."""
    print(f"loopwatch: {plain(message)}", file=sys.stderr)


def _width(text: str) -> int:
    return len(text) + sum(east_asian_width(char) in "WF" for char in text)


def table(rows: Sequence[Sequence[str]], align: str) -> list[str]:
    """Lays rows out in columns. `align` has `<` or `>` for each column."""
    widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]

    def padded(cell: str, width: int, side: str) -> str:
        padding = " " * (width - _width(cell))
        return cell + padding if side == "<" else padding + cell

    return ["  ".join(map(padded, row, widths, align)).rstrip() for row in rows]


class Progress:
    """A progress report.

    Says nothing about short work. On a terminal it redraws one line, and elsewhere adds one now and then.
    """

    def __init__(self, stream: TextIO | None = None) -> None:
        self._stream = stream or sys.stderr
        self._is_live = self._stream.isatty()
        self._next_at = time.monotonic() + _QUIET_FOR
        self._drawn = False

    def show(self, text: str) -> None:
        now = time.monotonic()
        if now >= self._next_at:
            self._next_at = now + (0.1 if self._is_live else 5.0)
            self._stream.write(f"\r\x1b[K{text}" if self._is_live else f"{text}\n")
            self._stream.flush()
            self._drawn = self._is_live

    def clear(self) -> None:
        if self._drawn:
            self._stream.write("\r\x1b[K")
            self._drawn = False
