"""A step's outcome, from what it raised and what it returned."""

import re
from collections.abc import Mapping
from typing import Final

from msgspec import Struct

from loopwatch_core.config.tool_rules import ToolRule
from loopwatch_core.outcome import ResultSummary
from loopwatch_core.outcome.exceptions import Raised
from loopwatch_core.outcome.reasons import as_code, cause_in, reason_for_http_status, reason_in
from loopwatch_core.outcome.tool_names import (
    fetches_logs,
    reads_as_look_up,
    reads_as_quoting,
    reporting_role,
    returns_prose,
    validates,
)
from loopwatch_core.outcome.wording import has_context
from loopwatch_core.text.patterns import searcher
from loopwatch_core.vocabulary import CALLERS_FAULTS, Kind, Outcome, Reason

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


class Verdict(Struct, frozen=True, gc=False, cache_hash=True):
    """How a step went, and why. A failure is silent if the framework took it for a success."""

    outcome: Outcome
    reason: Reason | None = None
    silent: bool = False
    code: str | None = None
    rule: str = ""  # the id of the rule that decided; none has if nothing spoke against the step

    @property
    def rank(self) -> int:
        """How strong the evidence is: from 1, what the user declared, to 5, the wording of the result."""
        return _RANKS.get(self.rule.partition(".")[0], WORDING)

    @property
    def rests_on_wording(self) -> bool:
        """Such a failure is reported, and `enforce` does not act on it."""
        return self.silent and bool(self.rule) and self.rank == WORDING


WORDING: Final = 5
_RANKS: Final = {"declared": 1, "raised": 2, "flag": 2, "dependency": 3, "structure": 4}

OK: Final = Verdict("ok")
EMPTY: Final = Verdict("empty")
PAUSED: Final = Verdict("paused")
UNVERIFIED: Final = Verdict("unverified")
OVERRULED: Final = Verdict("unverified", rule="false_alarm")  # a person marked what was found as wrong
BLOCKED: Final = Verdict("blocked", "guardrail")
BREAKER_OPEN: Final = Verdict("blocked", "breaker_open")
_NULL_RESULT: Final = Verdict("failed", "null_result", silent=True, rule="structure.none")
_UNCONFIRMED: Final = Verdict("failed", "unconfirmed", silent=True, rule="structure.write_count")
_REFUSED: Final = Verdict("failed", "error_result", silent=True, rule="structure.write_count")
_PARTIAL: Final = Verdict("failed", "partial", silent=True, rule="structure.write_count")
_DECLARED_NONE: Final = {
    "failed": Verdict("failed", "null_result", silent=True, rule="declared.none_is"),
    "empty": Verdict("empty", rule="declared.none_is"),
    "ok": Verdict("ok", rule="declared.none_is"),
}

# What emitters write in `error.type` when a flag, not an exception, told them.
_FLAGS = frozenset({"tool_error", "TOOL_ERROR"})


def judge(
    kind: Kind,
    name: str,
    result: ResultSummary | None,
    raised: Raised | None,
    rule: ToolRule,
    returns_value: bool | None = None,
) -> Verdict:
    """`returns_value` is what the tool's annotation promises, where that is known and leaves no doubt."""
    if raised is not None:
        return judge_raised(raised, result)
    if result is None:
        return UNVERIFIED
    if (rule.ok_if or rule.failed_if) and (overridden := _by_pattern(result, rule)):
        return overridden
    if result.content_verdict.state == "ok" and rule.min_score is None and kind != "memory_write":
        return OK
    verdict = _judge_content(kind, name, result, rule, returns_value)
    return OK if rule.ignores(verdict.rule) else verdict


def _judge_content(kind: Kind, name: str, result: ResultSummary, rule: ToolRule, returns_value: bool | None) -> Verdict:
    said = result.content_verdict
    if kind == "memory_write" and said.state != "failed" and (doubted := _doubt_write(result, rule)):
        return doubted
    if said.state == "ok":
        too_weak = rule.min_score is not None and result.top_score is not None and result.top_score < rule.min_score
        return Verdict("empty", rule="declared.min_score") if too_weak else OK
    if said.state == "failed":
        failed = Verdict("failed", said.reason, not said.flagged, said.code, said.rule)
        return OK if _was_asked_for(result, failed, kind, name) else failed
    if said.state == "null":
        return _judge_none(kind, name, rule, returns_value)
    if said.state == "blank" and not _looks_up(kind, name):
        return OK
    if said.state in ("blank", "empty"):
        return Verdict("empty", rule=said.rule)
    # Emitters that mask all content write "redacted" too.
    is_blocked = said.state == "withheld" and result.excerpt.strip("[]<>* \n").lower() != "redacted"
    return BLOCKED if is_blocked else Verdict("unverified", rule=said.rule)


def judge_raised(raised: Raised, result: ResultSummary | None = None) -> Verdict:
    if raised.is_pause:
        return PAUSED
    if raised.is_block:
        return BLOCKED
    stated = result.content_verdict if result is not None and result.content_verdict.state == "failed" else None
    if raised.type in _FLAGS or not (raised.type or raised.message):
        reason = stated.reason if stated else reason_in(raised.message)
        return Verdict("failed", reason or "error_result", code=stated.code if stated else None, rule="flag.error")
    if raised.type.isdecimal() and 400 <= int(raised.type) <= 599:
        reason = reason_for_http_status(int(raised.type))
    else:
        reason = reason_in(raised.type) or reason_in(raised.message)
    if reason in CALLERS_FAULTS:
        reason = cause_in(raised.message) or reason
    if reason is None and stated and stated.reason != "error_result":
        reason = stated.reason
    return Verdict("failed", reason or "exception", code=as_code(raised.type), rule="raised.exception")


