"""Decorators and context managers that make steps of the app's own code."""

from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import Any, Literal, TypeVar, cast, get_args, overload

from loopwatch._faults import guarded, log
from loopwatch._lifecycle import is_disabled, start_runtime
from loopwatch._runtime import Call, Operation, config
from loopwatch._runtime.breakers.steering import Instead
from loopwatch._runtime.breakers.tools import ToolSteering
from loopwatch._runtime.context import Activation
from loopwatch._runtime.patching.declared import Declared, begin_declared, tools
from loopwatch._runtime.patching.hooks import Hooks
from loopwatch._runtime.patching.wrappers import wrap
from loopwatch._runtime.runs import spans
from loopwatch_core.memories import SCOPES
from loopwatch_core.rules import MemoryScope

F = TypeVar("F", bound=Callable[..., Any])
StepKind = Literal[
    "agent",
    "tool",
    "retrieval",
    "memory_read",
    "memory_write",
    "guardrail",
    "handoff",
    "decision",
    "reflection",
    "evaluation",
]

_BLOCKS = ToolSteering(lambda _call, text: text)


class Step:
    """What a `with` block can tell about its step. Where loopwatch is switched off, it does nothing."""

    def __init__(self, operation: Operation | None) -> None:
        self._call = operation if isinstance(operation, Call) else None

    def returned(self, value: object) -> None:
        """The result, to be judged. Without one, a tool's outcome is `unverified`."""
        if self._call is not None and not self._call.ended:
            self._call.returned(value)

    def refusal(self) -> str | None:
        """The standard failed result, if a breaker stops this tool. The block must then skip the call."""
        call = self._call
        if call is None or call.ended or call.step.kind != "tool" or not call.run.session.steers:
            return None
        way = _BLOCKS.before(call, (), {})
        return way.run() if isinstance(way, Instead) else None

    def stored(self, attempted: int, confirmed: int | None) -> None:
        """How many records a memory write tried to store, and how many the store confirmed."""
        if self._call is not None:
            self._call.stored(attempted, confirmed)

    def blocked(self, rule: str | None = None) -> None:
        """The guardrail refused what it checked, or a rule stopped this call."""
        if self._call is not None:
            self._call.blocked(rule or self._call.step.name)


class Scope:
    """A decorator, or the context manager of one `with` or `async with` block."""

    def __init__(
        self,
        kind: StepKind,
        name: str | None,
        arguments: Mapping[str, object] | None = None,
        call_id: str | None = None,
        conversation: str | None = None,
        _on_begin: Callable[[Operation], None] | None = None,
    ) -> None:
        self._on_begin = _on_begin
        self._kind: StepKind = kind
        self._name, self._arguments, self._call_id, self._conversation = name, arguments, call_id, conversation
        self._entered: list[tuple[Operation, Activation] | None] = []

    def __call__(self, function: F) -> F:
        if isinstance(function, (staticmethod, classmethod)):
            return cast(F, type(function)(self(function.__func__)))
        name = self._name or str(getattr(function, "__name__", type(function).__name__))
        declared = Declared(self._kind, name, function, self._conversation)

        def begin(*args: Any, **kwargs: Any) -> Operation | None:
            operation = declared.begin(*args, **kwargs) if start_runtime() else None
            if operation is not None and self._on_begin is not None:
                self._on_begin(operation)
            return operation

        wrapper = wrap(function, Hooks(begin, declared.finish, declared.each, steer=declared.steer))
        if declared.steer is not None:
            tools[name] = wrapper
            _watch_fleet_early()
        return cast(F, wrapper)

    def __enter__(self) -> Step:
        entered = self._begin()
        self._entered.append(entered)
        return Step(entered[0] if entered else None)

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        if (entered := self._entered.pop()) is not None:
            operation, activation = entered
            activation.__exit__()
            if error is not None:
                operation.raised(error)
            operation.end()

    async def __aenter__(self) -> Step:
        return self.__enter__()

    async def __aexit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        self.__exit__(_type, error, _traceback)

    @guarded
    def _begin(self) -> tuple[Operation, Activation] | None:
        name, arguments = self._name or self._kind, self._arguments or {}
        if not start_runtime():
            return None
        operation = begin_declared(self._kind, name, arguments, call_id=self._call_id, conversation=self._conversation)
        if operation is None:
            return None
        if self._on_begin is not None:
            self._on_begin(operation)
        activation = operation.active()
        activation.__enter__()
        return operation, activation


