"""A text file: hand each JSON object to the reader of its format."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from loopwatch_processor.otlp.batch import Batch
from loopwatch_processor.otlp.files import console, jaeger
from loopwatch_processor.otlp.files.handmade import HandmadeReader, is_probe
from loopwatch_processor.otlp.files.json_documents import Document, Stray, find_documents
from loopwatch_processor.otlp.files.sources import Problem
from loopwatch_processor.otlp.files.spans import Loss, SpanBatcher, SpanRecord
from loopwatch_processor.otlp.files.streams import LineStream
from loopwatch_processor.otlp.json.request import convert, kinds_in
from loopwatch_processor.otlp.json.syntax import InvalidJson

_WRAPPERS = ("trace", "result")
_OTHER_SIGNALS = {"resourceMetrics", "resource_metrics", "resourceProfiles", "resource_profiles"}
_RESOURCE_KEYS = {"resource", "scopeSpans", "instrumentationLibrarySpans"}


def is_request(document: dict[str, Any]) -> bool:
    request = _unwrap(document)
    if (batches := request.get("batches")) is not None:
        # An everyday word, so other JSON has it too.
        return isinstance(batches, list) and any(
            isinstance(batch, dict) and not _RESOURCE_KEYS.isdisjoint(batch) for batch in batches
        )
    return bool(kinds_in(request))


def has_nothing_to_analyse(document: dict[str, Any]) -> bool:
    """The Collector writes empty requests and metrics into the same file as spans."""
    return not document or not _OTHER_SIGNALS.isdisjoint(document)


def read(document: dict[str, Any]) -> Iterator[Batch | Loss]:
    request = _unwrap(document)
    for kind in kinds_in(request):
        try:
            decoded = convert(request, kind)
        except InvalidJson as error:
            yield Loss(str(error))
            continue
        yield decoded.batch
        if decoded.rejected:
            yield Loss(decoded.message, decoded.rejected)


def _unwrap(document: dict[str, Any]) -> dict[str, Any]:
    for key in _WRAPPERS:
        if isinstance(inner := document.get(key), dict) and kinds_in(inner):
            return inner
    return document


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


_Reader = Callable[[dict[str, Any]], Iterator[Batch | SpanRecord | Loss]]

_UNKNOWN_OBJECT = "not an OTLP request, a Jaeger trace, a console span, or a probe with node and status"


def read_json(path: str, lines: LineStream) -> Iterator[Batch | Problem]:
    """Yields nothing if the text is in no known format."""
    strays, batcher, probes = Strays(path), SpanBatcher(), HandmadeReader(path)
    for found in find_documents(lines):
        if isinstance(found, Stray):
            yield from strays.add(found)
        elif read := _reader_for(found.value, probes):
            yield from strays.saw_record(from_console=read is console.read)
            yield from _read_document(path, found, read, batcher)
        elif not has_nothing_to_analyse(found.value):
            yield from strays.add(_unknown_object(found))
    yield from batcher.flush()
    if not strays.format_known:
        yield from strays.broken_records()


def _reader_for(document: dict[str, Any], probes: HandmadeReader) -> _Reader | None:
    if is_request(document):
        return read
    if console.is_span(document):
        return console.read
    if jaeger.is_download(document):
        return jaeger.read
    return probes.read if is_probe(document) else None


def _unknown_object(document: Document) -> Stray:
    if console.is_end_of_span(document.value):
        return Stray(document.line, "the end of a console span whose start is missing", certain=True)
    return Stray(document.line, _UNKNOWN_OBJECT)


def _read_document(path: str, document: Document, read: _Reader, batcher: SpanBatcher) -> Iterator[Batch | Problem]:
    losses = []
    for item in read(document.value):
        if isinstance(item, Loss):
            losses.append(item)
        elif isinstance(item, SpanRecord):
            yield from batcher.add(item)
        else:
            yield item
    if losses:
        yield Problem(path, document.line, losses[0].cause, sum(loss.rejected for loss in losses))
