"""A step that is under way, the calls that its models have asked for, and which step the running code is in."""

from __future__ import annotations

import threading
from contextvars import ContextVar
from time import time_ns
from typing import Final, Generic, Protocol, TypeVar, cast
from weakref import WeakKeyDictionary

from msgspec import Struct
from opentelemetry import context as otel_context

from loopwatch._faults import guarded, log
from loopwatch._runtime.runs import spans
from loopwatch._runtime.runs.run import Run
from loopwatch._runtime.session import Session
from loopwatch._runtime.steering import Stop
from loopwatch._runtime.steps.below import Below, watch
from loopwatch._runtime.steps.errors import attempt_of
from loopwatch_core.bounded import put_bounded
from loopwatch_core.model.arguments import Arguments, arguments_of_text, arguments_of_value
from loopwatch_core.model.steps import Step
from loopwatch_core.outcome.exceptions import Raised
from loopwatch_core.outcome.verdicts import OK, Verdict, judge_raised
from loopwatch_core.text.names import masked_name
from loopwatch_core.vocabulary import ACTIONS, UNKNOWN, Kind

T = TypeVar("T")

_MAX_INVOCATIONS: Final = 256


class RequestedCall(Struct):
    call_id: str
    name: str
    arguments: object  # a value, or JSON text
    agent: str
    invocation: bytes
    taken: bool = False
    is_made_up: bool = False  # the model was offered no tool of that name

    def read_arguments(self) -> Arguments:
        mine = self.arguments
        return arguments_of_text(mine) if isinstance(mine, str) else arguments_of_value(mine)

    def has_arguments(self, arguments: Arguments) -> bool:
        return self.read_arguments().digest == arguments.digest


class Requests:
    """Each invocation's latest requests. Callers hold the run's lock."""

    __slots__ = ("_by_invocation",)

    def __init__(self) -> None:
        self._by_invocation: dict[bytes, list[RequestedCall]] = {}

    def replace(self, invocation: bytes, asked: list[RequestedCall]) -> None:
        self._by_invocation.pop(invocation, None)
        put_bounded(self._by_invocation, invocation, asked, _MAX_INVOCATIONS)

    def of_invocation(self, invocation: bytes) -> list[RequestedCall]:
        return list(self._by_invocation.get(invocation, ()))

    def take(self, call_id: str, name: str, arguments: Arguments) -> RequestedCall | None:
        """By its id, or, where code passes on the arguments alone, by the tool's name and those."""
        known = [asked for invocation in reversed(self._by_invocation.values()) for asked in invocation]
        if call_id:
            fitting = [asked for asked in known if asked.call_id == call_id]
        else:
            named = [asked for asked in known if asked.name == name]
            fitting = [asked for asked in named if asked.has_arguments(arguments)]
            fitting = fitting or [asked for asked in named if not asked.taken]
        if not fitting:
            return None
        found = next((asked for asked in fitting if not asked.taken), fitting[0])  # else it is a retry
        found.taken = True
        return found


# Ours alone: the app's OpenTelemetry context must not hold spans that its backend never gets.
current_operation: ContextVar[Operation | None] = ContextVar("loopwatch.operation")
thread_starters: WeakKeyDictionary[threading.Thread, Operation] = WeakKeyDictionary()


def current() -> Operation | None:
    """The operation that the running code is inside, if any."""
    operation = current_operation.get(False)
    if not isinstance(operation, bool):  # set, if only to None
        return operation
    # A thread may outlive the operation that started it, and then works for others.
    starter = thread_starters.get(threading.current_thread()) if thread_starters else None
    return starter if starter is not None and not starter.ended else None


class Activation:
    """Makes an operation the current one for a stretch of code. A generator enters it anew for each item."""

    __slots__ = ("_context", "_context_token", "_operation", "_token")

    def __init__(self, operation: Operation) -> None:
        self._operation: Operation | None = operation
        self._context = operation.run.writer.context_with(operation.span)

    def enter(self) -> None:
        self._token = current_operation.set(self._operation)
        if self._context is not None:
            self._context_token = otel_context.attach(self._context)

    def leave(self) -> None:
        # What a generator's own code has made current must be so again when it resumes.
        self._operation = current_operation.get(None)
        try:
            current_operation.reset(self._token)
        except ValueError:
            log.debug("loopwatch: an abandoned coroutine was closed outside its own context")
            return
        if self._context is not None:
            self._context = otel_context.get_current()
            otel_context.detach(self._context_token)

    __enter__ = enter

    def __exit__(self, *_error: object) -> None:
        self.leave()


class StateKey(Generic[T]):
    """Names one typed value that an adapter keeps in `Operation.state`. Make it once, at the top of a module."""

    def of(self, operation: Operation | None) -> T | None:
        """The operation's value, or None if it has none, as when another adapter began it or it has ended."""
        return operation.state.get(self) if operation is not None else None


