"""A lexicon's rule, and the places in which one can apply."""

from typing import Final

from msgspec import Struct

from loopwatch_core.vocabulary import Reason

# For each topic, which is also a folder: the values of `where`, and what a rule there can mean.
PLACES: Final[dict[str, dict[str, tuple[str, ...]]]] = {
    "endings": {
        "notice": ("step_limit", "not_run", "no_answer"),
        "exception": ("step_limit", "not_run"),
        "answer": ("written_call",),
    },
    "results": {
        "status_value": ("ok", "failed"),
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
    triggers: tuple[tuple[str, ...], ...]
