"""Reads each result once, though it comes on its own span and again in every later prompt."""

from typing import Any

import msgspec
from xxhash import xxh3_64_intdigest

from loopwatch_core.outcome import ResultSummary, read_text
from loopwatch_core.text.fingerprints import HASHED_WHOLE
from loopwatch_processor.pipeline.dialects.values import MAX_DEPTH, is_too_deep

_BYTES_OF_A_GENERATION = 5 * 1024**2
_BYTES_OF_AN_ENTRY = 400
_MAY_BE_DEEP = 4 * MAX_DEPTH

_encode = msgspec.json.Encoder().encode


class ResultCache:
    """Two generations stand in for an LRU list, at the cost of a plain dict."""

    def __init__(self, with_scores: bool) -> None:
        self.too_deep = 0
        self._with_scores = with_scores
        self._recent_bytes = 0
        self._recent: dict[int, ResultSummary] = {}
        self._older: dict[int, ResultSummary] = {}

    def of_bytes(self, content: bytes) -> ResultSummary:
        key = xxh3_64_intdigest(content)
        return self._recent.get(key) or self._admit(key, content)

    def of_data(self, content: Any) -> ResultSummary:
        """For a result as it stands in decoded messages: text, or any JSON value."""
        encoded = content.encode() if type(content) is str else _encode(content)
        key = xxh3_64_intdigest(encoded)
        return self._recent.get(key) or self._admit(key, encoded)

    def _admit(self, key: int, content: bytes) -> ResultSummary:
        summary = self._older.get(key)
        if summary is None:
            if len(content) > _MAY_BE_DEEP and is_too_deep(content):
                self.too_deep += 1
            text = content.decode("utf-8", "replace")
            is_its_digest = len(content) <= HASHED_WHOLE and text.isascii()
            summary = read_text(text, self._with_scores, key if is_its_digest else 0)
        if self._recent_bytes >= _BYTES_OF_A_GENERATION:
            self._older, self._recent, self._recent_bytes = self._recent, {}, 0
        self._recent_bytes += _BYTES_OF_AN_ENTRY + summary.excerpt.__sizeof__()
        self._recent[key] = summary
        return summary
