"""Takes quarantined content out of a request, wherever OTLP allows an attribute.

It works on the encoded bytes, so that everything else passes through untouched, bad UTF-8 and unknown fields included.
"""

import logging
from collections.abc import Mapping
from typing import Any, Final

from google.protobuf.message import DecodeError

from loopwatch_core.attributes import QUARANTINE_CONTENT
from loopwatch_processor.otlp.batch import Batch, BatchKind
from loopwatch_processor.otlp.wire_format import delimited, fields_of

log = logging.getLogger(__name__)

# The numbers of the fields that lead to attributes.
_Paths = Mapping[int, Any]
_ATTRIBUTE: Final[_Paths] = {}
_RESOURCE: Final[_Paths] = {1: _ATTRIBUTE}
_SCOPE: Final[_Paths] = {3: _ATTRIBUTE}
_EVENT: Final[_Paths] = {3: _ATTRIBUTE}
_LINK: Final[_Paths] = {4: _ATTRIBUTE}
_SPAN: Final[_Paths] = {9: _ATTRIBUTE, 11: _EVENT, 13: _LINK}
_LOG_RECORD: Final[_Paths] = {6: _ATTRIBUTE}
_TRACES: Final[_Paths] = {1: {1: _RESOURCE, 2: {1: _SCOPE, 2: _SPAN}}}
_LOGS: Final[_Paths] = {1: {1: _RESOURCE, 2: {1: _SCOPE, 2: _LOG_RECORD}}}

_KEY: Final = QUARANTINE_CONTENT.encode()
_KEY_FIELD: Final = 1


class Withholder:
    """It fails closed: a part that names the attribute and cannot be read is left out whole, and counted."""

    def __init__(self) -> None:
        self.errors = 0

    def clean(self, batch: Batch) -> bytes:
        if _KEY not in batch.payload:
            return batch.payload
        return self._cleaned(batch.payload, _LOGS if batch.kind is BatchKind.LOGS else _TRACES) or b""

    def _cleaned(self, message: bytes, paths: _Paths) -> bytes | None:
        """None if the message must go."""
        try:
            fields = [(tag >> 3, message[at:end], message[start:end]) for tag, start, at, end in fields_of(message)]
        except DecodeError:
            self.errors += 1
            log.error("part of a batch is not forwarded: it cannot be read, and may hold quarantined content")
            return None
        if paths is _ATTRIBUTE:
            return None if any((number, value) == (_KEY_FIELD, _KEY) for number, value, _ in fields) else message
        kept = []
        for number, value, whole in fields:
            if number not in paths or _KEY not in value:
                kept.append(whole)
            elif (cleaned := self._cleaned(value, paths[number])) is not None:
                kept.append(delimited(number, cleaned))
        return b"".join(kept)
