"""The most tokens that a text can take, where the tokenizer is not known."""

import re
from typing import Final
from unicodedata import normalize

# After a space, each of these is at most two tokens in any common vocabulary.
_COMMON: Final = frozenset(
    """
    about after again agent all also always and another answer any are ask asked back because been before being block
    call called calls can cannot change check could customer data did does done down each earlier empty error every
    fact fail failed failure find first follow for found from get give had has have here how if instead into its just
    keep know last later make may more most must name need never new next none not nothing now number once one only
    order other our out over own person question read request result return returned same say search see send service
    should some state status step still such system take tell text than that the their them then there these they this
    time tool try under until use used user value wait want was were what when where which while who why will with
    without work would write wrong yet you your
    """.split()
)
_WORD: Final = re.compile(r" ([A-Za-z]+)")


def at_most(text: str) -> int:
    """No token is shorter than a byte, so this holds for any script, and for ids and noise too."""
    size = max(len(form.encode("utf-8", "replace")) for form in (text, normalize("NFKC", text)))
    # A space shares a token with the letter after it.
    saved = sum(len(word) - 1 if word in _COMMON else 1 for word in _WORD.findall(text))
    return size - saved + 1 if text else 0  # some tokenizers put a mark before the text
