"""Decorators and context managers that make steps of the app's own code, and what their `with` block gets."""

from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import Any, Literal, NamedTuple, TypeVar, cast, get_args, overload

from loopwatch._faults import guarded, log
from loopwatch._lifecycle import is_disabled, start_runtime
from loopwatch._runtime import Call, Operation, config, current, session
from loopwatch._runtime.breakers.tools import ToolSteering
from loopwatch._runtime.patching.declared import Declared, begin_declared, offer_fallback
from loopwatch._runtime.patching.wrappers import Hooks, wrap
from loopwatch._runtime.runs import spans
from loopwatch._runtime.steering import Instead
from loopwatch._runtime.steps.operation import Activation
from loopwatch_core.checks.memories import SCOPES
from loopwatch_core.config.tool_rules import MemoryScope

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

    __module__ = "loopwatch"
    __slots__ = ("_call",)

    def __init__(self, _operation: Operation | None, /) -> None:
        self._call = _operation if isinstance(_operation, Call) else None

    def returned(self, value: object, /) -> None:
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

    def stored(self, *, attempted: int, confirmed: int | None) -> None:
        """How many records a memory write tried to store, and how many the store confirmed."""
        if self._call is not None:
            self._call.stored(attempted, confirmed)

    def blocked(self, rule: str | None = None) -> None:
        """The guardrail refused what it checked, or a rule stopped this call."""
        if self._call is not None:
            self._call.blocked(rule or self._call.step.name)


class Options(NamedTuple):
    kind: StepKind
    name: str | None = None
    arguments: Mapping[str, object] | None = None
    call_id: str | None = None
    conversation: str | None = None
    on_begin: Callable[[Operation], None] | None = None


class _Block(NamedTuple):
    inside: Operation | None  # the current one within it
    activation: Activation | None  # None if it began no step


class Scope:
    """A decorator, or the context manager of a `with` or `async with` block. `tool`, `agent` and the rest make one."""

    __module__ = "loopwatch"
    __slots__ = ("_entered", "_options")

    def __init__(self, _options: Options, /) -> None:
        self._options = _options
        self._entered: list[_Block] = []

    def __call__(self, function: F) -> F:
        if isinstance(function, (staticmethod, classmethod)):
            return cast(F, type(function)(self(function.__func__)))
        options = self._options
        name = options.name or str(getattr(function, "__name__", type(function).__name__))
        declared = Declared(options.kind, name, function, options.conversation)

        def begin(*args: Any, **kwargs: Any) -> Operation | None:
            operation = declared.begin(*args, **kwargs) if start_runtime() else None
            if operation is not None and options.on_begin is not None:
                options.on_begin(operation)
            return operation

        wrapper = wrap(function, Hooks(begin, declared.finish, declared.each, steer=declared.steer))
        if declared.steer is not None:
            offer_fallback(name, wrapper)
            _subscribe_early()
        if not is_disabled("manual"):
            session.flush_on_sigterm()  # the first step may be on another thread
        return cast(F, wrapper)

    def __enter__(self) -> Step:
        block = self._begin() or _Block(current(), None)
        self._entered.append(block)
        return Step(block.inside if block.activation is not None else None)

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        operation, activation = self._take_own() or (None, None)
        if operation is not None and activation is not None:
            activation.leave()
            if error is not None:
                operation.raised(error)
            operation.end()

    async def __aenter__(self) -> Step:
        return self.__enter__()

    async def __aexit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        self.__exit__(_type, error, _traceback)

    @guarded
    def _begin(self) -> _Block | None:
        kind, name, arguments, call_id, conversation, on_begin = self._options
        if not start_runtime():
            return None
        operation = begin_declared(kind, name or kind, arguments or {}, call_id=call_id, conversation=conversation)
        if operation is None:
            return None
        if on_begin is not None:
            on_begin(operation)
        activation = operation.active()
        activation.enter()
        return _Block(operation, activation)

    @guarded
    def _take_own(self) -> _Block:
        """Threads and tasks may share one scope. A generator's block may end in another context than it began in."""
        entered, here = self._entered.copy(), current()
        own = next((block for block in reversed(entered) if block.inside is here), entered[-1])
        self._entered.remove(own)
        return own


@cache
def _subscribe_early() -> None:
    """Once, when the first tool is declared. Its first call would be too late to learn of an open breaker."""
    if not is_disabled("manual"):
        config.subscribe_to_fleet_early()


def step(kind: StepKind, name: str | None = None, *, arguments: Mapping[str, object] | None = None) -> Scope:
    """A step of any kind. A decorated function gives its own name and arguments."""
    if kind not in get_args(StepKind):
        log.warning(
            "loopwatch: %r is no kind of step, so it is taken for a tool; use one of %s", kind, get_args(StepKind)
        )
        kind = "tool"
    return Scope(Options(kind, name, arguments))


@overload
def agent(name: F, /) -> F: ...


@overload
def agent(name: str | None = None, *, conversation: str | None = None, question: str | None = None) -> Scope: ...


def agent(name: Any = None, *, conversation: str | None = None, question: str | None = None) -> Any:
    """One invocation of an agent. The outermost one is a run. `question`, the user's message, is never exported."""
    if _is_function(name):
        return Scope(Options("agent"))(name)
    on_begin = partial(_note_question, question) if question else None
    return Scope(Options("agent", name, conversation=conversation, on_begin=on_begin))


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
    return Scope(Options("tool"))(name) if _is_function(name) else Scope(Options("tool", name, arguments, call_id))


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
        return Scope(Options("memory_write"))(name)
    if scope is not None and scope not in SCOPES:
        log.warning("loopwatch: %r is no scope of memory, so it is left out; use one of %s", scope, SCOPES)
        scope = None
    return Scope(Options("memory_write", name, arguments, on_begin=partial(_note_provenance, source, scope)))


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
        return Scope(Options("guardrail"))(name)
    return Scope(Options("guardrail", name, {"checked": checked}, call_id))


def _is_function(value: object) -> bool:
    return callable(value) or isinstance(value, classmethod)
