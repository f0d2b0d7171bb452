"""What is kept of a result once it has been read."""

from typing import Final, Literal

from msgspec import Struct

from loopwatch_core.vocabulary import Reason

# `null` and `blank` ("", {}) are healthy for one tool and not for another, so the verdict decides.
# `opaque` hides the value, as an object's address does. `withheld` is a guardrail's placeholder.
State = Literal["ok", "empty", "blank", "null", "failed", "opaque", "withheld"]

# A failure may be the thing that was asked for: a `record` of a failed payment, the bare `state` of something that is
# not named, a `quote` from a log, a `mention` in someone's text, or the report of `tests` that ran.
Doubt = Literal["record", "state", "quote", "mention", "tests"]


class ContentVerdict(Struct, frozen=True, gc=False, omit_defaults=True):
    """What the content says, whichever tool it came from."""

    state: State
    reason: Reason | None = None
    code: str | None = None
    evidence: str = ""
    doubt: Doubt | None = None
    flagged: bool = False  # an envelope's error flag told the framework
    rule: str = ""  # the id of the rule that said so


OK: Final = ContentVerdict("ok")
EMPTY: Final = ContentVerdict("empty", rule="structure.empty")
BLANK: Final = ContentVerdict("blank", rule="structure.empty")
NULL: Final = ContentVerdict("null")
OPAQUE: Final = ContentVerdict("opaque", rule="structure.opaque")

EVIDENCE_LENGTH: Final = 200


class ResultSummary(Struct, frozen=True, gc=False, omit_defaults=True):
    """All that is kept of a result: what it says, a digest and an excerpt."""

    content_verdict: ContentVerdict
    digest: int  # of the content inside the envelopes
    excerpt: str
    size: int
    shape: str = ""  # "text", "array", or "object:" and its keys
    top_score: float | None = None  # the best relevance score among its hits
    comparable: bool = True  # False if the digest covers only a part, so that equal digests prove nothing
    profile: str = ""  # only where the excerpt is not all of it: ask `result_profile`

    @property
    def whole(self) -> bool:
        """Whether the excerpt is all of it."""
        return len(self.excerpt) == self.size
