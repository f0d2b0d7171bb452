"""Text that stands where an answer or a result should: a framework's canned notice, or a call written out."""

import re
from collections.abc import Collection
from typing import Final

from loopwatch_core.lexicon import Lexicon, LexiconRule
from loopwatch_core.outcome.exceptions import Raised

_LEXICON: Final = Lexicon("endings")
LONGEST_NOTICE: Final = 400
_ENDS_OF_CALLS: Final = tuple(">}])`")
_NAMED: Final = re.compile(r"""["'](?:name|tool|tool_name|function)["']: ?["'](?:functions\.)?([\w.-]{1,128})["']""")
_WITH_ARGUMENTS: Final = re.compile(r"""["'](?:arguments|parameters|args|input|tool_input)["']:""")
_CALLED: Final = re.compile(r"\[?(?:functions\.)?([\w.-]{1,128})\((?:\w+ ?=|\{|\))")
_FENCE: Final = re.compile(r"\A```\w{0,20}|```\Z")


def notice_in(text: str) -> LexiconRule | None:
    """The rule by which a whole text is a notice. It means `step_limit`, `not_run` or `no_answer`."""
    return _LEXICON.find_at_start("notice", text.strip().strip('"')) if len(text) <= LONGEST_NOTICE else None


def meaning_of(raised: Raised) -> str:
    """`step_limit`, or `not_run` where a history was refused for a call that has no result. Empty for any other."""
    rule = _LEXICON.find("exception", f"{raised.type}: {raised.message}")
    return rule.means if rule is not None else ""


def may_be_written_call(answer: str) -> bool:
    return answer.rstrip().endswith(_ENDS_OF_CALLS)


def is_written_call(answer: str, tools: Collection[str] | None) -> bool:
    """Whether an answer ends in a call that the model's server should have parsed. `tools` are those on offer.

    With none on offer, the app may well parse calls itself. Where they are not known, only a model's own markup counts.
    """
    if not may_be_written_call(answer) or (tools is not None and not tools):
        return False
    answer = answer.strip()
    for _, markup in _LEXICON.find_all("answer", answer):
        before, _, call = answer.partition(markup)
        if not before.count("`") % 2 and (tools is None or any(name in markup + call for name in tools)):
            return True  # else it is quoted, as in an answer about the format
    if tools is None:
        return False
    bare = _FENCE.sub("", answer).strip()
    named = _CALLED.match(bare) or (
        bare.startswith(("{", "[")) and _WITH_ARGUMENTS.search(bare) and _NAMED.search(bare)
    )
    return bool(named and named[1] in tools)
