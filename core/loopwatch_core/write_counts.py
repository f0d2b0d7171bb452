"""What a memory write's own result says about how much it stored."""

import re
from typing import Final

from loopwatch_core.results import ResultSummary

_COUNT: Final = re.compile(
    r"""["'](?:n_|num_)?(?:(stored|saved|written|inserted|upserted|added)|(failed|rejected)|attempted|requested)"""
    r"""(?:_?count)?["']: ?(\d{1,9}|false)\b""",
    re.IGNORECASE,
)


def stated_counts(result: ResultSummary) -> tuple[int, int] | None:
    """Records attempted and stored. A bare `"stored": 0` is no loss: there may have been nothing to store."""
    if result.excerpt in ("false", "False"):
        return 1, 0
    if not result.shape.startswith("object") or result.excerpt.count("{") > 1:  # nested, it may be the record itself
        return None
    stored, failed, attempted = None, 0, 0
    for says_stored, says_failed, value in _COUNT.findall(result.excerpt):
        count = int(value) if value.isdecimal() else 0
        if says_stored:
            stored, attempted = (stored or 0) + count, max(attempted, not value.isdecimal())
        elif says_failed:
            failed += count
        else:
            attempted = count
    return None if stored is None else (max(attempted, stored + failed), stored)
