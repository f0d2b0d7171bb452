"""Read every input in turn, and report progress."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path

from loopwatch_processor.batch import Batch
from loopwatch_processor.files.detect import read_content
from loopwatch_processor.files.problem import Problem
from loopwatch_processor.files.sources import STDIN, InputFile, find_sources, unreadable
from loopwatch_processor.files.streams import CHUNK_SIZE, ByteStream

OnProgress = Callable[[int, int | None], None]


def read_inputs(paths: Sequence[str], on_progress: OnProgress | None = None) -> Iterator[Batch | Problem]:
    """Read files, folders, and `-` for standard input.

    Raises UsageError at once for a path that is missing or unreadable. `on_progress` gets the bytes done and the
    total, as stored on disk; the total is None if any input is a pipe.
    """
    found = find_sources(paths)
    sizes = [source.size for source in found if isinstance(source, InputFile)]
    total = None if None in sizes else sum(size or 0 for size in sizes)
    return _read_all(found, _Progress(total, on_progress))


class _Progress:
    def __init__(self, total: int | None, on_progress: OnProgress | None) -> None:
        self._total = total
        self._on_progress = on_progress
        self.done = 0

    def move_to(self, done: int) -> None:
        self.done = done
        if self._on_progress:
            # A file that is still being written outgrows the total.
            self._on_progress(done, None if self._total is None else max(self._total, done))


def _read_all(found: list[InputFile | Problem], progress: _Progress) -> Iterator[Batch | Problem]:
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


def _chunks(path: str, progress: _Progress) -> Iterator[bytes]:
    with nullcontext(sys.stdin.buffer) if path == STDIN else Path(path).open("rb") as file:
        while chunk := file.read(CHUNK_SIZE):
            progress.move_to(progress.done + len(chunk))
            yield chunk
