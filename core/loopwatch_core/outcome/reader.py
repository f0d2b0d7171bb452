"""Reads a result from the outside in: envelopes, then structure, then prose."""

import re
from types import CoroutineType
from typing import Any

import msgspec
from msgspec.structs import replace

from loopwatch_core.outcome.envelopes import Unwrapped, open_envelope
from loopwatch_core.outcome.fields import read_fields
from loopwatch_core.outcome.key_profile import profile_of
from loopwatch_core.outcome.lead_ins import behind_label, data_in
from loopwatch_core.outcome.notices import LONGEST_NOTICE, notice_in
from loopwatch_core.outcome.profiles import describe
from loopwatch_core.outcome.prose import NOT_AWAITED, read_prose
from loopwatch_core.outcome.reasons import failure
from loopwatch_core.outcome.status import read_status_fields
from loopwatch_core.outcome.structure import ReadNested, read_list, read_object, top_score
from loopwatch_core.outcome.summary import BLANK, EVIDENCE_LENGTH, NULL, OK, OPAQUE, ContentVerdict, ResultSummary
from loopwatch_core.text import literals
from loopwatch_core.text.excerpts import clip
from loopwatch_core.text.fingerprints import digest
from loopwatch_core.text.plain import Flattener, is_lazy

_EXCERPT_HEAD = 1400
_EXCERPT_TAIL = 700
_MAX_ENVELOPES = 10
_LEAD_IN = 120  # characters
_MAX_NESTING = 5
_MAX_STRIPPED = 1024 * 1024
_NULLS = frozenset({"null", "None", "undefined", "nil"})
_OPENS_AS_PROSE = re.compile(r"[^\W\d]\w{0,40}[,:]? \S|\[[A-Z]\w{0,40}: ")  # so it is in no envelope

# The innermost text, its data, the outermost error flag (which the framework saw), and any flag behind that.
_Unwrapped = tuple[str | None, Any, bool | None, bool]

_encode = msgspec.json.Encoder().encode


def read_text(text: str, with_score: bool = True, known_digest: int = 0) -> ResultSummary:
    """Reads a result that a span or a prompt holds as text."""
    is_object = text[:1] == "{" and text[-1] == "}"
    data = literals.parse(text) if is_object else None
    if type(data) is not dict:
        if not _OPENS_AS_PROSE.match(text):
            return _read(_unwrap(text), with_score)
        said, excerpt = _verdict_of_text(_strip(text), 0), clip(text, _EXCERPT_HEAD, _EXCERPT_TAIL)
        fields = "" if len(excerpt) == len(text) else describe(text, literals.NOT_DATA)
        return ResultSummary(said, known_digest or digest(text), excerpt, len(text), "text", None, True, fields)
    profile = profile_of(data)
    if profile.may_be_envelope:
        return _read(_unwrap(data, text), with_score)
    # A bare JSON object, as most results are.
    said = read_object(data, profile, _NESTED[0])
    excerpt = text if len(text) <= _EXCERPT_HEAD else clip(text, _EXCERPT_HEAD, _EXCERPT_TAIL)
    score = top_score(data) if with_score and "hits" in profile.keys else None
    fields = "" if len(excerpt) == len(text) else describe(text, data)
    return ResultSummary(said, known_digest or digest(text), excerpt, len(text), profile.shape, score, True, fields)


def read_value(value: object) -> ResultSummary:
    """Reads the Python value that a tool returned. It is neither changed nor used up."""
    if type(value) is str and value.isascii():
        return read_text(value)
    if type(value) is CoroutineType:
        return ResultSummary(NOT_AWAITED, 0, "", 0, comparable=False)
    if is_lazy(value):
        return ResultSummary(OPAQUE, 0, "", 0, comparable=False)
    flattener = Flattener()
    summary = _read(_unwrap(flattener.flatten(value)), with_score=True)
    return summary if flattener.complete else replace(summary, comparable=False)


def result_profile(result: ResultSummary) -> str:
    """The profile of a result. That of a short one is made only when asked for, since its excerpt is all of it."""
    return result.profile or (describe(result.excerpt, _parse(result.excerpt)) if result.whole else "")


def _read(unwrapped: _Unwrapped, with_score: bool) -> ResultSummary:
    text, data, flag, flagged_inside = unwrapped
    if text is None:
        text = _spell(data)
    said = _verdict(text, data, 0)
    if flag or flagged_inside:
        said = replace(_flagged(said, text), flagged=bool(flag))
    excerpt = clip(text, _EXCERPT_HEAD, _EXCERPT_TAIL)
    score, fields = top_score(data) if with_score else None, "" if len(excerpt) == len(text) else describe(text, data)
    return ResultSummary(said, digest(text), excerpt, len(text), _shape(data), score, True, fields)


