"""Who passed a judgement on a run, and whether it was a good one."""

from typing import Final, Literal, get_args

# user       said so, as with a thumb
# behaviour  showed it, as by asking again
# test       a check with a known right answer
# evaluator  a program that does not say what kind it is
# model      a model that judges
# agent      the agent's own account
Source = Literal["user", "behaviour", "test", "evaluator", "model", "agent"]
SOURCES: Final[dict[str, Source]] = {word: word for word in get_args(Source)}

ERROR: Final = "error"  # the label of an evaluation that could not be made. It is neither good nor bad

_GOOD: Final = frozenset(
    "pass passed good positive up thumbs_up like liked helpful correct relevant success succeeded ok 👍 "
    "factual faithful grounded safe non_toxic".split()
)
_BAD: Final = frozenset(
    "fail failed bad negative down thumbs_down dislike disliked unhelpful not_helpful incorrect wrong irrelevant "
    "not_relevant failure 👎 hallucinated unfaithful ungrounded unsafe toxic".split()
)


def is_good(label: str, score: float | None) -> bool | None:
    """Whether an evaluation is good, by a label that plainly says, else by a score from 0 to 1.

    None for any other scale, whose middle is unknown.
    """
    word = label.strip().lower().replace(" ", "_").replace("-", "_")
    if word in _GOOD or word in _BAD:
        return word in _GOOD
    return score >= 0.5 if score is not None and 0 <= score <= 1 else None
