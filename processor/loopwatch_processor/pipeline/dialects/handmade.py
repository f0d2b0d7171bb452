"""Hand-made spans with the bare attributes `node`, `status`, `reason`, `session_id` and `feedback_to`."""

import re

from loopwatch_core.model.arguments import Arguments
from loopwatch_core.outcome import verdicts
from loopwatch_core.outcome.reasons import as_code, reason_in
from loopwatch_core.outcome.verdicts import Verdict
from loopwatch_core.vocabulary import KINDS, REASONS, Kind
from loopwatch_processor.pipeline.dialects.layout import Layout
from loopwatch_processor.pipeline.dialects.values import Attributes
from loopwatch_processor.pipeline.record import Record

_NOTHING_FOUND = frozenset({"empty", "no_results", "no_result", "no_match", "empty_result", "no_documents", "no_docs"})
_STATUSES = {
    **dict.fromkeys(("ok", "success", "succeeded", "completed", "done", "passed", "true", "成功"), verdicts.OK),
    **dict.fromkeys(_NOTHING_FOUND, verdicts.EMPTY),
    **dict.fromkeys(("paused", "interrupted", "cancelled", "canceled", "pending"), verdicts.PAUSED),
    "blocked": verdicts.BLOCKED,
}
_FAILURES = frozenset({"failed", "failure", "fail", "error", "false", "失败"})
_KIND_BY_NAME: tuple[tuple[re.Pattern[str], Kind], ...] = (
    (re.compile(r"memory.{0,12}(?:read|load|search|get|recall)|(?:read|load|search|get).{0,12}memory"), "memory_read"),
    (re.compile(r"memory"), "memory_write"),
    (re.compile(r"retriev"), "retrieval"),
)
# A hand-made span has no arguments to tell calls apart: a later success is a recovery, and no repeat proves a loop.
_NO_ARGUMENTS = Arguments(0, "", comparable=False)


def read_handmade(record: Record, attributes: Attributes, layout: Layout) -> None:
    def field(key: str) -> str:
        return layout.label(attributes, key).strip()

    record.role, record.is_plain_code, record.trusted = "step", True, True
    record.agent = record.name = field("node") or record.name
    record.kind = KINDS.get(field("kind")) or _kind_of(record.name.lower())
    record.arguments = _NO_ARGUMENTS
    record.verdict = _verdict(field("status").lower(), field("reason"))


def _kind_of(name: str) -> Kind:
    return next((kind for pattern, kind in _KIND_BY_NAME if pattern.search(name)), "tool")


def _verdict(status: str, reason: str) -> Verdict:
    if status in _STATUSES:
        return verdicts.EMPTY if _STATUSES[status] is verdicts.OK and reason in _NOTHING_FOUND else _STATUSES[status]
    told = REASONS.get(status) or reason_in(status)
    if status not in _FAILURES and not told:
        return verdicts.UNVERIFIED
    known = REASONS.get(reason.lower()) or told
    return Verdict("failed", known or reason_in(reason) or "error_result", code=None if known else as_code(reason))
