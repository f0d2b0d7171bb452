"""The rows of CSV and Parquet files, each as a record with its columns' names as keys."""

import csv
import re
import tempfile
from collections.abc import Callable, Iterator
from typing import Final, NamedTuple

from loopwatch_processor.importers.files.json_documents import Document, Stray
from loopwatch_processor.importers.files.streams import ByteStream, LineStream

PARQUET_MAGIC: Final = b"PAR1"

_DELIMITERS: Final = ",;\t|"
_LINES_BEFORE_THE_HEADER: Final = 10
_COLUMN: Final = re.compile(r"[^{}\[\]\"'\0]{0,300}")
_LINE: Final = re.compile(r"[^\r\n]+(?:\r\n?|\n)?|\r\n?|\n")
_LARGEST_CELL: Final = 2**31 - 1
_ROWS_AT_ONCE: Final = 128


class Header(NamedTuple):
    line: int
    delimiter: str
    columns: list[str]


def find_header(head: str, is_header: Callable[[list[str]], bool]) -> Header | None:
    """None unless the text is a table. A title may stand above its header."""
    for number, line in enumerate(_LINE.findall(head)[:_LINES_BEFORE_THE_HEADER], start=1):
        if line.lstrip().startswith(("{", "[")):
            return None
        for delimiter in _DELIMITERS if "\0" not in line else "":
            cells = [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]
            if len(cells) > 1 and all(map(_COLUMN.fullmatch, cells)) and is_header(cells):
                return Header(number, delimiter, cells)
    return None


def csv_rows(lines: LineStream, header: Header) -> Iterator[Document | Stray]:
    """A blank cell is null."""
    csv.field_size_limit(_LARGEST_CELL)
    text = _lines_of(lines)
    for _ in range(header.line):
        next(text, None)
    rows, width = csv.reader(text, delimiter=header.delimiter, skipinitialspace=True), len(header.columns)
    line = header.line + 1
    try:
        for cells in rows:
            cells = [cell.strip() for cell in cells]
            if any(cells[width:]) or (any(cells) and len(cells) < width):
                yield Stray(line, f"the row has {len(cells)} cell(s), and the header {width}", certain=True)
            elif any(cells) and cells != header.columns:  # joined files repeat the header
                yield Document(line, {name: cell or None for name, cell in zip(header.columns, cells, strict=False)})
            line = header.line + rows.line_num + 1
    except csv.Error as error:
        yield Stray(line, f"not valid CSV, so the rest of the file is lost: {error}", certain=True)


def _lines_of(lines: LineStream) -> Iterator[str]:
    while line := lines.peek():
        lines.advance(len(line))
        if "\r" in line[:-2]:
            yield from _LINE.findall(line)
        else:
            yield line


def parquet_rows(stream: ByteStream) -> Iterator[Document]:
    """Parquet's index is at its end, so the stream goes to a temporary file first. A row's number is its line."""
    try:
        import pyarrow
        from pyarrow.parquet import ParquetFile
    except ImportError:
        stream.cut('Parquet needs an extra. In a clone of loopwatch: pip install ".[parquet]"')
        return
    with tempfile.TemporaryFile() as file:
        file.writelines(stream.chunks())
        try:
            number = 0
            for batch in ParquetFile(file, buffer_size=1 << 20, pre_buffer=False).iter_batches(_ROWS_AT_ONCE):
                # Times stay whole as text: Python's own have no nanoseconds.
                columns = [
                    column.cast(pyarrow.timestamp(column.type.unit)).cast("string")
                    if pyarrow.types.is_timestamp(column.type)
                    else column
                    for column in batch.columns
                ]
                for row in pyarrow.RecordBatch.from_arrays(columns, batch.schema.names).to_pylist():
                    yield Document(number := number + 1, row)
        except (pyarrow.ArrowException, ValueError) as error:
            stream.cut(f"the Parquet data is damaged or cut off: {error}")