def judge_stored(verdict: Verdict, attempted: int, confirmed: int | None, rule: ToolRule) -> Verdict:
    """Corrects a write's verdict by how many of its records the store confirmed."""
    if verdict.outcome in ("paused", "blocked") or (verdict.outcome == "failed" and not verdict.silent):
        return verdict
    if confirmed is not None and 0 < confirmed < attempted:
        return _PARTIAL
    if verdict.outcome == "failed" and verdict.reason not in ("unconfirmed", "null_result"):
        return verdict
    if attempted and confirmed is None:
        return _UNCONFIRMED if rule.require_confirmation else verdict
    return _UNCONFIRMED if attempted and not confirmed else OK


def _doubt_write(result: ResultSummary, rule: ToolRule) -> Verdict | None:
    counts = stated_counts(result)
    if counts is not None and counts[1] < counts[0]:
        return _PARTIAL if counts[1] else _REFUSED
    says_nothing = (
        result.content_verdict.state in ("null", "blank", "empty") or result.excerpt == "0" or counts == (0, 0)
    )
    return _UNCONFIRMED if rule.require_confirmation and says_nothing else None


def _by_pattern(result: ResultSummary, rule: ToolRule) -> Verdict | None:
    try:
        if rule.failed_if and (found := searcher(rule.failed_if)(result.excerpt)) is not None:
            said = result.content_verdict
            reason = said.reason or reason_in(found[:200]) or "error_result"
            return Verdict("failed", reason, not said.flagged, said.code, "declared.failed_if")
        is_declared_ok = rule.ok_if and searcher(rule.ok_if)(result.excerpt) is not None
        return Verdict("ok", rule="declared.ok_if") if is_declared_ok else None
    except TimeoutError:  # the search has counted and logged it
        return UNVERIFIED


def _looks_up(kind: Kind, name: str) -> bool:
    return kind in ("retrieval", "memory_read") or (kind == "tool" and reads_as_look_up(name))


def _was_asked_for(result: ResultSummary, failed: Verdict, kind: Kind, name: str) -> bool:
    """Whether the failure is of something that the tool reports on, so that the tool itself has worked."""
    if failed.rank <= 2:
        return False
    said, role = result.content_verdict, reporting_role(name)
    if role == "rewrites" and failed.rank == WORDING:
        return not has_context("own_work", said.evidence)
    if failed.rank == WORDING and fetches_logs(name) and (said.doubt or "\n" in result.excerpt.strip()):
        return not has_context("log_access", said.evidence)
    if validates(name) and said.rule == "en.bad_input":
        return said.reason != "auth"
    if said.doubt == "tests":  # in a plain shell, an exit code is the outcome of the agent's own command
        return role in ("tests", "checks") or said.rule != "structure.exit_code"
    if role == "checks" and said.code == "EXIT_1":
        return True
    if said.doubt == "record":
        return (
            role in ("status", "answers") or _looks_up(kind, name) or (failed.rank == WORDING and _quotes(kind, name))
        )
    if said.doubt == "mention":
        return _quotes(kind, name)
    if said.doubt == "state":
        return role == "status" or validates(name)
    return said.doubt == "quote" and (kind in ("retrieval", "memory_read") or reads_as_quoting(name))


def _quotes(kind: Kind, name: str) -> bool:
    """Whether a step's sentences are likely to be about something other than itself."""
    is_named_so = returns_prose(name) or reads_as_quoting(name) or validates(name) or reporting_role(name)
    return kind not in ("tool", "memory_write") or bool(is_named_so)


def _judge_none(kind: Kind, name: str, rule: ToolRule, returns_value: bool | None) -> Verdict:
    if rule.none_is is not None:
        return _DECLARED_NONE[rule.none_is]
    if kind == "memory_read":  # how a store says that it has no such key
        return EMPTY
    expected = _looks_up(kind, name) if returns_value is None else returns_value
    return _NULL_RESULT if expected else OK


_GOOD_WHEN_EMPTY: Final = re.compile(r"err|warn|fail|issue|problem|violation|log|messages|history", re.IGNORECASE)
_FINDINGS: Final = re.compile(r"context|doc|result|hit|passage|chunk|source|article|match", re.IGNORECASE)
_BOOKKEEPING: Final = 80  # characters: a counter, a flag or the query


def judge_update(update: ResultSummary, fields: Mapping[str, ResultSummary]) -> Verdict:
    """`update` is what the node wrote to the state, and `fields` are its parts by name."""
    said = update.content_verdict
    if said.state == "failed":
        return Verdict("failed", said.reason, silent=True, code=said.code, rule=said.rule)
    if any(map(_holds_content, fields.values())):
        return OK
    found = (field.content_verdict.state == "ok" for name, field in fields.items() if _FINDINGS.search(name))
    may_be_blank = not any(found)
    found_nothing = (
        _is_nothing(name, field, may_be_blank) for name, field in fields.items() if not _GOOD_WHEN_EMPTY.search(name)
    )
    return EMPTY if said.state == "empty" or any(found_nothing) else OK


def _is_nothing(name: str, field: ResultSummary, may_be_blank: bool) -> bool:
    """Nodes also reset fields with None or "", so those count only in a field that is named for what was found."""
    state = field.content_verdict.state
    return state == "empty" or (may_be_blank and state in ("blank", "null") and _FINDINGS.search(name) is not None)


def _holds_content(field: ResultSummary) -> bool:
    return field.content_verdict.state == "ok" and (field.shape != "text" or field.size > _BOOKKEEPING)
