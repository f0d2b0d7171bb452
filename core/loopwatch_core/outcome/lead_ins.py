"""What a wrapper writes before the result itself: a label, the command that it ran, or a JSONP callback."""

import re
from typing import Final

_LABEL: Final = re.compile(
    r"\W{0,3}(?:(?:the |tool |code |command |execution |function |api |query ){0,2}"
    r"(?:result|output|response|observation|stdout|stderr|body|data)(?: (?:of|from|for) [^:\n]{1,80})?"
    r"|(?:the )?(?:command|tool|function|action|call|api|server)\b[^:\n]{0,80} (?:returned|responded(?: with)?|said))"
    r"(?::\]?|\]:?)(?:\s{1,9}|(?=[\[{]))"
    r"|(?:\$|(?:command(?: executed| run)?|(?:executed|executing|running|ran)(?: command| query)?|query):) "
    r"[^\n]{1,1000}\n(?:[-=]{3,80}\n)?",
    re.IGNORECASE,
)
_BEFORE_DATA: Final = re.compile(r"[^\n{\[]{1,160}:\s{0,9}(?=[\[{])|(?:[^\n{]{0,200}\n){1,3}(?=\{)|\)\]\}',?\s{0,2}")
_CALLBACK: Final = re.compile(r"(?:/\*\*/ ?)?[\w$.]{1,80}\(\s{0,9}(?=\{\s{0,9}\")")


def behind_label(text: str) -> str | None:
    """The rest of a text that opens by saying that a result follows, or with the command that gave it."""
    found = _LABEL.match(text)
    return text[found.end() :] if found else None


def data_in(text: str) -> str | None:
    """The JSON that a text may end in, after any words at all."""
    if text[-1] in ");":
        found = _CALLBACK.match(text)
        return text[found.end() :].removesuffix(";").removesuffix(")") if found else None
    found = _BEFORE_DATA.match(text)
    return text[found.end() :] if found and "code" not in found[0] else None  # an exit code settles it
