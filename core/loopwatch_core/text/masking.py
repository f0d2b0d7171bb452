"""Content for spans and the store, when the user has asked for it: cut to a bound, with common secrets masked."""

import re
from typing import Final

import msgspec

from loopwatch_core.text.excerpts import clip
from loopwatch_core.text.plain import Flattener

HEAD: Final = 3072
TAIL: Final = 1024
_MARGIN: Final = 4096  # masked too, so that a secret is not cut in two before it is recognised
_MASK: Final = "***"

# The first group stays, and the rest of the match goes.
_SECRETS: Final = tuple(
    map(
        re.compile,
        (
            r"(-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----)[^-]*",
            r"(?i)(\b(?:bearer|basic) )(?=[a-z]*[\d=._+/-]|\w{20})[\w.~+/=-]{8,}",
            r"(://[^\s/:@]{0,100}:)[^\s/@]{1,200}(?=@)",
            # After a telling name: in JSON, in JSON inside a string, in a repr, a header or a query.
            r"(?i)((?:passw(?:or)?d|passphrase|pwd|secret|token|(?:api|access|private|secret)[_-]?key|authorization"
            r"""|cookie|credentials?)\\*["']?\s{0,3}[:=]\s{0,3}(?:\\*["'])?)"""
            r"""(?:(?<=")(?:[^"\\]|\\[^"])+|(?<=')[^']+|[^\s"'\\&,;{}\[\]]+)""",
            r"()\b(?:[sr]k[-_][\w-]{16,}|gh[pousr]_\w{20,}|github_pat_\w{20,}|glpat-[\w-]{16,}|hf_\w{20,}"
            r"|xox[a-z]-[\w-]{10,}|A[KS]IA[A-Z\d]{16}|AIza[\w-]{30,}|eyJ[\w-]{8,}(?:\.[\w-]+){0,2})",
        ),
    )
)


def render(value: object, head: int = HEAD, tail: int = TAIL) -> str:
    is_text = issubclass(type(value), str)
    text = str.__str__(value) if is_text else msgspec.json.encode(Flattener().flatten(value)).decode()
    text = clip(text, head + _MARGIN, tail + _MARGIN)
    for secret in _SECRETS:
        text = secret.sub(rf"\1{_MASK}", text)
    return clip(text, head, tail).encode("utf-8", "replace").decode()
