"""What the opening and closing lines of a text say. The words are in the lexicon; this decides where they count.

Only lines of bounded length are read, so a document that is merely about an error is fine.
"""

import re
from itertools import takewhile
from typing import Final

from msgspec.structs import replace

from loopwatch_core.lexicon import LexiconRule, own_languages
from loopwatch_core.outcome.pages import read_markup, read_snapshot
from loopwatch_core.outcome.reasons import RESULTS, as_code, failure, reason_for_http_status, reason_in
from loopwatch_core.outcome.sentences import read_sentence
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
from loopwatch_core.text.excerpts import clip

_LINE: Final = 400
_WINDOW: Final = 1200
_SHORT: Final = 300
_FIRST_WORDS: Final = 56  # characters

_MAX_DIAGNOSTICS: Final = 6  # lines

_COLOUR: Final = re.compile(r"\x1b\[[\d;]{0,20}[mK]")
_DIAGNOSTIC: Final = re.compile(
    r"(?:/[\w./-]{1,80}/|\./)?(?!(?:description|summary|title|subject|text|body|comment|fix|feat|chore|docs|test|note|hint|status|state|reason|message):)"
    r"[a-z][\w+-]{0,24}(?:\.sh)?(?: \(\w{1,12}\))?: |W(?:ARNING|arning|ARN)?: "
)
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
    if "\x1b" in text:
        text = _COLOUR.sub("", clip(text, 4 * _WINDOW, 4 * _WINDOW)).strip() or "-"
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
        or (_read_diagnostics(text) if closing and ": " in opening and _DIAGNOSTIC.match(opening) else None)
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
    said: ContentVerdict | None
    if opening[:1] in "45HhSs" and (stated := _HTTP_STATUS.match(opening)):
        status = stated[1] or stated[2] or stated[3]
        said = failure(opening, reason_for_http_status(int(status)), status, rule="structure.http_status")
    else:
        said = _read_brief(opening) if is_brief else _read_first_line(text, opening)
    if said is None or said.state != "failed":
        is_heading = said is not None and said.state == "empty" and opening.endswith(":") and len(text) > len(opening)
        return None if is_heading else said
    if has_context("explanation", text[:_WINDOW]):
        return replace(said, doubt="record")
    if _is_log(text[:_WINDOW], opening):
        return replace(said, doubt="quote")
    # A bare label has its cause on the next line.
    is_bare = (len(opening) < 16 or opening.endswith(":")) and not said.code and len(text) > len(opening)
    return failure(" ".join(text[:_LINE].split()), doubt=said.doubt, rule=said.rule) if is_bare else said


def _read_brief(line: str) -> ContentVerdict | None:
    scanned = RESULTS.scan(line)
    rule = RESULTS.first(("opening", "brief"), line, scanned)
    if rule is None:
        return read_sentence(line, scanned)
    if rule.means == "unread":
        return None if rule.id.partition(".")[2] in own_languages() else read_sentence(line) or verdict_of(rule, line)
    return _opening_verdict(rule, line)


def _read_first_line(text: str, line: str) -> ContentVerdict | None:
    """A message may go on with advice, so a first line that stands alone is read as a brief text is, with doubt."""
    stands_alone = len(text) <= _WINDOW and (len(line) <= _SHORT // 2 or len(text) <= 2 * _SHORT)
    rule = _rule_of_line(("opening", "brief") if stands_alone else ("opening",), line)
    if rule is None or (rule.means == "ok" and not rule.id.startswith("declared.")):
        return None  # a good start does not vouch for the end
    if "opening" in rule.where:
        return _opening_verdict(rule, line)
    is_sure = rule.means == "failed" or (rule.means == "empty" and len(text) <= 2 * _SHORT and "available" not in line)
    return verdict_of(rule, line, "mention") if is_sure and rule.id != "format.usage" else None


def _opening_verdict(rule: LexiconRule, line: str) -> ContentVerdict:
    is_exception = rule.id == "format.exception"
    return replace(_exception_verdict(line, rule.id), doubt=None) if is_exception else verdict_of(rule, line)


def _read_diagnostics(text: str) -> ContentVerdict | None:
    """Lines that open with `program: `. Warnings may go before the one that tells of the failure."""
    lines = text[:_WINDOW].split("\n")[:_MAX_DIAGNOSTICS]
    named = list(takewhile(bool, map(_DIAGNOSTIC.match, lines)))
    if len({name[0] for name in named if name}) > 2:  # they are a record's fields
        return None
    for number, line in enumerate(lines[: len(named) + 1]):
        rule = RESULTS.first(("opening",), line[:_LINE]) if number else None
        if rule is not None and rule.means == "failed":
            return verdict_of(rule, line, "quote")
        if number < len(named) and (said := read_sentence(line[:_LINE])):
            return said
    return None


def _read_closing(text: str, closing: str) -> ContentVerdict | None:
    said: ContentVerdict | None
    if exception := last_exception(text):
        said = _exception_verdict(exception, "format.traceback")
    else:
        said = _read_last_line(closing, ends_short_text=len(text) <= _WINDOW)
    if said is None or said.state != "failed":
        return said
    if _is_log(text[-_WINDOW:], closing) or has_context("explanation", text[:_WINDOW]):
        return None
    is_one_field_of_many = said.rule == "format.failed_field" and text[-_WINDOW:].count(": ") > 2
    return replace(said, doubt="record") if is_one_field_of_many else said


def _read_last_line(line: str, ends_short_text: bool) -> ContentVerdict | None:
    """A program that has printed a little and then given up says so as it would have at the start."""
    is_sentence = ends_short_text and line[0].isupper()
    rule = _rule_of_line(("closing", "opening", "brief") if is_sentence else ("closing",), line)
    if rule is None:
        return read_sentence(line) if ends_short_text and _DIAGNOSTIC.match(line) else None
    if "closing" not in rule.where:
        is_count = "opening" not in rule.where and line.rpartition(": ")[2].isdecimal()  # as in "Not found: 0"
        return verdict_of(rule, line, "mention") if rule.means == "failed" and not is_count else None
    return _exception_verdict(line, rule.id) if rule.id == "format.exception" else verdict_of(rule, line, "quote")


def _rule_of_line(places: tuple[str, ...], line: str) -> LexiconRule | None:
    """In a longer text, an error shows in a line's first words, unless a program's name or a path goes before it."""
    return RESULTS.first(places, line, RESULTS.scan(line if ": " in line else line[:_FIRST_WORDS]))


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
