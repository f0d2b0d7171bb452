"""The processor's log.

Text from traces can forge no line and move no cursor in it, secrets are masked, and no input can flood it.
"""

import logging
import re
import sys
import threading
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Final
from urllib.parse import unquote

from loopwatch_core.config import Settings
from loopwatch_processor.common.terminal import plain

LINES_A_MINUTE: Final = 60  # from one place in the code
_MASK: Final = "***"
_LONGEST_LINE: Final = 4000
# A password such as "loopwatch" is also an ordinary word, and masking that everywhere would give it away.
_SHORTEST_TOLD_BY_VALUE: Final = 10
_PASSWORD: Final = re.compile(r"(://[^\s:/@]{0,256}:)(\S{1,1024})(?=@)|(password=)([^\s&]+)", re.IGNORECASE)
_OURS: Final = ("loopwatch", "loopwatch_processor")


class SafeFormatter(logging.Formatter):
    """A record is one line. Those of its traceback are marked, as an exception's message may hold anything."""

    def __init__(self, secrets: Iterable[str] = ()) -> None:
        super().__init__()
        self._secrets = sorted({each for each in secrets if len(each) >= _SHORTEST_TOLD_BY_VALUE}, key=len)[::-1]

    def format(self, record: logging.LogRecord) -> str:
        first = f"{self.formatTime(record)} {record.levelname} {record.getMessage()}"
        rest = self.formatException(record.exc_info).split("\n") if record.exc_info else []
        return "\n  | ".join(plain(self._masked(line), _LONGEST_LINE) for line in (first, *rest))

    def _masked(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, _MASK)
        return _PASSWORD.sub(lambda found: (found[1] or found[3]) + _MASK, text)


@dataclass
class _Minute:
    began: float
    lines: int = 0


class Throttle(logging.Filter):
    """A fault that comes with every span must not fill the disk. Lesser lines tell of changes, and all stay."""

    def __init__(self) -> None:
        super().__init__()
        self._minutes: dict[tuple[str, int], _Minute] = {}  # by place in the code, so their number has a bound

    def filter(self, record: logging.LogRecord) -> bool:
        if record.levelno < logging.WARNING:
            return True
        place = record.pathname, record.lineno
        minute = self._minutes.get(place)
        if minute is None or not 0 <= record.created - minute.began < 60:
            if minute is not None and minute.lines > LINES_A_MINUTE:
                _append(record, f"{minute.lines - LINES_A_MINUTE} like this were left out before it")
            minute = self._minutes[place] = _Minute(record.created)
        minute.lines += 1
        if minute.lines == LINES_A_MINUTE:
            _append(record, "more like this are left out for up to a minute")
        return minute.lines <= LINES_A_MINUTE


def _append(record: logging.LogRecord, remark: str) -> None:
    record.msg = f"{record.msg} ({remark})"


def set_up_logging(settings: Settings) -> None:
    """Sends everything through the formatter: libraries' logs, warnings, and exceptions that nobody caught."""
    handler = logging.StreamHandler()
    handler.setFormatter(SafeFormatter(_secrets_in(settings)))
    handler.addFilter(Throttle())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    for name in _OURS:
        logging.getLogger(name).setLevel(logging.INFO)
    logging.captureWarnings(True)
    sys.excepthook = lambda _kind, error, _traceback: _log_uncaught(error)
    threading.excepthook = lambda thread: _log_uncaught(thread.exc_value)


def mask_secrets(settings: Settings) -> None:
    """For settings that have taken the place of those that logging was set up with."""
    for handler in logging.getLogger().handlers:
        if isinstance(handler.formatter, SafeFormatter):
            handler.setFormatter(SafeFormatter(_secrets_in(settings)))


def _log_uncaught(error: BaseException | None) -> None:
    if not isinstance(error, SystemExit):
        logging.getLogger(__name__).critical("an unexpected error; please report this", exc_info=error)


def _secrets_in(settings: Settings) -> list[str]:
    urls = f"{settings.database_url} {settings.forward}"
    passwords = [found[2] or found[4] for found in _PASSWORD.finditer(urls)]
    keys = (settings.token, settings.admin_token, settings.read_token, settings.fingerprint_key, *settings.notify)
    return [*passwords, *map(unquote, passwords), *(key.strip() for key in keys if key)]
