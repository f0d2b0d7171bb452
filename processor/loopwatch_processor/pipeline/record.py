"""What is kept of a span once it has been read: a step, and its place in the trace."""

from typing import Literal

from msgspec import Struct

from loopwatch_core.model.steps import Origin, Step
from loopwatch_core.vocabulary import Delivery, Response
from loopwatch_processor.common.evaluations import Source

# step      describes a step
# workflow  groups steps: it is the agent if it has none inside, and otherwise only the run
# remark    adds an error to the call before it
# signal    holds a signal that was resolved before it came here
# plain     matters only as the parent of others
Role = Literal["step", "workflow", "remark", "signal", "plain"]


class Record(Step, gc=False):
    role: Role = "step"
    parent: bytes = b""
    remote_parent: bool = False
    shape: str = ""
    trusted: bool = False  # the span carried its verdict
    resolves_itself: bool = False  # it comes from loopwatch in the agent, which follows its own signals
    stated_findings: tuple[tuple[str, str], ...] = ()  # code and message
    stated_signal: tuple[Delivery, Response, bytes, str] | None = None  # the rest of a Signal
    told_by: bytes = b""  # the id of the signal that tells what became of it, if that signal comes
    withheld: str = ""  # what a guardrail blocked, for the quarantine
    breaker_probe: str = ""
    breaker_trip: str = ""  # the cause, if it tripped its run's breaker
    breaker_level: str = ""  # of the open breaker that it met
    breaker_mode: str = ""
    signal_count: int | None = None  # on a run's root
    arrived: float = 0.0
    # A short reply, or a call's arguments, still encoded. They matter only in the few runs where something happened.
    unread: bytes = b""
    # A model call's input and output, or the figures in them, where an answer may have to be checked against them.
    shown: bytes = b""
    said: bytes = b""
    follow_up: str = ""  # on a run's root

    tool_name: str = ""  # of a handoff, which is named after its target unless it fails
    evaluation: tuple[str, str, float | None] | None = None  # name, label and score
    evaluation_events: "tuple[Evaluation, ...]" = ()

    # Found when the trace is assembled.
    twins: tuple[bytes, ...] = ()  # other spans that describe the same step
    revealed: bool = False  # its result is known only from a prompt
    has_sibling_twin: bool = False
    raised_inside: bool = False  # `raised` comes from a twin
    outer: bytes = b""  # the call that it was made in
    told_by_outer: bool = False  # that call failed too, and is the signal for both


class Evaluation(Struct, frozen=True, gc=False):
    trace_id: bytes
    span_id: bytes
    origin: Origin
    name: str
    label: str
    score: float | None
    time: int
    source: Source = "evaluator"
    conversation: str = ""

    # Of a case in an evaluation set.
    case: str = ""
    run: str = ""  # which run of the whole set
    golden: bool = False
    difficulty: str = ""
    tokens: int | None = None
    turns: int | None = None
