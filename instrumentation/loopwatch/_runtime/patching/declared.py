"""The app's own functions as steps, whether a decorator or LOOPWATCH_WATCH has declared them."""

import dis
import inspect
from collections.abc import Mapping
from functools import cached_property, partial
from itertools import pairwise
from typing import Any, Final

import msgspec

from loopwatch._faults import log
from loopwatch._runtime.breakers import fallbacks
from loopwatch._runtime.breakers.steering import CANNOT
from loopwatch._runtime.breakers.tools import ToolSteering
from loopwatch._runtime.steps.agents import begin_agent
from loopwatch._runtime.steps.calls import Call, begin_call
from loopwatch._runtime.steps.guardrails import Guardrail, begin_filter
from loopwatch._runtime.steps.operation import Operation
from loopwatch._runtime.steps.returns import promises_value
from loopwatch_core.vocabulary import Kind

_MAX_ITEMS: Final = 64

_MAX_TEXT: Final = 2**20


def begin_declared(
    kind: Kind,
    name: str,
    arguments: Mapping[str, object],
    *,
    function: object = None,
    call_id: str | None = None,
    conversation: object = None,
) -> Operation | None:
    if kind == "guardrail":
        values = list(arguments.values())
        ids = (getattr(value, "tool_call_id", None) for value in values)
        return begin_filter(name, values, call_id or next((id for id in ids if isinstance(id, str)), None))
    if kind != "agent":
        return begin_call(kind, name, arguments, call_id=call_id, function=function)
    if (agent := begin_agent(name, conversation=conversation)) is not None:
        agent.step.is_plain_code = True  # plain code, which gets a routed signal by running next
    return agent


class Declared:
    """The hooks that run one function as a step. See `Patches.trace`."""

    def __init__(self, kind: Kind, name: str, function: Any, conversation: object = None) -> None:
        self._kind: Kind = kind
        self._name, self._conversation = name, conversation
        self._function = inspect.unwrap(function)
        self._yields = inspect.isgeneratorfunction(self._function) or inspect.isasyncgenfunction(self._function)
        self._gives_text = getattr(self._function, "__annotations__", {}).get("return") in (str, "str")
        self.steer = ToolSteering(self._substitute, _fallback) if kind == "tool" and not self._yields else None

    def begin(self, /, *args: Any, **kwargs: Any) -> Operation | None:
        names = (*self._parameters, *map(str, range(len(self._parameters), len(args))))
        arguments = {name: value for name, value in zip(names, args, strict=False) if name not in ("self", "cls")}
        operation = begin_declared(
            self._kind, self._name, arguments | kwargs, function=self._function, conversation=self._conversation
        )
        if operation is not None and self._yields:
            operation.notes = []
        return operation

    def each(self, operation: Operation, item: object) -> None:
        """The first items are kept, to be judged. A download's are not, as the app would have let them go."""
        if self._kind == "agent" or operation.ended or len(kept := operation.notes) >= _MAX_ITEMS:
            return
        if sum(len(each) for each in kept if isinstance(each, (str, bytes))) < _MAX_TEXT:
            kept.append(item)

    def finish(self, operation: Operation, result: object) -> None:
        if self._yields and result is None:
            result = _joined(operation.notes)
        if isinstance(operation, Guardrail):
            operation.filtered(result, self._passes_on)
        elif operation.step.result is None:
            operation.returned(result)
        if result is not None:
            self._gives_text = isinstance(result, str)

    def _substitute(self, _call: Call, text: str, /, *_: Any, **__: Any) -> object:
        """In the form that the tool's caller is used to."""
        return text if self._gives_text else msgspec.json.decode(text)

    @cached_property
    def _parameters(self) -> tuple[str, ...]:
        """The names of the positional ones."""
        try:
            parameters = inspect.signature(self._function).parameters.values()
        except (TypeError, ValueError):
            log.debug("loopwatch: %s has no signature, so its arguments go by number", self._name)
            return ()
        return tuple(each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD)

    @cached_property
    def _passes_on(self) -> bool:
        """Whether a guardrail returns what it lets through. A validator's None or [] means that all is well."""
        code = getattr(self._function, "__code__", None)
        if code is None or self._yields:
            return self._yields
        steps = pairwise(dis.get_instructions(code))
        returned = (load.argval for load, then in steps if then.opname == "RETURN_VALUE" and "LOAD_FAST" in load.opname)
        if any(name in self._parameters for name in returned):
            return True
        *taken, given = [self._function.__annotations__.get(name) for name in (*self._parameters, "return")]
        return given is not None and given in taken and bool(promises_value(self._function))


def _fallback(call: Call, name: str, /, *args: Any, **kwargs: Any) -> object:
    other = fallbacks.find(name, call.step.name, call.function)
    if other is None or (inspect.iscoroutinefunction(other) and not call.is_async):
        return CANNOT
    try:
        inspect.signature(other).bind(*args, **kwargs)
    except TypeError:
        log.debug("loopwatch: %s does not take the arguments of %s", name, call.step.name)
        return CANNOT
    return partial(other, *args, **kwargs)


def _joined(items: list[object]) -> object:
    """What a generator yielded is its result."""
    if len(items) == 1:
        return items[0]
    return "".join(map(str, items)) if items and all(isinstance(item, str) for item in items) else items
