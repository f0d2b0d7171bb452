"""Decorators and context managers that make steps of the app's own code."""

from collections.abc import Mapping
from functools import partial
from typing import Any, get_args, overload

from loopwatch._faults import guarded, log
from loopwatch._manual.scopes import F, Options, Scope, StepKind
from loopwatch._runtime import Operation
from loopwatch._runtime.runs import spans
from loopwatch_core.checks.memories import SCOPES
from loopwatch_core.config.tool_rules import MemoryScope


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
