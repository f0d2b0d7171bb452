"""Rows of JSON Lines, a JSON list or CSV, as programs write them and as spreadsheets save them.

The parsing is left to `csv` and `json`, and `json.detect_encoding` tells the Unicode encodings apart. So a library that
guesses character sets would replace nothing here or in `documents`.
"""

import csv
import io
import json
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, Final, NamedTuple

from loopwatch_core.errors import UsageError
from loopwatch_core.text.excerpts import encodable
from loopwatch_processor.common.evaluations import is_good
from loopwatch_processor.common.wording import file_name
from loopwatch_processor.learning.documents import json_values, read_text

_DELIMITERS: Final = ",;\t|"
_TITLE_LINES: Final = 20
_LONGEST_CELL: Final = 2**31 - 1
_ALIASES: Final = {"case_id": "case", "run_id": "run", "traceid": "trace_id", "ignored_failures": "ignored"}
_TOTALS: Final = frozenset(
    "total|totals|grand total|subtotal|sub-total|total général|total general|total geral|totale|totale complessivo|"
    "totaal|eindtotaal|gesamt|gesamtergebnis|gesamtsumme|итого|общий итог|合計|総計|合计|总计|합계|총합계".split("|")
)
_STATISTICS: Final = frozenset(
    "sum|average|avg|mean|median|min|max|count|stdev|overall|all|pass rate|summe|ergebnis|mittelwert|durchschnitt|"
    "somme|moyenne|suma|promedio|media|soma|média|somma|gemiddelde|сумма|среднее|平均|평균".split("|")
)


class Row(NamedTuple):
    place: str  # the file and the line, for messages
    cells: dict[str, Any]  # by column; an empty cell is left out
    dot_groups: bool = False  # with semicolons between cells, 1.200 is twelve hundred


def read_rows(path: str) -> list[Row]:
    name, text = file_name(path), read_text(path, from_spreadsheet=True).rstrip("\x1a")
    if "\0" in text:
        raise UsageError(f"{name} is not text. Give JSON Lines or CSV.")
    if not text.strip():
        raise UsageError(f"{name} is empty.")
    is_json = re.match(r"\s*(\{|\[\s*[{\]])", text)
    rows = [row for row in (_json_rows if is_json else _csv_rows)(text, name) if row.cells]
    if not rows:
        raise UsageError(f"{name} holds no results.")
    if not is_json:
        _refuse_summaries(rows)
    return rows


def _refuse_summaries(rows: Sequence[Row]) -> None:
    """A spreadsheet's own arithmetic is no case. `sum` or `average` may be a task's name, unless it ends the sheet."""
    names = [word_in(row, "case").strip(" :*-=_.") for row in rows]
    last_case = max((at for at, name in enumerate(names) if name not in _TOTALS | _STATISTICS), default=len(rows))
    for at, (row, name) in enumerate(zip(rows, names, strict=True)):
        if name in _TOTALS or (name in _STATISTICS and at > last_case):
            raise UsageError(
                f"{row.place}: {cell_text(row, 'case')!r} looks like the sheet's summary, and would be scored as a "
                "case. Delete that row, or rename it if it is a case."
            )


@lru_cache(maxsize=1024)
def _column(heading: str) -> str:
    name = re.sub(r"[\s_-]+", "_", heading.strip().lower())
    return _ALIASES.get(name, name)


def _filled(cells: Mapping[str, Any]) -> dict[str, Any]:
    stripped = ((name, cell.strip() if isinstance(cell, str) else cell) for name, cell in cells.items())
    return {name: cell for name, cell in stripped if name and cell is not None and cell != ""}


def _json_rows(text: str, name: str) -> Iterator[Row]:
    for place, value in json_values(text, name, json.JSONDecoder()):
        if isinstance(value, list):
            yield from (_json_row(item, f"{name}, item {number}") for number, item in enumerate(value, 1))
        else:
            yield _json_row(value, place)


def _json_row(value: object, place: str) -> Row:
    if not isinstance(value, dict):
        raise UsageError(f'{place}: each result must be an object, such as {{"case": "refund", "score": 1}}.')
    return Row(place, _filled({_column(key): cell for key, cell in value.items()}))


