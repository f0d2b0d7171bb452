"""The values in a row's cells."""

import json
import math
import re
import unicodedata
from typing import Final

from loopwatch_core.errors import UsageError
from loopwatch_core.evaluations import is_good
from loopwatch_processor.learning.evaluations.sheets import Row

# Spreadsheets write TRUE and FALSE in the user's language.
_TRUE: Final = frozenset("true yes y wahr vrai verdadero verdadeiro vero waar".split())
_FALSE: Final = frozenset("false no n falsch faux falso onwaar".split())
_NOTHING: Final = frozenset("na n/a #n/a nan null none -".split())
_NUMBER: Final = re.compile(r"[+-]?(\d+(?:[.,]\d*)?|[.,]\d+)(e[+-]?\d+)?", re.ASCII)
_GROUPED: Final = re.compile(r"[1-9]\d{0,2}([,. '’])\d{3}(?:\1\d{3})*((?!\1)[.,]\d+)?", re.ASCII)
_LARGEST: Final = 1e15


def text(row: Row, column: str) -> str:
    cell = row.cells.get(column, "")
    if isinstance(cell, float) and cell.is_integer():
        cell = int(cell)  # in JSON, 7.0 and 7 are one number
    written = cell if isinstance(cell, str) else json.dumps(cell, sort_keys=True, ensure_ascii=False)
    return written if written.isascii() else unicodedata.normalize("NFC", written).encode(errors="replace").decode()


def score(row: Row) -> tuple[float, bool]:
    """The score, and whether its spelling makes it a share of the whole, as `85%` and `pass` do."""
    word = word_in(row, "score")
    if not word:
        case = text(row, "case")[:60]
        raise UsageError(f"{row.place}: case {case!r} has no `score`. Write 0 for a run that gave no answer.")
    if (number := _number(word.removesuffix("%").rstrip())) is not None:
        return (number / 100, True) if word.endswith("%") else (number, False)
    if word in _TRUE or word in _FALSE:
        return float(word in _TRUE), True
    if (good := is_good(word, None)) is not None:
        return float(good), True
    raise _refusal(row, "score", "a number, a percentage, true or false, or pass or fail")


def flag(row: Row, column: str) -> bool:
    word = word_in(row, column)
    if not word or word in _FALSE or _number(word) == 0:
        return False
    if word in _TRUE or word in ("x", column) or _number(word) == 1:
        return True
    raise _refusal(row, column, "true or false")


def amount(row: Row, column: str) -> float | None:
    word = word_in(row, column)
    if not word:
        return None
    if word in _TRUE or word in _FALSE:
        return float(word in _TRUE)
    grouped = _GROUPED.fullmatch(word)
    if grouped and (grouped[1] != "." or row.dot_groups or grouped[2] or word.count(".") > 1):
        word = word.replace(grouped[1], "")
    if (number := _number(word)) is None or number < 0:
        raise _refusal(row, column, "a number of 0 or more")
    return number


def trace_id(row: Row) -> str:
    """Empty if the cell holds an id of some other system's, which no trace can have."""
    digits = word_in(row, "trace_id").removeprefix("0x").replace("-", "")
    return digits.rjust(32, "0") if re.fullmatch(r"[0-9a-f]{16,32}", digits) and digits.strip("0") else ""


def word_in(row: Row, column: str) -> str:
    if column not in row.cells:
        return ""
    word = unicodedata.normalize("NFKC", text(row, column)).lower().replace("\u2212", "-")
    return "" if word in _NOTHING else word


def _number(word: str) -> float | None:
    number = float(word.replace(",", ".")) if len(word) < 100 and _NUMBER.fullmatch(word) else math.inf
    return number if abs(number) < _LARGEST else None


def _refusal(row: Row, column: str, wanted: str) -> UsageError:
    return UsageError(f"{row.place}: `{column}` is {text(row, column)[:40]!r}, and must be {wanted}.")
