"""Reads an object or a list: first what it declares of itself, then whether it holds anything."""

import sys
from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from loopwatch_core.outcome.emptiness import is_all_null, is_better_empty, is_wrapped_nothing, read_emptiness
from loopwatch_core.outcome.key_profile import KeyProfile, contents_of, is_a_record, profile_of
from loopwatch_core.outcome.status import read_status_fields
from loopwatch_core.outcome.summary import BLANK, EMPTY, OK, ContentVerdict

ReadNested = Callable[[Any], ContentVerdict]

_USUALLY_GOOD = ("ok", "success")
_NO_ITEMS: list[Any] = []
_SCORES = ("score", "relevance_score", "similarity", "_score", "document.score")


def read_object(data: dict[str, Any], profile: KeyProfile, read_nested: ReadNested) -> ContentVerdict:
    declared_good = bool(profile.status) and data[profile.status] in _USUALLY_GOOD
    if declared_good or not profile.may_fail:
        if not (profile.contents or profile.wrapped or _NO_ITEMS in data.values()):  # a record, as most results are
            return OK if data else BLANK
        return _read_payload(data, profile, read_nested, declared_good)
    said = read_status_fields(data, profile)
    if said is not None and said is not OK:
        return said
    return OK if "exit" in profile.keys else _read_payload(data, profile, read_nested, declared_good=said is OK)


def read_list(items: list[Any], read_nested: ReadNested) -> ContentVerdict:
    """A list fails only if it is nothing but failures: search hits that are about errors are hits."""
    if not items:
        return EMPTY
    first = items[0]
    if len(items) == 1 and isinstance(first, (str, list)):
        said = read_nested(first)
        return said if said.state in ("empty", "opaque") or (said.state == "failed" and not said.doubt) else OK
    if len(items) > 8 or not _may_report_failure(first) or not all(map(_may_report_failure, items)):
        return OK
    verdicts = [read_nested(item) for item in items]
    return verdicts[0] if all(said.state == "failed" and not said.doubt for said in verdicts) else OK


def top_score(data: Any) -> float | None:
    if isinstance(data, dict):
        hits = profile_of(data).keys.get("hits")
        data = data[hits[0]] if hits else None
    if not data or not isinstance(data, list) or not isinstance(data[0], dict):
        return None
    key = next(filter(data[0].__contains__, _SCORES), None)
    if key is None:
        return None
    scores = [hit.get(key) for hit in data[:64] if isinstance(hit, dict)]
    numbers = (score for score in scores if isinstance(score, (int, float)) and abs(score) <= sys.float_info.max)
    return max(map(float, numbers), default=None)


def _may_report_failure(item: Any) -> bool:
    if not isinstance(item, dict):
        return False
    profile = profile_of(item)
    if "success" in profile.keys:
        return True
    spare = len(profile.keys.get("caption", ())) + ("error" in profile.keys or "code" in profile.keys)
    return profile.may_fail and profile.own_fields <= spare and not (profile.contents or profile.has_identity)


def _read_payload(
    data: dict[str, Any], profile: KeyProfile, read_nested: ReadNested, declared_good: bool
) -> ContentVerdict:
    if not profile.contents:
        return _read_own_fields(data, profile, read_nested)
    first = data[profile.contents[0]]
    if type(first) is list and first and is_a_record(first[0]) and (len(first) > 1 or any(first[0].values())):
        return OK
    contents = contents_of(data, profile)
    if [] in contents or any(map(is_wrapped_nothing, contents)):
        return read_emptiness(data) or OK
    if not any(contents):
        if any(data[key] for key in profile.own) or any(isinstance(value, (int, float)) for value in contents):
            return OK
        if _NO_ITEMS in data.values() and profile.own_fields:
            return read_emptiness(data) or BLANK
        return BLANK if declared_good else read_nested(contents[0])
    if len(contents) > 1 or profile.own_fields > 1 or profile.has_identity:
        return (read_emptiness(data) or _read_bare_error(first, profile)) if type(first) is dict else OK
    said = read_nested(contents[0])
    if said.state in ("failed", "empty") or said.rule.startswith("unread."):
        return said
    return EMPTY if type(first) is dict and is_all_null(first) else OK


def _read_bare_error(payload: dict[str, Any], around: KeyProfile) -> ContentVerdict:
    """A payload that is an error and no more, in a wrapper that names the call."""
    profile = profile_of(payload)
    said = read_status_fields(payload, profile) if profile.may_fail and profile.own_fields <= 1 else None
    if said is None or said.state != "failed":
        return OK
    return replace(said, doubt="record") if around.has_identity or around.own_fields > 4 else said


def _read_own_fields(data: dict[str, Any], profile: KeyProfile, read_nested: ReadNested) -> ContentVerdict:
    """An object whose payload has a name of its own, as in `{"forecast": {"error": …}}` and `{"hotels": []}`."""
    if _NO_ITEMS in data.values():
        return read_emptiness(data) or OK
    for key in profile.wrapped:
        if data[key] == {} and len(data) == 1 and not is_better_empty(key):
            return BLANK
        if type(inner := data[key]) is dict and inner:
            if any(isinstance(data[other], (dict, list)) for other in profile.wrapped if other != key):
                break
            inner_profile = profile_of(inner)
            if not (inner_profile.may_fail or inner_profile.contents or inner_profile.wrapped or [] in inner.values()):
                break
            said = read_nested(inner)
            is_its_own = said.state == "failed" and not (said.doubt or profile.has_identity)
            return said if is_its_own or (said.state == "empty" and not profile.has_identity) else OK
    return OK
