"""What the store gives its readers. Ids are lower-case hex, and times nanoseconds since 1970."""

import re
from collections.abc import Iterable, Iterator
from typing import Final, Generic, Literal, NamedTuple, TypeVar

from msgspec import Struct

from loopwatch_core.errors import UsageError

LATEST: Final = 2**63 - 1

Item = TypeVar("Item")
What = Literal["step", "signal", "finding", "run", "missing", "place"]
ReviewKind = Literal["blocked", "surprise"]
# An `expected` item was blocked by a rule that is meant to block. It can be reviewed, and is in no backlog.
ReviewState = Literal["pending", "released", "confirmed", "expected"]
Decision = Literal["released", "confirmed"]


class Labels(NamedTuple):
    """What is counted. A field that does not apply is empty."""

    what: What
    service: str
    environment: str
    version: str
    policy: str
    agent: str
    kind: str = ""
    step: str = ""
    outcome: str = ""  # of a run, its state
    reason: str = ""
    shape: str = ""  # of a step's good result
    feedback_to: str = ""
    delivery: str = ""
    response: str = ""
    rule: str = ""  # the guardrail that blocked a result. Of any other finding, the rule of its step's verdict
    code: str = ""  # of a finding
    silent: bool = False
    expected: bool = False  # a dropped signal whose rule is meant to block


class Filter(Struct, frozen=True, kw_only=True):
    """The rows that a query wants. A field that is left None matches anything."""

    service: str | None = None
    environment: str | None = None
    version: str | None = None
    policy: str | None = None
    agent: str | None = None
    step: str | None = None
    codes: tuple[str, ...] = ()
    conversation: str | None = None  # counts know of none
    delivery: str | None = None  # of the signal at a finding's step, as is the next. Only lists of findings heed them
    response: str | None = None
    without_drills: bool = False
    since: int | None = None
    until: int | None = None  # exclusive


class Page(Struct, Generic[Item], frozen=True):
    """One page of a list, with the cursor of the next."""

    items: list[Item]
    next: str | None = None  # pass it as `after` for the page that follows


class Count(NamedTuple):
    """The total for one set of labels, with its earliest example."""

    labels: Labels
    total: int
    first_at: int
    first_trace_id: str
    start: int = 0  # of its minute or hour, in a timeline


class StoredFinding(Struct, frozen=True):
    trace_id: str
    span_id: str
    step_id: str  # the span's id, unless the step is known only from that span's messages
    at: int
    labels: Labels
    conversation: str
    message: str
    root: bool  # of its step's findings, the one that explains the others


class StoredSignal(Struct, frozen=True):
    span_id: str
    step_id: str
    at: int
    labels: Labels
    conversation: str
    consumer: str  # span id of the step that got it, or that should have; may be empty
    heard_by: str  # the agent that got a misrouted one
    evidence: str  # short and masked; empty where no content was captured


class StoredStep(Struct, frozen=True):
    step_id: str
    span_id: str
    kind: str
    name: str
    agent: str
    invocation: str  # of that agent
    start: int
    end: int
    outcome: str
    reason: str
    silent: bool
    error_code: str
    inferred: bool
    outer: str  # span id of the call that it was made in
    delegator: str  # of an agent: who called it
    delegator_invocation: str


class Review(Struct, frozen=True):
    """An item of the review queue."""

    id: str
    kind: ReviewKind
    state: ReviewState
    rule: str  # of a surprise, its finding's code
    trace_id: str
    step_id: str
    span_id: str
    at: int
    service: str
    environment: str
    version: str
    agent: str
    step: str
    feedback_to: str
    conversation: str
    summary: str
    content: str | None  # None unless the agent was told to send it
    decided_at: int | None
    decided_by: str | None
    note: str | None


class RuleRecord(Struct):
    """One rule's items in one service."""

    service: str
    environment: str
    kind: ReviewKind
    rule: str
    pending: int = 0
    released: int = 0
    confirmed: int = 0
    expected: int = 0
    waiting_since: int | None = None

    @property
    def false_share(self) -> float | None:
        """Of the reviewed blocks, those that should have passed."""
        reviewed = self.released + self.confirmed
        return self.released / reviewed if reviewed and self.kind == "blocked" else None


class StoredEvaluation(Struct, frozen=True):
    trace_id: str  # may be empty
    span_id: str
    at: int
    service: str
    environment: str
    version: str
    policy: str
    conversation: str
    name: str
    label: str
    source: str
    score: float | None
    good: bool | None  # None where neither the label nor the score says
    case_name: str
    run: str
    difficulty: str
    golden: bool
    tokens: int | None
    turns: int | None


class StoredChain(Struct, frozen=True):
    """One trace as the store has it: its steps, signals and findings."""

    trace_id: str
    service: str
    environment: str
    version: str
    policy: str
    conversation: str
    state: str  # of its last run; empty while it has not ended
    steps: list[StoredStep]  # by their start
    left_out: int  # uneventful steps of a very long run
    signals: list[StoredSignal]
    findings: list[StoredFinding]
    reviews: list[Review]


def clamped(number: int) -> int:
    """To what a column holds."""
    return max(0, min(number, LATEST))


Id = TypeVar("Id")

_IDS_AT_ONCE: Final = 500  # an old SQLite takes 999 parameters
_CURSOR: Final = re.compile(r"([0-9a-f]{1,16})-([0-9a-f]{1,16})")


def in_batches(ids: Iterable[Id]) -> Iterator[list[Id]]:
    listed = list(ids)
    return (listed[at : at + _IDS_AT_ONCE] for at in range(0, len(listed), _IDS_AT_ONCE))


def read_cursor(cursor: str) -> tuple[int, str]:
    """The time and the id, in hex, of the last row of a page."""
    if (parts := _CURSOR.fullmatch(cursor)) is None:
        raise UsageError("`after` must be the `next` of an earlier page.")
    return clamped(int(parts[1], 16)), parts[2]
