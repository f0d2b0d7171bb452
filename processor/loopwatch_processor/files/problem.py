"""What the readers report instead of raising."""

from typing import NamedTuple


class Problem(NamedTuple):
    path: str
    line: int | None  # from 1; None if it concerns the whole file, or the format has no lines
    message: str
    rejected: int = 1  # lines or spans lost
    skipped: bool = False  # the path holds no traces, and nothing was read from it


def skipped(path: str, why: str) -> Problem:
    return Problem(path, None, why, rejected=0, skipped=True)
