"""Digests that say whether two values are the same, without keeping either."""

import hashlib
import re
import secrets
from functools import lru_cache

from xxhash import xxh3_64_intdigest

_HASHED_AT_EACH_END = 256 * 1024
HASHED_WHOLE = 2 * _HASHED_AT_EACH_END

# What differs between two reports of one error: request ids, addresses, clock times, durations.
_VOLATILE = re.compile(
    r"\b(?:[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|(?:0x|req_)\w{6,40}|[0-9a-f]{16,64}"
    r"|\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d[.\d]{0,10}Z?|\d\d:\d\d:\d\d[.\d]{0,10}"
    r"|\d{1,9}(?:\.\d{1,9})? ?(?:ms|s|seconds))\b",
    re.IGNORECASE,
)


def digest(content: str | bytes) -> int:
    """A fast, unkeyed digest of bounded cost. It stays in the process; `Fingerprinter` makes what is exported."""
    if len(content) > HASHED_WHOLE:
        ends = digest(content[:_HASHED_AT_EACH_END]), digest(content[-_HASHED_AT_EACH_END:])
        return digest(repr((len(content), ends)))
    return xxh3_64_intdigest(content.encode("utf-8", "replace") if isinstance(content, str) else content)


@lru_cache(maxsize=512)  # a broken tool repeats itself
def error_digest(evidence: str) -> int:
    """A digest that is the same for two reports of one error, whatever their request ids and times."""
    return digest(_VOLATILE.sub("#", evidence))


def signal_id(source_span_id: bytes, call_id: str = "") -> bytes:
    """The span id of a step's signal. It is derived, so whoever resolves the signal arrives at the same one."""
    return hashlib.blake2b(source_span_id + call_id.encode("utf-8", "replace"), digest_size=8).digest()


class Fingerprinter:
    """Turns digests into `key-id:hash` text that cannot be checked against guessed content without the key.

    Two fingerprints can be compared only if their key ids are the same.
    """

    def __init__(self, key: str | None = None) -> None:
        secret = hashlib.sha256(key.encode()).digest() if key else secrets.token_bytes(32)
        self._prefix = hashlib.blake2b(b"key id", key=secret, digest_size=4).hexdigest() + ":"
        self._keyed = hashlib.blake2b(key=secret, digest_size=8)  # a copy is cheaper than keying anew

    def __call__(self, value: int) -> str:
        keyed = self._keyed.copy()
        keyed.update(value.to_bytes(8, "big"))
        return self._prefix + keyed.hexdigest()
