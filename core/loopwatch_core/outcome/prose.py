"""What the opening and closing lines of a text say. The words are in the lexicon; this decides where they count.

Only lines of bounded length are read, so a document that is merely about an error is fine.
"""

import re
from typing import Final

from msgspec.structs import replace

from loopwatch_core.lexicon import LexiconRule, own_languages
from loopwatch_core.outcome.pages import read_markup, read_snapshot
from loopwatch_core.outcome.reasons import RESULTS, as_code, failure, reason_for_http_status, reason_in
from loopwatch_core.outcome.summary import BLANK, OK, OPAQUE, ContentVerdict
from loopwatch_core.outcome.terminals import (
    TRACEBACK,
    TRAILER_ENDS,
    is_test_report,
    last_exception,
    read_exit_code,
    without_quoted_command,
    without_trailer,
)
from loopwatch_core.outcome.wording import has_context, verdict_of

_LINE: Final = 400
_WINDOW: Final = 1200
_SHORT: Final = 300
_FIRST_WORDS: Final = 56  # characters

_EXCEPTION_TYPE: Final = re.compile(r"(?:\w{1,40}\.){0,6}([A-Z]\w{0,70})(?:[:(]|$)")
_HTTP_STATUS: Final = re.compile(
    r"(?:http(?:/[\d.]{1,3})?(?: status)?:? ([45]\d\d)\b|status[ _]?code\W{1,3}([45]\d\d)\b|([45]\d\d)\W{1,3}(?:bad "
    r"(?:request|gateway)|unauthori|payment req|forbidden|not found|method not|not acceptable|request timeout|conflict"
    r"|gone|unprocessable|too many|internal server|service (?:temporarily )?unavailable|gateway time|client error"
    r"|server error|<!doctype|<html|\{))",
    re.IGNORECASE,
)
_OBJECT_ADDRESS: Final = re.compile(r"\[?<[\w. <>]{1,200} at 0x[0-9a-fA-F]{4,16}>")
_NOT_AWAITED: Final = re.compile(r"\[?<coroutine object |\[object Promise\]$|Promise \{ <pending> \}$")
_NOT_SERIALISED: Final = re.compile(r"\[object Object\](?:,\[object Object\]){0,20}$")
# What emitters write for content that they leave out: OpenInference, ADK, Langfuse, Mastra and Logfire.
HIDDEN_BY_EMITTER: Final = re.compile(
    r"__REDACTED__|<not (?:serializable|specified)>|<fully masked due to [\w ]{1,40}>|<truncated due to [\w ]{1,40}>"
    r"|\[tool[-_]result(?:: [^\]\n]{1,200})?\]|\[Scrubbed due to [^\]\n]{1,200}\]"
)

NOT_AWAITED: Final = ContentVerdict("failed", "null_result", None, "a coroutine", rule="structure.not_awaited")


def read_prose(text: str) -> ContentVerdict:
    """`text` is stripped and not empty."""
    if len(text) <= _SHORT and text[0] in "[<_P" and (said := _read_stand_in(text)):
        return said
    if text[-1] in TRAILER_ENDS:
        text = without_trailer(text)
        if not text:
            return BLANK
    opening = text[:_LINE].partition("\n")[0].rstrip()
    closing = text[-_LINE:].rpartition("\n")[2] if "\n" in text else ""
    said = (
        read_exit_code(text, opening, closing)
        or (read_markup(text, read_prose) if text[0] == "<" else None)
        or _read_opening(text, opening)
        or (_read_closing(text, closing) or read_snapshot(text) if closing else None)
    )
    if said is None:
        return _read_script(text) if len(text) <= _SHORT and not text.isascii() else OK
    return replace(said, doubt="tests") if said.state == "failed" and closing and is_test_report(text) else said


def _read_stand_in(text: str) -> ContentVerdict | None:
    """What a language or an emitter prints in the place of a value."""
    if _NOT_AWAITED.match(text):
        return NOT_AWAITED
    if _NOT_SERIALISED.match(text):
        return failure(text, "parse_error", rule="structure.not_serialised")
    return OPAQUE if HIDDEN_BY_EMITTER.fullmatch(text) or _OBJECT_ADDRESS.match(text) else None


def _read_opening(text: str, opening: str) -> ContentVerdict | None:
    if opening.startswith(TRACEBACK):
        return _exception_verdict(last_exception(text) or text[-_LINE:].rpartition("\n")[2], "format.traceback")
    if "ommand " in opening[:17]:
        opening = without_quoted_command(text) or opening
    is_brief = len(text) <= _SHORT and text.count("\n") <= 1
    if stated := _HTTP_STATUS.match(opening):
        status = stated[1] or stated[2] or stated[3]
        said = failure(opening, reason_for_http_status(int(status)), status, rule="structure.http_status")
    else:
        rule = RESULTS.first(("opening", "brief"), opening) if is_brief else _rule_of_line(("opening",), opening)
        if rule is None or (rule.means == "unread" and rule.id.partition(".")[2] in own_languages()):
            return None
        if rule.means == "ok" and not is_brief and not rule.id.startswith("declared."):
            return None  # a good start does not vouch for the end
        if rule.id == "format.exception":
            said = replace(_exception_verdict(opening, rule.id), doubt=None)
        else:
            said = verdict_of(rule, opening)
    if said.state != "failed":
        return said
    if has_context("explanation", text[:_WINDOW]):
        return replace(said, doubt="record")
    if _is_log(text[:_WINDOW], opening):
        return replace(said, doubt="quote")
    # A bare label has its cause on the next line.
    is_bare = (len(opening) < 16 or opening.endswith(":")) and not said.code and len(text) > len(opening)
    return failure(" ".join(text[:_LINE].split()), doubt=said.doubt, rule=said.rule) if is_bare else said


def _read_closing(text: str, closing: str) -> ContentVerdict | None:
    if exception := last_exception(text):
        said = _exception_verdict(exception, "format.traceback")
    else:
        rule = _rule_of_line(("closing",), closing)
        if rule is None:
            return None
        is_exception = rule.id == "format.exception"
        said = _exception_verdict(closing, rule.id) if is_exception else verdict_of(rule, closing, "quote")
    if said.state != "failed":
        return said
    if _is_log(text[-_WINDOW:], closing) or has_context("explanation", text[:_WINDOW]):
        return None
    is_one_field_of_many = said.rule == "format.failed_field" and text[-_WINDOW:].count(": ") > 2
    return replace(said, doubt="record") if is_one_field_of_many else said


def _rule_of_line(places: tuple[str], line: str) -> LexiconRule | None:
    """In a longer text, an error shows in a line's first words, unless a program's name or a path goes before it."""
    return RESULTS.first(places, line, None if ": " in line else _FIRST_WORDS)


def _read_script(text: str) -> ContentVerdict:
    rule = RESULTS.first(("script",), text)
    return OK if rule is None or rule.id.partition(".")[2] in own_languages() else verdict_of(rule, text)


def _exception_verdict(line: str, rule: str) -> ContentVerdict:
    named = _EXCEPTION_TYPE.match(line)
    return failure(line, reason_in(line[:_LINE]) or "exception", as_code(named[1]) if named else None, "quote", rule)


def _is_log(window: str, error_line: str) -> bool:
    patterns = (pattern for rule, pattern in RESULTS.candidates("context", window) if rule.means == "log")
    log_lines = sum(len(pattern.findall(window)) for pattern in patterns)
    repeats = not error_line[:1].isspace() and window.count("\n" + error_line[:6]) >= 3 and error_line[:3] != "npm"
    return log_lines >= 1 + (not error_line.startswith("[") and window.count("\n") > 1) or repeats
