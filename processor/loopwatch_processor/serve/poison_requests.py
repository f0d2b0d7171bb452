"""A request that kills the process while it is judged stays in the journal, and would kill it at every start."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Final

log = logging.getLogger(__name__)

WATCHED_SIZE: Final = 4 * 1024**2  # a smaller request cannot use up a process's memory
ATTEMPTS: Final = 3


class PoisonRequests:
    """While a large request is judged, a file bears its position in the journal. Its length counts the attempts."""

    def __init__(self, folder: Path, first_position: int) -> None:
        self._folder = folder
        for path in folder.glob("judging-*"):
            position = path.name.removeprefix("judging-")
            if position.isdecimal() and int(position) < first_position:
                path.unlink()

    def is_fatal(self, position: int) -> bool:
        path = self._path(position)
        return path.exists() and path.stat().st_size >= ATTEMPTS

    @contextmanager
    def watching(self, position: int) -> Iterator[None]:
        path = self._path(position)
        try:
            with path.open("ab") as file:
                file.write(b".")
        except OSError as error:
            log.warning("cannot write %s: %s", path, error.strerror)
        try:
            yield
        finally:
            path.unlink(missing_ok=True)

    def _path(self, position: int) -> Path:
        return self._folder / f"judging-{position}"
