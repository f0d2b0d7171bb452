"""A quicker way to know a good JSON result with long lists: only the first item of each list is built.

It gives what `structure` gives, and leaves to that module anything that it would have to think about.
"""

import logging
from typing import Any

import msgspec

from loopwatch_core.outcome.key_profile import is_a_record, outline_of
from loopwatch_core.outcome.structure import USUALLY_GOOD
from loopwatch_core.text.literals import MAX_JSON

log = logging.getLogger(__name__)

_SEARCHED = 256  # characters in which a list has to begin


class _List(msgspec.Struct, array_like=True, gc=False):
    first: Any = None


_decode = msgspec.json.Decoder(dict[str, _List | dict[str, Any] | str | int | float | bool | None]).decode


def shape_if_plainly_good(text: str) -> str:
    """Empty if the object has to be read in full."""
    if "[" not in text[:_SEARCHED] or len(text) > MAX_JSON:
        return ""
    try:
        data = _decode(text)
    except (ValueError, RecursionError) as error:
        log.debug("a result needs the general reader: %s", error)
        return ""
    outline = outline_of(data)
    if outline.may_be_envelope or (outline.may_fail and not (outline.status and data[outline.status] in USUALLY_GOOD)):
        return ""
    if outline.contents:
        hits = data[outline.contents[0]]
        if type(hits) is not _List or not is_a_record(hits.first):
            return ""
    return outline.shape
