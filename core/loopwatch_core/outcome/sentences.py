"""The grammar of failure, wherever it stands in a short text or in a program's diagnostic."""

import re
from typing import Final

from loopwatch_core.outcome.reasons import RESULTS
from loopwatch_core.outcome.summary import ContentVerdict
from loopwatch_core.outcome.wording import has_context, verdict_of

# A quotation, a file's name or an identifier, whose words say nothing about the call.
_NAME: Final = re.compile(
    r"""(?<!\w)(?:"[^"]{1,200}"|'[^']{1,200}'(?!\w)|`[^`]{1,200}`|[a-z-]{2,40}[._][a-z][a-z_.-]{0,80})"""
    r"|[“„«「『][^”“»」』]{1,200}[”“»」』]|»[^«]{1,200}«"
)
# A listing, a search hit, a commit, source code, a table's row, a question, a measurement, a passed test or a date.
_NO_STATEMENT: Final = re.compile(
    r"\A(?:[-*#<>+{]|//|\d{1,6}(?:[.)] |:\S|:  )|\S{1,200}:\d{1,6}:|(?=\d{0,39}[a-f])[0-9a-f]{7,40} "
    r"|(?:def|class|raise|return) )|[\t|]| = |(?:[?？;{]|(?::| of) \d{1,9}\.\d{1,20}%?|\.\.\. ?(?:ok|OK|passed))\Z"
    r"|\d{4}[-./]\d\d[-./]\d\d|\((?:19|20)\d\d\)"
)
_SENTENCE_END: Final = re.compile(r"[.!] |ました。")
_OVERLAP: Final = 12  # characters by which an aside may run past the sign, as in "cannot be undone"


def read_sentence(text: str, scanned: int | None = None) -> ContentVerdict | None:
    """Other people's text has the same grammar, so the verdict is in doubt until the tool's name is known."""
    if RESULTS.first(("sentence",), text, scanned) is None or _NO_STATEMENT.search(text):
        return None
    words = _NAME.sub("X", text)
    signs = [(rule, words.find(found) + len(found)) for rule, found in RESULTS.find_all("sentence", words, scanned)]
    # What cannot be done is a refusal in the first sentence. In a later one, it is the small print.
    signs = [(rule, end) for rule, end in signs if rule.means == "failed" or not _SENTENCE_END.search(words, 0, end)]
    if not signs:
        return None
    end = min(end for _, end in signs)
    asides = RESULTS.find_all("aside", words[: end + _OVERLAP], scanned)
    if any(words.find(found) < end for _, found in asides) or has_context("explanation", text):
        return None
    return verdict_of(signs[0][0], text, "mention")
