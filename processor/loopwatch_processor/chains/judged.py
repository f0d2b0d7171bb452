"""What the pipeline hands to its ends: the metrics, the forwarder and the report."""

from msgspec import Struct

from loopwatch_core.steps import Signal
from loopwatch_core.tracker import Resolved
from loopwatch_core.vocabulary import RunState
from loopwatch_processor.record import Record


class JudgedRun(Struct, frozen=True):
    record: Record
    state: RunState
    turns: int  # model calls
    tokens: int
    conversation: str = ""
    question: str = ""  # the user's, where it can be seen


class Judged(Resolved, kw_only=True):
    """A part of one trace's verdicts. A long run gives several, and each item stands in exactly one."""

    trace_id: bytes
    steps: list[Record] = []
    context: list[Record] = []  # the steps around its signals and findings, whichever part counts them
    blocks: list[Record] = []  # guardrails that blocked something that no signal tells of
    stated_signals: list[Signal] = []  # unlike `signals`, resolved before they came, so they already have a span
    breakers: list[Record] = []  # steps that tripped a breaker or met an open one; their `breaker_*` fields say how
    runs: list[JudgedRun] = []
    missing_signals: list[tuple[Record, int]] = []  # a run, and how many of its signals never arrived


def was_blocked(signal: Signal) -> bool:
    step = signal.step
    return bool(step.blocked_by) or step.verdict.reason == "guardrail" or signal.delivery == "quarantined"
