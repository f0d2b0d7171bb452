"""Whether a graph's node, which made no call that can be seen, found anything."""

import re
from collections.abc import Mapping
from typing import Final

from loopwatch_core.results import ResultSummary
from loopwatch_core.verdicts import EMPTY, OK, Verdict

_GOOD_WHEN_EMPTY: Final = re.compile(r"err|warn|fail|issue|problem|violation|log|messages|history", re.IGNORECASE)
_FINDINGS: Final = re.compile(r"context|doc|result|hit|passage|chunk|source|article|match", re.IGNORECASE)
_BOOKKEEPING: Final = 80  # characters: a counter, a flag or the query


def judge_update(update: ResultSummary, fields: Mapping[str, ResultSummary]) -> Verdict:
    """`update` is what the node wrote to the state, and `fields` are its parts by name."""
    sign = update.sign
    if sign.state == "failed":
        return Verdict("failed", sign.reason, silent=True, code=sign.code)
    if any(map(_holds_content, fields.values())):
        return OK
    found = (field.sign.state == "ok" for name, field in fields.items() if _FINDINGS.search(name))
    may_be_blank = not any(found)
    found_nothing = (
        _is_nothing(name, field, may_be_blank) for name, field in fields.items() if not _GOOD_WHEN_EMPTY.search(name)
    )
    return EMPTY if sign.state == "empty" or any(found_nothing) else OK


def _is_nothing(name: str, field: ResultSummary, may_be_blank: bool) -> bool:
    """Nodes also reset fields with None or "", so those count only in a field that is named for what was found."""
    state = field.sign.state
    return state == "empty" or (may_be_blank and state in ("blank", "null") and _FINDINGS.search(name) is not None)


def _holds_content(field: ResultSummary) -> bool:
    return field.sign.state == "ok" and (field.shape != "text" or field.size > _BOOKKEEPING)
