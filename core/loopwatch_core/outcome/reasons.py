"""Whose fault a failure is, from its status code or its wording."""

import re
from functools import lru_cache

from loopwatch_core.lexicon import Lexicon, clear_on_change
from loopwatch_core.outcome.summary import EVIDENCE_LENGTH, ContentVerdict, Doubt
from loopwatch_core.vocabulary import CALLERS_FAULTS, Reason

RESULTS = Lexicon("results")

_BY_HTTP_STATUS: dict[int, Reason] = {
    400: "invalid_arguments",
    401: "auth",
    402: "auth",
    403: "auth",
    404: "not_found",
    405: "invalid_arguments",
    407: "auth",
    408: "timeout",
    410: "unavailable",
    413: "invalid_arguments",
    414: "invalid_arguments",
    415: "invalid_arguments",
    422: "invalid_arguments",
    429: "rate_limited",
    504: "timeout",
    524: "timeout",
}
_BY_EXIT_CODE: dict[int, Reason] = {124: "timeout", 127: "not_found"}

# A bare number is as likely a price or an id, so a status needs a word before it.
_HTTP_STATUS = re.compile(
    r"\b(?:http(?: error)?|status(?: code)?|code|upstream|returned|responded with|error|状态码)\W{0,4}([45]\d\d)\b"
    r"|\b([45]\d\d) (?:client|server) error|^([45]\d\d)\W{1,3}[a-z]"
)

_WORD_BREAK = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])|_")
_IDENTIFIER = re.compile(r"[A-Za-z][A-Za-z0-9_.]{1,47}|-?\d{1,9}")


def reason_for_http_status(status: int) -> Reason:
    return _BY_HTTP_STATUS.get(status) or ("unavailable" if status >= 500 else "rejected")


def reason_for_exit_code(code: int) -> Reason:
    return _BY_EXIT_CODE.get(code, "error_result")


@lru_cache(maxsize=1024)  # a broken tool repeats itself
def reason_in(evidence: str) -> Reason | None:
    if cause := cause_in(evidence):
        return cause
    wording = _in_words(evidence)
    if status := _HTTP_STATUS.search(wording):
        return reason_for_http_status(int(status[1] or status[2] or status[3]))
    rule = RESULTS.first(("reason",), wording)
    return rule.reason if rule else None


@lru_cache(maxsize=1024)
def cause_in(evidence: str) -> Reason | None:
    """The reason of a failure that looks like the caller's fault and is not, such as a table that was dropped."""
    rule = RESULTS.first(("cause",), _in_words(evidence))
    return rule.reason if rule else None


clear_on_change(reason_in.cache_clear)
clear_on_change(cause_in.cache_clear)


def _in_words(evidence: str) -> str:
    return _WORD_BREAK.sub(" ", evidence).lower()


def as_code(value: object) -> str | None:
    """A short identifier such as INDEX_FULL. Anything longer or freer is content, not a code."""
    if isinstance(value, bool) or not isinstance(value, (str, int)):
        return None
    return str(value) if _IDENTIFIER.fullmatch(str(value)) else None


def failure(
    evidence: str, reason: Reason | None = None, code: str | None = None, doubt: Doubt | None = None, rule: str = ""
) -> ContentVerdict:
    evidence = evidence[:EVIDENCE_LENGTH]
    reason = (cause_in(evidence) or reason) if reason in CALLERS_FAULTS else reason or reason_in(evidence)
    return ContentVerdict("failed", reason or "error_result", code, evidence, doubt, rule=rule)
