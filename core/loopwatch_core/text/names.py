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
_SHORT_VERDICT: Final = re.compile(
    r"(?i)(?:not|non|thumbs|very|partly|partially|mostly|somewhat|too|needs) [a-z]{2,12}|[^\w\s]{1,4}"
)
_MALFORMED_CALL: Final = re.compile(
    r"""\w\(|\w ?=|\{\s*["']|\n|<(?:\||/?(?:arg|tool|param|function))|(?:\S{1,40} ){10}"""
)
# The name stands as a NUL. "Is not available" is left out: that is also said of a tool that is down.
_NO_SUCH_TOOL: Final = re.compile(
    r"(?i)(?:unknown|unrecogni[sz]ed|no such|invalid|no) (?:tool|function)(?: name[d]?| call(?:ed)?)?\W{1,4}\0"
    r"|\b(?:tool|function|action)(?: name[d]?)?\W{1,3}\0\W{1,3}(?:is |was )?(?:not found|do(?:es)?(?: not|n't) exist)"
    r"|\b(?:tool|function) not found\W{1,4}\0|\0\W{1,3}is not a valid tool"
)


def is_safe_name(text: str) -> bool:
    """Whether a text from a model, a user or a result, such as a key or a code, is written as programs write names.

    That is one short word with no id, secret or personal data in it.
    """
    return len(text) <= _LONGEST_NAME and _is_safe_name(text)


def safe_name(text: str, stand_in: str = REDACTED) -> str:
    return text if not text or is_safe_name(text) else stand_in


def safe_label(text: str) -> str:
    """For an evaluation's label or a choice, where a program may pass on whatever its user typed."""
    return text if _SHORT_VERDICT.fullmatch(text) else safe_name(text.strip())


@lru_cache(maxsize=4096)
def masked_name(name: str) -> str:
    """For a name that a program gave, which may have several words, and values put into it."""
    return mask_private(name)


@lru_cache(maxsize=4096)
def tool_name(asked_for: str) -> str:
    """For a name that a model wrote, where the program's tools are not known. Models write whole calls there."""
    return UNKNOWN_TOOL if _MALFORMED_CALL.search(asked_for) else mask_private(asked_for)


def says_no_such_tool(evidence: str, name: str) -> bool:
    """Whether an error says that the program has no tool of this name."""
    return bool(name) and name in evidence and _NO_SUCH_TOOL.search(evidence.replace(name, "\0")) is not None


@lru_cache(maxsize=4096)
def _is_safe_name(text: str) -> bool:
    return bool(_IDENTIFIER.fullmatch(text)) and not _LOOKS_LIKE_AN_ID.search(text) and mask_private(text) == text
