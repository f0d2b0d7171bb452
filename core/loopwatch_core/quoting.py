"""Most figures in an answer are copied letter for letter, and a plain search finds those."""

import re
from typing import Final

_FIGURE: Final = re.compile(r"[0-9](?:[0-9A-Za-z]|[.,_-](?=[0-9A-Za-z]))*")
_TELLING: Final = 7  # characters. A shorter figure may stand inside another by chance
_MAX_TRIES: Final = 50
_MAX_FIGURES: Final = 200
_DIGITS: Final = b"0123456789"
_MARKS: Final = b".,"


def lines_with_own_figures(text: str, context: bytes) -> str:
    """The lines of the text that have a figure which the context does not spell in just that way."""
    figures = set(_FIGURE.findall(text))
    if len(figures) > _MAX_FIGURES:
        return text
    padded = b"  " + context + b"  "
    own = {figure for figure in figures if not _stands_in(padded, figure.encode())}
    if not own:
        return ""
    return "\n".join(line for line in text.split("\n") if not own.isdisjoint(_FIGURE.findall(line)))


def _stands_in(padded: bytes, figure: bytes) -> bool:
    at = padded.find(figure)
    if len(figure) >= _TELLING:
        return at >= 0
    for _ in range(_MAX_TRIES):
        if at < 0:
            break
        end = at + len(figure)
        if _ends_a_number(padded[at - 1], padded[at - 2]) and _ends_a_number(padded[end], padded[end + 1]):
            return True
        at = padded.find(figure, end)
    return False


def _ends_a_number(neighbour: int, beyond: int) -> bool:
    return neighbour not in _DIGITS and not (neighbour in _MARKS and beyond in _DIGITS)
