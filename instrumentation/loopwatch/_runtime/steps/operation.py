"""A step that is under way."""

from time import time_ns
from typing import Any

from loopwatch._faults import guarded
from loopwatch._runtime import context
from loopwatch._runtime.breakers.gate import Stop
from loopwatch._runtime.runs import spans
from loopwatch._runtime.runs.run import Run
from loopwatch._runtime.session import Session
from loopwatch._runtime.steps.requests import Requests
from loopwatch_core.model.steps import Step
from loopwatch_core.outcome.exceptions import Raised
from loopwatch_core.outcome.verdicts import OK, Verdict, judge_raised
from loopwatch_core.vocabulary import UNKNOWN, Kind


class Operation:
    __slots__ = (
        "__weakref__",
        "conversation",
        "ended",
        "fixed_verdict",
        "notes",
        "parent",
        "requests",
        "run",
        "span",
        "step",
        "stop",
    )

    def __init__(self, session: Session, kind: Kind, name: str, parent: "Operation | None") -> None:
        """Subclasses then work out whose step it is, and call `start`."""
        around = parent or context.current()
        # Work that outlives its run, such as a background task, is a small run of its own.
        self.parent: Operation | None = around if around is not None and around.run.is_open else None
        self.run: Run = self.parent.run if self.parent is not None else Run(session)
        self.conversation: str = around.conversation if around is not None else ""
        agent = around.step.agent if around is not None else UNKNOWN
        self.step: Step = Step(b"", kind, spans.as_name(name), time_ns(), 0, agent=agent)
        if self.parent is not None:
            self.step.wave = self.parent.step.wave
        elif (origin := self.run.origin) is not None:
            self.step.agent, self.conversation = origin.agent or agent, origin.conversation or self.conversation
        self.requests: Requests | None = None  # what the models inside it have asked for
        self.notes: Any = None  # for the adapter
        self.stop: Stop | None = None  # the open breaker that it has met
        self.fixed_verdict: Verdict | None = None  # where it was kept from running
        self.ended = False

    def start(self) -> None:
        self.step.conversation = self.conversation
        self.span = spans.of_step(self.step)
        self.run.start(self.step, self.span, self.parent.span if self.parent is not None else None)

    def active(self) -> context.Activation:
        """For a `with` block, which must not hold a `yield`."""
        return context.Activation(self)

    def returned(self, value: object) -> None:
        """Only a call's result is judged."""

    @guarded
    def raised(self, error: BaseException) -> None:
        """Also for an exception that the framework caught and handled. Core tells a failure from a pause."""
        if not self.ended:
            self.step.raised = Raised(type(error).__name__)  # stands if the exception's own __str__ fails
            self.step.raised = Raised.of(error)

    def paused(self) -> None:
        """For a pause that raised nothing."""
        self.step.raised = Raised("Interrupt")

    @guarded
    def end(self) -> None:
        if self.ended:
            return
        self.ended, self.notes = True, None
        self.step.end = time_ns()
        try:
            self.step.verdict = self.fixed_verdict or self._judge()
        finally:
            spans.add_verdict(self.span, self.step, self.run.session)
            self.run.end(self.step, self.span)

    def _judge(self) -> Verdict:
        return OK if self.step.raised is None else judge_raised(self.step.raised)


def open_parent(parent: Operation | None) -> Operation | None:
    """The operation that a new one would be directly inside, and so may merely repeat."""
    parent = parent or context.current()
    return parent if parent is not None and not parent.ended else None
