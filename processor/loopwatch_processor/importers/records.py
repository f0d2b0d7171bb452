"""Hands each record of a file to the importer that claims it, and tells what none could read."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from loopwatch_processor.importers.files.json_documents import Document, Stray
from loopwatch_processor.importers.files.sources import Problem, skipped
from loopwatch_processor.importers.importer import Fields, Imported, Importer
from loopwatch_processor.importers.spans import Loss, SpanBatcher, SpanRecord
from loopwatch_processor.importers.tracers import console
from loopwatch_processor.importers.tracers.otlp import has_nothing_to_analyse
from loopwatch_processor.otlp.batch import Batch
from loopwatch_processor.otlp.json.fields import BadValue

_UNKNOWN_OBJECT = "not a span, a trace or a message in a known format"
_DEEPEST_WRAPPING = 4
_MAX_HELD = 1000
_RECORD_START = re.compile(
    r'\{\s*"(resource_?(spans|logs)|batches|messages"\s*:\s*\[\s*\{\s*"role|trace"\s*:\s*\{\s*"resourceSpans|node"\s*:.*"status"'
    r'|(data"\s*:\s*\[\s*\{\s*")?traceID"\s*:\s*"\w+",\s*"spans"|name"\s*:.*"trace_id"\s*:\s*"0x)',
    re.IGNORECASE | re.DOTALL,
)


class Strays:
    """Holds stray lines until the file's first record shows its format."""

    def __init__(self, path: str, is_bookkeeping: Callable[[Iterable[str]], bool]) -> None:
        self._path = path
        self._is_bookkeeping = is_bookkeeping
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
        if self._is_bookkeeping(stray.keys):
            return
        is_error = not self._prints_are_normal or _is_no_print(stray)
        if is_error and stray.line != self._last_reported_line:
            self._last_reported_line = stray.line
            yield Problem(self._path, stray.line, stray.message)


def _is_no_print(stray: Stray) -> bool:
    return stray.certain or _began_as_record(stray) or console.FRAGMENT.search(stray.excerpt) is not None


def _began_as_record(stray: Stray) -> bool:
    return _RECORD_START.match(stray.excerpt) is not None


def read_records(
    path: str, found: Iterable[Document | Stray], formats: Sequence[type[Importer]]
) -> Iterator[Batch | Problem]:
    """Yields nothing if no record is in a known format."""
    return _File(path, formats).read(found)


class _File:
    def __init__(self, path: str, formats: Sequence[type[Importer]]) -> None:
        self._path = path
        self._formats = formats
        self._importers: dict[type[Importer], Importer] = {}
        self._batcher = SpanBatcher()
        self._gave_any = False

    def read(self, found: Iterable[Document | Stray]) -> Iterator[Batch | Problem]:
        strays = Strays(self._path, self._is_bookkeeping)
        for each in found:
            if isinstance(each, Stray):
                yield from strays.add(each)
            elif claimed := self._claimed(each.value, 0):
                yield from strays.saw_record(from_console=isinstance(claimed[0][0], console.Console))
                yield from self._take(each.line, [(importer, importer.read(record)) for importer, record in claimed])
            elif not has_nothing_to_analyse(each.value):
                yield from strays.add(_unknown_object(each))
        yield from self._take(None, [(importer, importer.finish()) for importer in self._importers.values()])
        yield from self._batcher.flush()
        if not strays.format_known:
            yield from strays.broken_records()
        elif not self._gave_any:
            kind = next(iter(self._importers))
            yield skipped(self._path, f"it is in a known format ({kind.name}), but {kind.if_empty}")

    def _is_bookkeeping(self, keys: Iterable[str]) -> bool:
        return any(not kind.bookkeeping.isdisjoint(keys) for kind in self._importers)

    def _claimed(self, value: Any, depth: int) -> list[tuple[Importer, Fields]]:
        """The record itself, or those inside it: APIs and scripts wrap their lists in pages of many shapes."""
        if type(value) is dict:
            for kind in self._formats:
                if (not depth or kind.may_be_wrapped) and kind.claims(value):
                    if kind not in self._importers:
                        self._importers[kind] = kind(self._path)
                    return [(self._importers[kind], value)]
        if depth >= _DEEPEST_WRAPPING or (type(value) is dict and self._is_bookkeeping(value)):
            return []
        inside = value.values() if type(value) is dict else value
        return [found for item in inside if type(item) in (dict, list) for found in self._claimed(item, depth + 1)]

    def _take(self, line: int | None, outputs: list[tuple[Importer, Imported]]) -> Iterator[Batch | Problem]:
        losses = []
        for importer, imported in outputs:
            try:
                for item in imported:
                    self._gave_any = True
                    if isinstance(item, SpanRecord):
                        yield from self._batcher.add(item)
                    elif isinstance(item, Loss):
                        losses.append(item)
                    else:
                        yield item
            except BadValue as error:
                losses.append(Loss(f"{importer.name}: {error}"))
            except RecursionError:
                losses.append(Loss(f"{importer.name}: a value is nested too deeply"))
        if losses:
            self._gave_any = True
            yield Problem(self._path, line, losses[0].cause, sum(loss.rejected for loss in losses))


def _unknown_object(document: Document) -> Stray:
    if console.is_end_of_span(document.value):
        return Stray(document.line, "the end of a console span whose start is missing", certain=True)
    return Stray(document.line, _UNKNOWN_OBJECT, keys=tuple(document.value))
