"""A lexicon's rule, and the places in which one can apply."""

import re
from typing import Final

from msgspec import Struct

from loopwatch_core.vocabulary import Reason

RULE_ID: Final = re.compile(r"(?:declared\.)?[A-Za-z][A-Za-z0-9_.-]{0,63}")

_VERDICTS: Final = ("ok", "empty", "failed", "reported")  # `reported` is the failure of what a tool may be asked about
_ROLES: Final = (
    *("success", "failed", "status", "http", "exit", "error", "errno", "code", "message", "output", "payload", "hits"),
    *("log", "verdict", "header", "caption", "manual", "identity", "count", "meta"),
)
_DEEDS: Final = ("send", "book", "pay", "save", "change", "remove", "test", "deploy")

# For each topic, which is also a folder: the values of `where`, and what a rule there can mean.
PLACES: Final[dict[str, dict[str, tuple[str, ...]]]] = {
    "answers": {
        "answer_aside": ("aside",),
        "answer_sign": ("failure", "absence", "doubt", "negative"),
        "answer_claim": (*_DEEDS, "done", "fact"),
        "answer_form": ("personal", "unread"),
        "answer_opening": ("thinking",),
        "answer_after_thinking": ("final",),
        "answer_word": ("read", "unread"),
        "tool_word": (*_DEEDS, "filler"),
        "stand_in": ("removal", "acknowledgement"),
    },
    "endings": {
        "notice": ("step_limit", "not_run", "no_answer"),
        "exception": ("step_limit", "not_run"),
        "answer": ("written_call",),
    },
    "results": {
        "field": _ROLES,  # the name of a field
        "status": ("ok", "no_error", "empty", "reported", "failed"),  # the value of a status field
        "opening": _VERDICTS,  # the first line of any text
        "brief": (*_VERDICTS, "withheld", "unread"),  # a text of up to two lines and 300 characters
        "closing": _VERDICTS,  # the last line of a longer text
        "sentence": ("failed", "reported"),  # anywhere in a brief text, or in what a program says after its name
        "aside": ("ok",),  # the part of such a text that goes before the sign of failure
        "message": _VERDICTS,  # the message of an object that holds nothing else
        "title": _VERDICTS,  # a web page's title or first heading
        "markup": _VERDICTS,  # the start of an XML document, or of a browser's snapshot
        "script": ("unread",),  # a brief text that is not all ASCII
        "trailer": ("ok",),  # a line that a terminal adds after the output
        "test_report": ("ok",),  # the end of a program's output
        "context": ("log", "explanation", "own_work", "log_access"),  # the text around an error
        "cause": ("failed",),  # an error's text, before its status code is looked at
        "reason": ("failed",),  # the same, after
    },
}


class LexiconRule(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Words or patterns that mean one thing in one place. Letter case counts in neither."""

    id: str
    where: tuple[str, ...]
    means: str
    reason: Reason | None = None
    words: tuple[str, ...] = ()  # each is compared with the whole of a value
    patterns: tuple[str, ...] = ()  # each is searched for
    matches: tuple[str, ...] = ()
    rejects: tuple[str, ...] = ()


class LexiconIndex(Struct, frozen=True):
    """A topic's files as they are loaded: no YAML to parse, and no pattern to analyse."""

    rules: tuple[LexiconRule, ...]
    # For each pattern, in order: runs of letters, one of which is in every text that it matches. None may be known.
    # A space at either end of a run says that a word ends there.
    triggers: tuple[tuple[str, ...], ...]
