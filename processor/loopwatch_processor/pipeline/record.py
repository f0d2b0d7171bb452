"""What is kept of a span once it has been read: a step, and its place in the trace."""

from typing import Literal

from msgspec import Struct

from loopwatch_core.model.steps import Origin, Step
from loopwatch_core.outcome.attempts import Attempt
from loopwatch_core.vocabulary import Delivery, Response
from loopwatch_processor.common.evaluations import Source

# step      describes a step
# workflow  groups steps: it is the agent if it has none inside, and otherwise only the run
# remark    adds an error to the call before it, or messages to a model call
# signal    holds a signal that was resolved before it came here
# plain     matters only as the parent of others
Role = Literal["step", "workflow", "remark", "signal", "plain"]

# What its emitter did to a span.
# attribute_limit  its SDK dropped attributes
# clock            its times were corrected, since they put an effect before its cause
# own_trace        it came in a trace of its own, and the rest of its run was not found
Flaw = Literal["", "attribute_limit", "clock", "own_trace"]


class BreakerMarks(Struct, frozen=True, gc=False, omit_defaults=True):
    """What a step had to do with a breaker. Few steps have any."""

    lease: str = ""  # under which it went through a half-open breaker
    trip: str = ""  # the cause, if it tripped its run's breaker
    level: str = ""  # of the open breaker that it met
    mode: str = ""


class Reported(Struct, frozen=True, gc=False, omit_defaults=True):
    """What loopwatch wrote on a span about signals and runs. Few spans have any."""

    signal: tuple[Delivery, Response, bytes, str] | None = None  # on a signal's span, the rest of a Signal
    told_by: bytes = b""  # the id of the signal that tells what became of the step, if that signal comes
    withheld: str = ""  # what a guardrail blocked, for the quarantine
    follow_up: str = ""  # on a run's root
    reports: tuple[tuple[bytes, Response], ...] = ()  # likewise: a call that told of a failure, and the response
    profile: str = ""  # of a call's result, on a sample of the calls
    fingerprints: tuple[str, str] = ("", "")  # of its arguments and its result, beside a profile
    shown: tuple[tuple[str, int], ...] = ()  # on a model call, the size of each new result in its prompt, by call id


class Merged(Struct, frozen=True, gc=False, omit_defaults=True):
    """The other spans that describe the same step, and were merged into its record."""

    span_ids: tuple[bytes, ...] = ()
    has_sibling: bool = False  # one of them stood beside the record's own span, not inside it
    gave_exception: bool = False  # `raised` comes from one of them


class Record(Step, gc=False):
    """A span as the pipeline holds it: a step, and what is needed to find its place in the trace.

    Stages change a record in place. Each group of fields below names the stage that writes it. Of a step's own fields,
    `dialects` writes what the span says, `chains.tree` its place (agent, invocation, run, delegator, inner, orphan),
    and `chains.duplicates` and `chains.pairing` fill in what other spans show of its content and verdict.

    Checkpoints hold these fields by name: to rename or move one, add a step to `serve.checkpoint_migrations`.
    """

    # Written by `dialects`, as the span is read.
    role: Role = "step"  # `chains.tree` and `chains.foreign_duplicates` may correct it
    parent: bytes = b""
    remote_parent: bool = False
    arrived: float = 0.0
    flaw: Flaw = ""  # `chains` may find one too
    tenant: str = ""  # the value of `tenant_attribute`, on the span or its resource
    tool_name: str = ""  # of a handoff, which is named after its target unless it fails
    evaluation: tuple[str, str, float | None] | None = None  # name, label and score
    evaluation_events: "tuple[Evaluation, ...]" = ()
    # A short reply, or a call's arguments, still encoded. They matter only in the few runs where something happened.
    unread: bytes = b""
    # A model call's input and output, or the figures in them, where an answer may have to be checked against them.
    # Of an agent, `said` is the end of its output.
    shown: bytes = b""
    said: bytes = b""
    # Of a request's span, how it ended. `chains.tree` gives a call those of the requests that it made, if one failed.
    attempts: tuple[Attempt, ...] = ()

    # Written by `dialects`, from loopwatch's own attributes. A merged span adds to them.
    trusted: bool = False  # the span carried its verdict
    resolves_itself: bool = False  # it comes from loopwatch in the agent, which follows its own signals
    shape: str = ""  # where the span states none, `Pipeline` takes the result's
    stated_findings: tuple[tuple[str, str], ...] = ()  # code and message
    signal_count: int | None = None  # on a run's root
    reported: Reported = Reported()
    breaker: BreakerMarks = BreakerMarks()  # where no breaker was at work, `Chain` and the fleet's replay mark it

    # Written by `chains.tree` and `chains.duplicates`.
    outer: bytes = b""  # the call that it was made in
    owner: bytes = b""  # the nearest call or agent around it, but for a graph's nodes
    merged: Merged = Merged()

    # Written by `chains.pairing`.
    revealed: bool = False  # its result is known only from a prompt
    told_by_outer: bool = False  # the outer call failed too, and is the signal for both


class Evaluation(Struct, frozen=True, gc=False):
    """One score or label that an evaluator or a user gave to a span."""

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
