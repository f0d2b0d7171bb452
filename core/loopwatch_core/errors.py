"""Errors that the user can fix, and the suggestion that goes with a mistyped name."""

from collections.abc import Iterable
from difflib import get_close_matches


class UsageError(Exception):
    """Bad usage, settings or input. The message names the cause and what to do; commands exit with 2."""


def did_you_mean(typed: str, known: Iterable[str], cutoff: float = 0.6, quote: str = "") -> str:
    """A question such as `did you mean timeout?`, or "" if no known name is close. Case does not count."""
    spellings = {name.lower(): name for name in known}
    nearest = get_close_matches(typed.lower(), spellings, 1, cutoff)
    return f"did you mean {quote}{spellings[nearest[0]]}{quote}?" if nearest else ""
