"""Searches with a user's regular expression, under a time limit, since the text that it is run on can be anyone's.

`re` cannot be stopped once it backtracks, and `regex` can. RE2 needs no limit, but it has no wheels for Alpine, where
agents run too.
"""

import logging
from collections import Counter
from collections.abc import Callable
from functools import lru_cache
from typing import Any, Final

from loopwatch_core.bounded import WarningLimiter

log = logging.getLogger(__name__)

TIMEOUT_SECONDS: Final = 0.05  # an ordinary search of an excerpt takes about 0.1 ms

timeouts: Final[Counter[str]] = Counter()  # by pattern, for the whole process
_warnings: Final = WarningLimiter()


@lru_cache(maxsize=1024)
def searcher(pattern: str) -> Callable[[str], str | None]:
    """A function from a text to its first match, or None. It raises TimeoutError if it cannot tell in time.

    Raises ValueError for a pattern that is no regular expression.
    """
    compiled = _compiled(pattern)

    def search(text: str) -> str | None:
        try:
            # The limit is on the process's CPU time, so other threads must not run meanwhile and use it up.
            found = compiled.search(text, timeout=TIMEOUT_SECONDS, concurrent=False)
        except TimeoutError:
            _note_timeout(pattern, "such results are unverified")
            raise
        return found[0] if found else None

    return search


def replace(pattern: str, replacement: str, text: str) -> str:
    """Replaces every match that is not empty. It raises as `searcher` does."""
    try:
        replaced: str = _compiled(pattern).sub(
            lambda found: found[0] and replacement, text, timeout=TIMEOUT_SECONDS, concurrent=False
        )
    except TimeoutError:
        _note_timeout(pattern, "such text is masked whole")
        raise
    return replaced


@lru_cache(maxsize=1024)
def _compiled(pattern: str) -> Any:
    import regex

    try:
        return regex.compile(pattern, regex.VERSION0)  # the syntax of `re`, whatever default the app has set
    except (regex.error, ValueError, KeyError, OverflowError, RecursionError) as error:
        raise ValueError(f"{pattern[:200]!r} is not a regular expression: {error}") from error


def _note_timeout(pattern: str, effect: str) -> None:
    timeouts[pattern] += 1
    if _warnings.allows(pattern):
        log.warning(
            "searching for %r took over %g s; %s. Simplify its nested repeats", pattern[:200], TIMEOUT_SECONDS, effect
        )
