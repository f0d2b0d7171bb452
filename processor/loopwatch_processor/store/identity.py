"""What a data folder remembers of its place in a store."""

import hashlib
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Final

from loopwatch_core.errors import UsageError

_NAME_FILE: Final = "processor.id"
_URL_FILE: Final = "database.digest"
_ROUNDS: Final = 100_000  # the URL holds a password


def replica_name(folder: Path) -> str:
    """It lives beside the journal, since the marks that it stands for are about that journal."""
    with _explained(folder / _NAME_FILE) as path:
        if not (path.exists() and path.read_bytes().strip()):
            path.write_text(secrets.token_hex(8) + "\n")
        return path.read_text(errors="replace").strip()


class KnownUrl:
    """A server that is down looks like a mistyped one, but for this: its URL has worked from this folder before."""

    def __init__(self, folder: Path, url: str, salt: str) -> None:
        self._path = folder / _URL_FILE
        self._digest = hashlib.pbkdf2_hmac("sha256", url.encode(errors="replace"), salt.encode(), _ROUNDS)

    @property
    def has_worked(self) -> bool:
        with _explained(self._path) as path:
            return path.exists() and path.read_bytes() == self._digest

    def remember(self) -> None:
        if not self.has_worked:
            with _explained(self._path) as path:
                path.touch(0o600)
                path.write_bytes(self._digest)


@contextmanager
def _explained(path: Path) -> Iterator[Path]:
    try:
        yield path
    except OSError as error:
        raise UsageError(f"Cannot use {path}: {error.strerror}.") from error
