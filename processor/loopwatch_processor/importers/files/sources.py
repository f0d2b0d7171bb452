"""From the paths that the user gave to the files to read, and the problems that readers report instead of raising."""

import os
import stat
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from loopwatch_core.errors import UsageError


class Problem(NamedTuple):
    """A part of an input that could not be read."""

    path: str
    line: int | None  # from 1; None if it concerns the whole file, or the format has no lines
    message: str
    rejected: int = 1  # lines or spans lost
    skipped: bool = False  # the path holds no traces, and nothing was read from it


def skipped(path: str, why: str) -> Problem:
    return Problem(path, None, why, rejected=0, skipped=True)


STDIN = "-"


class InputFile(NamedTuple):
    path: str
    size: int | None  # None for standard input and pipes
    named: bool  # given by the user, not found in a folder


def find_sources(paths: Sequence[str]) -> list[InputFile | Problem]:
    return [found for path in paths for found in _expand(path)]


def unreadable(path: str, error: OSError) -> Problem:
    return Problem(path, None, f"cannot be read: {error.strerror or error}")


def _expand(path: str) -> list[InputFile | Problem]:
    if path == STDIN:
        return [InputFile(path, None, named=True)]
    if not path:
        raise UsageError("an input path is empty; give a file, a folder, or - for standard input")
    try:
        status = Path(path).stat()
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    # Asked, not tried: opening a pipe just to check it would block, or end its writer.
    if not os.access(path, os.R_OK):
        raise UsageError(f"cannot read {path}: Permission denied")
    if stat.S_ISDIR(status.st_mode):
        return list(_walk(Path(path), set())) or [skipped(path, "the folder has no files")]
    return [InputFile(path, status.st_size if stat.S_ISREG(status.st_mode) else None, named=True)]


def _walk(path: Path, visited_folders: set[Path]) -> Iterator[InputFile | Problem]:
    try:
        status = path.stat()
        if stat.S_ISREG(status.st_mode):
            yield InputFile(str(path), status.st_size, named=False)
        elif stat.S_ISDIR(status.st_mode) and path.resolve() not in visited_folders:
            visited_folders.add(path.resolve())  # links can form a cycle
            for child in sorted(path.iterdir()):
                if not child.name.startswith("."):
                    yield from _walk(child, visited_folders)
    except OSError as error:
        yield unreadable(str(path), error)
