"""Which texts may be used as names: of spans, in labels, in the store and in the log.

Names leave the process with content capture off, and `/metrics` shows them without a token. Where it is known that the
program did not declare a name, use the stand-in. These functions are for where only the text itself can tell.
"""

import re
from functools import lru_cache
from typing import Final

from loopwatch_core.text.masking import mask_private

# The stand-ins are constants: a digest of a short text can be guessed, and each one would be a new series.
REDACTED: Final = "(redacted)"
UNKNOWN_TOOL: Final = "(unknown tool)"  # one that a model asked for, and the program does not have

_LONGEST_NAME: Final = 64
_IDENTIFIER: Final = re.compile(r"[\w$@][\w.:/-]*")
_LOOKS_LIKE_AN_ID: Final = re.compile(r"\d{7}|[0-9a-f]{16}|[0-9a-f]{8}-[0-9a-f]{4}-", re.IGNORECASE)


def is_safe_name(text: str) -> bool:
    """Whether a text from a model, a user or a result, such as a key or a code, is written as programs write names.

    That is one short word with no id, secret or personal data in it.
    """
    return len(text) <= _LONGEST_NAME and _is_safe_name(text)


def safe_name(text: str, stand_in: str = REDACTED) -> str:
    return text if not text or is_safe_name(text) else stand_in


@lru_cache(maxsize=4096)
def _is_safe_name(text: str) -> bool:
    return bool(_IDENTIFIER.fullmatch(text)) and not _LOOKS_LIKE_AN_ID.search(text) and mask_private(text) == text
