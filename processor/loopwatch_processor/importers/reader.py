"""Reads every input in turn, telling each one's format from its first bytes, and reports progress."""

import json
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path

from loopwatch_processor.importers import registry
from loopwatch_processor.importers.files import node_console, otlp_protobuf, tables
from loopwatch_processor.importers.files.json_documents import find_documents
from loopwatch_processor.importers.files.sources import STDIN, InputFile, Problem, find_sources, skipped, unreadable
from loopwatch_processor.importers.files.streams import CHUNK_SIZE, ByteStream, LineStream, gunzipped
from loopwatch_processor.importers.records import read_records
from loopwatch_processor.otlp.batch import Batch
from loopwatch_processor.otlp.compression import GZIP_MAGIC

_HEAD_SIZE = 64 * 1024
_ARCHIVES = {
    "zip": re.compile(rb"PK\x03\x04"),
    "zstd": re.compile(rb"(\x00...)?\x28\xb5\x2f\xfd", re.DOTALL),  # the Collector compresses frame by frame
    "xz": re.compile(rb"\xfd7zXZ"),
    "bzip2": re.compile(rb"BZh\d1AY"),
    "tar": re.compile(rb".{257}ustar[\x00 ]", re.DOTALL),
}
_CONSOLE_SPAN = '"trace_id": "0x'
_MARKDOWN_WITH_CODE = re.compile(r"\s*#+ .*\n```", re.DOTALL)


def read_content(source: InputFile, stream: ByteStream) -> Iterator[Batch | Problem]:
    if stream.peek(len(GZIP_MAGIC)) == GZIP_MAGIC:
        stream = gunzipped(stream)
    head = stream.peek(_HEAD_SIZE)
    found_any = False
    for item in _read_format(source, stream, head):
        found_any = True
        yield item
    if stream.cut_because:
        yield Problem(source.path, None, stream.cut_because)
    elif not found_any:
        yield skipped(source.path, _why_skipped(source, head))


def _read_format(source: InputFile, stream: ByteStream, head: bytes) -> Iterator[Batch | Problem]:
    if otlp_protobuf.is_framed(head):
        yield from otlp_protobuf.read_frames(source.path, stream)
    elif otlp_protobuf.is_request(head):
        yield from otlp_protobuf.read_requests(source.path, stream)
    elif head.startswith(tables.PARQUET_MAGIC):
        yield from read_records(source.path, tables.parquet_rows(stream), registry.TRACERS)
    elif not _archive_name(head):
        encoding = _encoding(head)
        text, lines = head.decode(encoding, "replace"), LineStream(stream, encoding)
        if header := tables.find_header(text, registry.is_header):
            yield from read_records(source.path, tables.csv_rows(lines, header), registry.ALL)
        elif node_console.SPAN.search(text) and _may_hold_records(text, source):
            yield from read_records(source.path, node_console.find_spans(lines), registry.TRACERS)
        elif _may_hold_records(text, source):
            # What a program prints between its spans is no second account of the same run.
            formats = registry.TRACERS if _CONSOLE_SPAN in text else registry.ALL
            yield from read_records(source.path, find_documents(lines), formats)


def _encoding(head: bytes) -> str:
    # Leading zeros are the hole that log rotation leaves, not UTF-32.
    return "utf-8" if head.startswith(bytes(4)) else json.detect_encoding(head)


def _may_hold_records(text: str, source: InputFile) -> bool:
    if "\0" in text.strip("\0") and not re.search(r'\{\s*"', text):
        return False
    # The examples in a README are not data. A program that prints Markdown between its spans is.
    return source.named or not _MARKDOWN_WITH_CODE.match(text) or _CONSOLE_SPAN in text


def _archive_name(head: bytes) -> str | None:
    return next((name for name, magic in _ARCHIVES.items() if magic.match(head)), None)


def _why_skipped(source: InputFile, head: bytes) -> str:
    if len(head) < _HEAD_SIZE and not head.decode(_encoding(head), "replace").strip():
        return "it is empty"
    if archive := _archive_name(head):
        return f"{archive} is not read, only gzip; unpack it first"
    return f"no traces in a known format; loopwatch reads {registry.KNOWN}" if source.named else "not a trace file"


OnProgress = Callable[[int, int | None], None]


def read_inputs(paths: Sequence[str], on_progress: OnProgress | None = None) -> Iterator[Batch | Problem]:
    """Read files, folders, and `-` for standard input.

    Raises UsageError at once for a path that is missing or unreadable. `on_progress` gets the bytes done and the
    total, as stored on disk; the total is None if any input is a pipe.
    """
    found = find_sources(paths)
    sizes = [source.size for source in found if isinstance(source, InputFile)]
    total = None if None in sizes else sum(size or 0 for size in sizes)
    return _read_all(found, _ReadProgress(total, on_progress))


class _ReadProgress:
    def __init__(self, total: int | None, on_progress: OnProgress | None) -> None:
        self._total = total
        self._on_progress = on_progress
        self.done = 0

    def move_to(self, done: int) -> None:
        self.done = done
        if self._on_progress:
            # A file that is still being written outgrows the total.
            self._on_progress(done, None if self._total is None else max(self._total, done))


def _read_all(found: list[InputFile | Problem], progress: _ReadProgress) -> Iterator[Batch | Problem]:
    for source in found:
        if isinstance(source, Problem):
            yield source
            continue
        end = progress.done + (source.size or 0)
        try:
            yield from read_content(source, ByteStream(_chunks(source.path, progress)))
        except OSError as error:
            yield unreadable(source.path, error)
        if progress.done < end:
            progress.move_to(end)  # a skipped file is not read to its end


def _chunks(path: str, progress: _ReadProgress) -> Iterator[bytes]:
    with nullcontext(sys.stdin.buffer) if path == STDIN else Path(path).open("rb") as file:
        while chunk := file.read(CHUNK_SIZE):
            progress.move_to(progress.done + len(chunk))
            yield chunk
