"""Replies in XML or in `name=value` pairs, whose fields are read as an object's are."""

import re
from html import unescape
from typing import Any, Final
from urllib.parse import unquote_plus

from msgspec.structs import replace

from loopwatch_core.outcome.emptiness import counts_nothing
from loopwatch_core.outcome.key_profile import profile_of
from loopwatch_core.outcome.status import read_status_fields
from loopwatch_core.outcome.summary import EMPTY, ContentVerdict

_LONGEST: Final = 4000  # a reply that only tells of an error is short
_TINY: Final = 300
_MAX_REPEATED: Final = 2  # with more fields that come twice, it is a list of records

_XML_FIELD: Final = re.compile(
    r"""<(?:[\w-]{1,20}:)?([\w-]{1,40})(?: [^<>]{0,200})?>(?:<!\[CDATA\[)?([^<]{1,400})(?:\]\]>)?</"""
    r"""| (status|stat|success|result|(?:error|total)\w{0,12})=["']([^"'<>]{1,200})""",
    re.IGNORECASE,
)
_EMPTY_ROOT: Final = re.compile(
    r"""(?:<\?xml[^>]{0,80}>\s{0,9})?<([\w:-]{1,40}s)(?: (?:xmlns[\w:]{0,20}|type)="[^"]{0,200}"){0,4}"""
    r""" ?(?:/>|>\s{0,9}</\1>)"""
)
_ROOT: Final = re.compile(r"<(?!html|div)([\w:-]{1,40})")
_TELLING: Final = ("err", "fail", "fault", "false", "invalid", "declined", "refused", "denied", "not ", '"0"', ">0<")
_PAIRS: Final = re.compile(r"[\w.]{1,40}=[^&\n]{0,400}(?:&|\r?\n)[\w.]{1,40}=")
_PAIR: Final = re.compile(r"(?:\A|[&\n])([\w.]{1,40})=([^&\r\n]{0,400})")
_FLAGS: Final = {"true": True, "false": False}


def _may_be_reply(text: str) -> bool:
    """Whether it is one XML document, and either tiny or with a word in it that could tell of a failure."""
    if not text.startswith("<?xml") and not ((root := _ROOT.match(text)) and text.endswith((f"{root[1]}>", "/>"))):
        return False
    return len(text) <= _TINY or any(map(text.lower().__contains__, _TELLING))


def read_fields(text: str) -> ContentVerdict | None:
    """None unless they tell of a failure, or of nothing found."""
    if len(text) > _LONGEST:
        return None
    if text[0] == "<":
        if not _may_be_reply(text):
            return None
        pairs = [(tag or name, unescape(inner or value)) for tag, inner, name, value in _XML_FIELD.findall(text)]
    elif _PAIRS.match(text):
        pairs = [(name, unquote_plus(value)) for name, value in _PAIR.findall(text)]
    else:
        return None
    data: dict[str, Any] = {}
    for name, value in pairs:
        data.setdefault(name, _FLAGS.get(value.lower(), value.strip()))
    profile = profile_of(data)
    said = read_status_fields(data, profile) if profile.may_fail else None
    if said is None or said.state != "failed":
        is_empty = _EMPTY_ROOT.fullmatch(text) or (counts_nothing(data) and not profile.has_identity)
        return EMPTY if is_empty and text[0] == "<" else None
    if len(pairs) - len(data) > _MAX_REPEATED:
        return replace(said, doubt="record")
    is_reply = text[0] == "<" or "\n" not in text or "message" in profile.keys  # else it may be a file of settings
    return said if is_reply else None