def _flagged(said: ContentVerdict, text: str) -> ContentVerdict:
    said = said if said.state == "failed" else failure(" ".join(text[:400].split()))
    return replace(said, doubt=None, rule="flag.error")


def _unwrap(content: Any, text: str | None = None) -> _Unwrapped:
    """`text` is how the content was spelled, if it has been parsed already."""
    flag: bool | None = None
    flagged_inside = False
    for _ in range(_MAX_ENVELOPES):
        if isinstance(content, str):
            text = content
            content = _parse(text)
            if isinstance(content, str):
                continue
        opened = open_envelope(content)
        if opened is None:
            break
        text, content = None, opened.structured if _fails_unsaid(opened) else opened.content
        if flag is None:
            flag = opened.error_flag
        elif opened.error_flag:
            flagged_inside = True
    return text, content, flag, flagged_inside


def _fails_unsaid(opened: Unwrapped) -> bool:
    """Whether MCP's structured content tells of a failure, and the text beside it does not."""
    if type(opened.structured) is not dict or opened.structured is opened.content or opened.error_flag:
        return False
    profile = profile_of(opened.structured)
    said = read_status_fields(opened.structured, profile) if profile.may_fail else None
    if said is None or said.state != "failed":
        return False
    block = open_envelope(opened.content)
    text = block.content if block is not None else opened.content
    return isinstance(text, str) and text[:1] != "{" and read_prose(text.strip() or "-").state != "failed"


def _parse(text: str) -> Any:
    text = _strip(text)
    if text.startswith("```") and text.endswith("```"):
        text = text[:-3].partition("\n")[2].strip()
    if not text:
        return literals.NOT_DATA
    return None if len(text) < 10 and text in _NULLS else literals.parse(text)


def _strip(text: str) -> str:
    return (text if len(text) <= _MAX_STRIPPED else clip(text, _MAX_STRIPPED // 2, _MAX_STRIPPED // 2)).strip()


def _spell(data: Any) -> str:
    try:
        return _encode(data).decode()
    except (UnicodeError, RecursionError) as error:
        literals.log.debug("a result cannot be written as JSON: %s", error)
        return f"<{type(data).__name__}>"


def _verdict(text: str, data: Any, depth: int) -> ContentVerdict:
    if data is None:
        return NULL
    if data is literals.NOT_DATA:
        return _verdict_of_text(_strip(text), depth)
    if isinstance(data, dict):
        return read_object(data, profile_of(data), _NESTED[depth])
    return read_list(data, _NESTED[depth]) if isinstance(data, list) else OK


def _verdict_of_text(text: str, depth: int) -> ContentVerdict:
    if not text:
        return BLANK
    if len(text) <= LONGEST_NOTICE and (canned := notice_in(text)) is not None:
        return ContentVerdict("failed", "unfinished", canned.means, text[:EVIDENCE_LENGTH], rule=canned.id)
    said = read_prose(text)
    if said is not OK and (not said.doubt or said.doubt == "tests"):
        return said
    start = text[:_LEAD_IN]
    if (":" in start or start[0] in "$[") and (rest := behind_label(text)) is not None:
        behind = _NESTED[depth](rest)
        return said if behind is NULL else behind
    if text[-1] in "]});" and (rest := data_in(text)) is not None and (data := _parse(rest)) is not literals.NOT_DATA:
        is_sure = text[-1] in ");" or "\n" in text[: -len(rest)]  # on one line with words, data may be a quotation
        return _verdict_behind_words(_NESTED[depth](data), is_sure)
    return (read_fields(text) or said) if text[0] == "<" or "=" in start else said


def _verdict_behind_words(said: ContentVerdict, is_sure: bool) -> ContentVerdict:
    if said.state == "failed":
        return said if is_sure or said.doubt else replace(said, doubt="quote")
    return said if said.state == "empty" else OK


def _nested_reader(depth: int) -> ReadNested:
    def read(content: Any) -> ContentVerdict:
        if depth > _MAX_NESTING:
            return OK
        text, data, flag, flagged_inside = _unwrap(content)
        said = _verdict(text or "", data, depth)
        return said if not (flag or flagged_inside) else _flagged(said, text or _spell(data))

    return read


_NESTED = [_nested_reader(depth + 1) for depth in range(_MAX_NESTING + 1)]


def _shape(data: Any) -> str:
    if isinstance(data, dict):
        return profile_of(data).shape
    if isinstance(data, list):
        return "array"
    return "text"