def _csv_rows(text: str, name: str) -> Iterator[Row]:
    csv.field_size_limit(_LONGEST_CELL)  # a column may hold a whole transcript
    delimiter, header_line = _layout(text, name)
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True, strict=True)
    columns: list[str] = []
    line = 1
    try:
        for number, cells in enumerate(reader):
            place, line = f"{name}, line {line}", reader.line_num + 1
            if number == header_line:
                columns = _header(cells, place)
            elif columns and [_column(cell[:40]) for cell in cells[:3]] != columns[:3]:  # joined files repeat it
                _check_width(cells, columns, place)
                yield Row(place, _filled(dict(zip(columns, cells, strict=False))), delimiter == ";")
    except csv.Error as error:
        raise UsageError(f"{name}, line {line}: a quote is not closed, or text follows it ({error}).") from error


def _layout(text: str, name: str) -> tuple[str, int]:
    """The header is the first row with `case` and `score`, which also passes over a title and a `sep=` line."""
    nearest: list[str] = []
    for delimiter in _DELIMITERS:
        reader = csv.reader(io.StringIO(text[:200_000], newline=None), delimiter=delimiter, skipinitialspace=True)
        for number, cells in zip(range(_TITLE_LINES), reader, strict=False):
            columns = [_column(cell[:40]) for cell in cells]
            if "case" in columns and "score" in columns:
                return delimiter, number
            if (number == 0 or "case" in columns or "score" in columns) and len(columns) > len(nearest):
                nearest = columns
    missing = " and ".join(f"`{wanted}`" for wanted in ("case", "score") if wanted not in nearest)
    raise UsageError(f"{name} has no column named {missing}. Its header reads: {', '.join(nearest[:12])}.")


def _header(cells: Sequence[str], place: str) -> list[str]:
    columns = [_column(cell) for cell in cells]
    if twice := next((column for column, count in Counter(columns).items() if column and count > 1), None):
        raise UsageError(f"{place}: two columns are named `{twice}`.")
    while not columns[-1]:
        columns.pop()
    return columns


def _check_width(cells: Sequence[str], columns: Sequence[str], place: str) -> None:
    if any(cell.strip() for cell in cells[len(columns) :]):
        raise UsageError(f"{place} has more cells than the header. A cell with a comma, such as 0,5, needs quotes.")


# Spreadsheets write TRUE and FALSE in the user's language.
_TRUE: Final = frozenset("true yes y wahr vrai verdadero verdadeiro vero waar".split())
_FALSE: Final = frozenset("false no n falsch faux falso onwaar".split())
_NOTHING: Final = frozenset("na n/a #n/a nan null none -".split())
_NUMBER: Final = re.compile(r"[+-]?(\d+(?:[.,]\d*)?|[.,]\d+)(e[+-]?\d+)?", re.ASCII)
_GROUPED: Final = re.compile(r"[1-9]\d{0,2}([,. '’])\d{3}(?:\1\d{3})*((?!\1)[.,]\d+)?", re.ASCII)
_LARGEST: Final = 1e15


def cell_text(row: Row, column: str) -> str:
    cell = row.cells.get(column, "")
    if isinstance(cell, float) and cell.is_integer():
        cell = int(cell)  # in JSON, 7.0 and 7 are one number
    written = cell if isinstance(cell, str) else json.dumps(cell, sort_keys=True, ensure_ascii=False)
    return encodable(unicodedata.normalize("NFC", written))


def score(row: Row) -> tuple[float, bool]:
    """The score, and whether its spelling makes it a share of the whole, as `85%` and `pass` do."""
    word = word_in(row, "score")
    if not word:
        case = cell_text(row, "case")[:60]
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
    word = unicodedata.normalize("NFKC", cell_text(row, column)).lower().replace("\u2212", "-")
    return "" if word in _NOTHING else word


def _number(word: str) -> float | None:
    number = float(word.replace(",", ".")) if len(word) < 100 and _NUMBER.fullmatch(word) else math.inf
    return number if abs(number) < _LARGEST else None


def _refusal(row: Row, column: str, wanted: str) -> UsageError:
    return UsageError(f"{row.place}: `{column}` is {cell_text(row, column)[:40]!r}, and must be {wanted}.")
