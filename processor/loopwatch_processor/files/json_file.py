"""A text file: hand each JSON object to the reader of its format."""

from collections.abc import Callable, Iterator
from typing import Any

from loopwatch_processor.batch import Batch
from loopwatch_processor.files import console, jaeger, otlp
from loopwatch_processor.files.json_documents import Document, Stray, find_documents
from loopwatch_processor.files.probe import HandmadeReader, is_probe
from loopwatch_processor.files.problem import Problem
from loopwatch_processor.files.spans import Loss, SpanBatcher, SpanRecord
from loopwatch_processor.files.strays import Strays
from loopwatch_processor.files.streams import LineStream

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
        elif not otlp.has_nothing_to_analyse(found.value):
            yield from strays.add(_unknown_object(found))
    yield from batcher.flush()
    if not strays.format_known:
        yield from strays.broken_records()


def _reader_for(document: dict[str, Any], probes: HandmadeReader) -> _Reader | None:
    if otlp.is_request(document):
        return otlp.read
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
