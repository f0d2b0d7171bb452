"""Words and figures as every report writes them."""

import re
from collections.abc import Sequence
from typing import Final

from loopwatch_core.vocabulary import UNKNOWN
from loopwatch_processor.common.terminal import plain

_LONGEST_NAME: Final = 80
_MARKUP: Final = re.compile(r"[\\`*_\[\]<>|&~$!#]")
_ENTITIES: Final = {"<": "&lt;", ">": "&gt;", "&": "&amp;"}
_LINKED: Final = re.compile(r"(?<=@)(?=[^\W\d])|(?<=:)(?=//)|(?<=www)(?=\.)", re.IGNORECASE)
_WORD_JOINER: Final = "\u2060"


def percent(share: float | None) -> str:
    """A share as a percentage, which is never rounded to 0% or 100%."""
    if share is None:
        return "no data"
    # Rounding must not make a rate look perfect, or hopeless, when it is not.
    return f"{share:.0%}" if share in (0, 1) else f"{min(max(share, 0.001), 0.999):.1%}"


def p_text(p_value: float | None) -> str:
    """A p-value, with enough digits to show on which side of 0.05 it is."""
    return "" if p_value is None else "p < 0.001" if p_value < 0.001 else f"p = {p_value:.3g}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def named(names: Sequence[str], most: int = 20) -> str:
    listed = ", ".join(name if len(name) <= _LONGEST_NAME else name[: _LONGEST_NAME - 1] + "…" for name in names[:most])
    return f"{listed} and {len(names) - most:,} more" if len(names) > most else listed


def service_name(service: str, environment: str) -> str:
    return service if environment in ("", UNKNOWN) else f"{service} ({environment})"


def file_name(path: str) -> str:
    return "standard input" if path == "-" else path


def in_markdown(text: str) -> str:
    """The text, escaped for Markdown.

    Reports get pasted into pull requests, where words from a trace must not become links, images or mentions.

    Links and mentions are found after backslashes are gone, so it takes an invisible character to break those.
    """
    return _LINKED.sub(_WORD_JOINER, _MARKUP.sub(lambda mark: _ENTITIES.get(mark[0], "\\" + mark[0]), plain(text)))