@cache
def _watch_fleet_early() -> None:
    """Once, when the first tool is declared. Its first call would be too late to learn of an open breaker."""
    if not is_disabled("manual"):
        config.watch_fleet_early()


def step(kind: StepKind, name: str | None = None, *, arguments: Mapping[str, object] | None = None) -> Scope:
    """A step of any kind. A decorated function gives its own name and arguments."""
    if kind not in get_args(StepKind):
        log.warning(
            "loopwatch: %r is no kind of step, so it is taken for a tool; use one of %s", kind, get_args(StepKind)
        )
        kind = "tool"
    return Scope(kind, name, arguments)


@overload
def agent(name: F, /) -> F: ...
@overload
def agent(name: str | None = None, *, conversation: str | None = None, question: str | None = None) -> Scope: ...
def agent(name: Any = None, *, conversation: str | None = None, question: str | None = None) -> Any:
    """One invocation of an agent. The outermost one is a run. `question`, the user's message, is never exported."""
    if _is_function(name):
        return Scope("agent", None)(name)
    return Scope("agent", name, None, None, conversation, partial(_note_question, question) if question else None)


@guarded
def _note_question(question: str, operation: Operation) -> None:
    if not operation.run.has_question:
        operation.run.see_question(operation.conversation, str(question))


@overload
def tool(name: F, /) -> F: ...
@overload
def tool(
    name: str | None = None, *, arguments: Mapping[str, object] | None = None, call_id: str | None = None
) -> Scope: ...
def tool(name: Any = None, *, arguments: Mapping[str, object] | None = None, call_id: str | None = None) -> Any:
    """A tool call, judged by what it returns or raises. `call_id` is the model's id for it."""
    return Scope("tool", None)(name) if _is_function(name) else Scope("tool", name, arguments, call_id)


@overload
def memory_write(name: F, /) -> F: ...
@overload
def memory_write(
    name: str | None = None,
    *,
    arguments: Mapping[str, object] | None = None,
    source: str | None = None,
    scope: MemoryScope | None = None,
) -> Scope: ...
def memory_write(
    name: Any = None,
    *,
    arguments: Mapping[str, object] | None = None,
    source: str | None = None,
    scope: MemoryScope | None = None,
) -> Any:
    """A write to memory. Put it inside any `try` that swallows the store's errors. `source` is exported as a name."""
    if _is_function(name):
        return Scope("memory_write", None)(name)
    if scope is not None and scope not in SCOPES:
        log.warning("loopwatch: %r is no scope of memory, so it is left out; use one of %s", scope, SCOPES)
        scope = None
    return Scope("memory_write", name, arguments, _on_begin=partial(_note_provenance, source, scope))


@guarded
def _note_provenance(source: str | None, scope: str | None, write: Operation) -> None:
    spans.add_provenance(write.span, write.step, source, scope)


@overload
def guardrail(name: F, /) -> F: ...
@overload
def guardrail(name: str | None = None, *, checked: object = None, call_id: str | None = None) -> Scope: ...
def guardrail(name: Any = None, *, checked: object = None, call_id: str | None = None) -> Any:
    """A check of a result on its way to a model: the one that equals `checked`, or that answers `call_id`."""
    if _is_function(name):
        return Scope("guardrail", None)(name)
    return Scope("guardrail", name, {"checked": checked}, call_id)


def _is_function(value: object) -> bool:
    return callable(value) or isinstance(value, classmethod)