class AdapterState(Protocol):
    """A dictionary in which each key gives the type of its value. It is emptied when the operation ends."""

    def __getitem__(self, key: StateKey[T]) -> T: ...

    def __setitem__(self, key: StateKey[T], value: T) -> None: ...

    def get(self, key: StateKey[T]) -> T | None: ...

    def clear(self) -> None: ...


class Operation:
    """A step that is under way. It is told what came out, and is judged and sent when it ends."""

    __slots__ = (
        "__weakref__",
        "answer",
        "below",
        "conversation",
        "ended",
        "fixed_verdict",
        "owner",
        "parent",
        "requests",
        "run",
        "span",
        "state",
        "step",
        "stop",
    )

    def __init__(self, session: Session, kind: Kind, name: str, parent: Operation | None) -> None:
        """Subclasses then work out whose step it is, and call `start`."""
        around = parent or current()
        if kind == "agent" and around is not None and around.run.is_served:  # it answers to the server's caller
            around = None
        # Work that outlives its run, such as a background task, is a small run of its own.
        self.parent: Operation | None = around if around is not None and around.run.is_open else None
        self.run: Run = self.parent.run if self.parent is not None else Run(session)
        self.conversation: str = around.conversation if around is not None else ""
        agent = around.step.agent if around is not None else UNKNOWN
        self.step: Step = Step(b"", kind, masked_name(spans.as_name(name)), time_ns(), 0, agent=agent)
        if self.parent is not None:
            self.step.wave = self.parent.step.wave
        elif (origin := self.run.origin) is not None:
            self.step.agent, self.conversation = origin.agent or agent, origin.conversation or self.conversation
        self.requests: Requests | None = None  # what the models inside it have asked for
        self.state = cast(AdapterState, {})
        self.stop: Stop | None = None  # the open breaker that it has met
        self.fixed_verdict: Verdict | None = None  # where it was kept from running
        self.below: Below | None = None  # made when there is something to note
        self.answer = ""  # the text that an agent returned, where its adapter sees that
        self.owner: bytes = b""  # the span id of the nearest step around it that is no graph's node
        if (above := self.parent) is not None:
            self.owner = above.owner if above.step.node else above.step.span_id
        self.ended = False

    def start(self) -> None:
        self.step.conversation = self.conversation
        self.span = spans.of_step(self.step)
        self.run.start(self.step, self.span, self.parent.span if self.parent is not None else None)

    def active(self) -> Activation:
        """For a `with` block, which must not hold a `yield`."""
        return Activation(self)

    def open_below(self) -> Below | None:
        """Its evidence, if it is a step that takes some: a call or a node, while it is open."""
        if self.below is None and id(self) in watch.open:
            with self.run.lock:
                self.below = self.below or Below()
        return None if self.ended else self.below

    def returned(self, value: object) -> None:
        """Only a call's result is judged."""

    @guarded
    def raised(self, error: BaseException) -> None:
        """Also for an exception that the framework caught and handled. Core tells a failure from a pause."""
        if not self.ended:
            self.step.raised = Raised(type(error).__name__)  # stands if the exception's own __str__ fails
            self.step.raised = Raised.of(error)
            if self.parent is not None and (outer := self.parent.open_below()) is not None:
                attempt = attempt_of(error) if self._serves(self.parent) else None
                if attempt is not None and attempt.is_failure:
                    attempt.target, attempt.is_step = self.step.name, True
                    attempt.verb = "PUT" if self.step.kind == "memory_write" else ""
                outer.add_error(error, attempt)

    def _serves(self, outer: Operation) -> bool:
        """Whether this step is a dependency of that one. A node only passes on what its tools and models give."""
        kinds = ("retrieval", "memory_read") if outer.step.kind == "agent" else ACTIONS
        return self.step.kind in kinds

    def paused(self) -> None:
        """For a pause that raised nothing."""
        self.step.raised = Raised("Interrupt")

    @guarded
    def end(self) -> None:
        if self.ended:
            return
        self.ended = True
        watch.open.discard(id(self))
        self.state.clear()
        self.step.end = time_ns()
        try:
            self.step.verdict = self.fixed_verdict or self._judge()
            if self.step.verdict.outcome == "failed":
                self._drop_undeclared_names()
            answer, self.answer = self.answer, ""  # a context that outlives the step must not keep it
            self.run.judge_end(self.step, self.span, self.owner, answer)
        finally:
            spans.add_verdict(self.span, self.step, self.run.session)
            self.run.end(self.step, self.span)

    def _drop_undeclared_names(self) -> None:
        """Only a call can bear a name that a model wrote."""

    def _judge(self) -> Verdict:
        return OK if self.step.raised is None else judge_raised(self.step.raised)


def open_parent(parent: Operation | None) -> Operation | None:
    """The operation that a new one would be directly inside, and so may merely repeat."""
    parent = parent or current()
    return parent if parent is not None and not parent.ended else None
