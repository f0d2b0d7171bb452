"""The app's own functions as steps, whether a decorator or LOOPWATCH_WATCH has declared them.

Its tools are kept by name, so that one can serve as another's fallback.
"""

import dis
import inspect
import operator
from collections.abc import Callable, Mapping
from functools import partial
from itertools import pairwise
from types import CellType
from typing import Any, Final
from weakref import WeakValueDictionary

import msgspec

from loopwatch._faults import log
from loopwatch._runtime.breakers.tools import ToolSteering
from loopwatch._runtime.signatures import annotations_of, returns_text, signature_of
from loopwatch._runtime.steering import CANNOT
from loopwatch._runtime.steps.agents import begin_agent
from loopwatch._runtime.steps.calls import Call, begin_call
from loopwatch._runtime.steps.guardrails import Guardrail, begin_filter
from loopwatch._runtime.steps.operation import Operation, StateKey
from loopwatch._runtime.steps.returns import promises_value
from loopwatch_core.caching import cached_property
from loopwatch_core.vocabulary import Kind

_tools: WeakValueDictionary[tuple[str, int], Any] = WeakValueDictionary()  # the wrappers, oldest first
_ITEMS = StateKey[list[object]]()  # what a generator has yielded


def offer_fallback(name: str, wrapper: Any) -> None:
    _tools[name, id(wrapper)] = wrapper


def _find_fallback(name: str, blocked_name: str, blocked: Any) -> Any:
    """The tool of that name which goes with the blocked function, or None.

    An app may make its tools anew for each tenant or request. Another's closure must never get this one's call.
    """
    named, own_cells = _named(name), _cells_of(blocked)
    if len(named) == 1 and len(_named(blocked_name)) <= 1:
        return named[0]
    for is_same in (operator.is_, _hold_the_same):  # made by one call, or else for one object, such as `self`
        if len(siblings := [tool for tool in named if _go_together(_cells_of(tool), own_cells, is_same)]) == 1:
            return siblings[0]
    shared = [tool for tool in named if not _cells_of(tool)]
    return next((tool for tool in shared if _home_of(tool) == _home_of(blocked)), shared[0] if shared else None)


def _named(name: str) -> list[Any]:
    """The newest first."""
    live = (reference() for reference in reversed(_tools.valuerefs()))
    return [tool for tool in live if tool is not None and _tools.get((name, id(tool))) is tool]


def _cells_of(function: Any) -> dict[str, CellType]:
    function = inspect.unwrap(function)
    cells = getattr(function, "__closure__", None)
    return dict(zip(function.__code__.co_freevars, cells, strict=True)) if cells else {}


def _go_together(one: dict[str, CellType], other: dict[str, CellType], is_same: Callable[[Any, Any], bool]) -> bool:
    common = one.keys() & other.keys()
    return bool(common) and all(is_same(one[name], other[name]) for name in common)


def _hold_the_same(one: CellType, other: CellType) -> bool:
    return one != CellType() and other != CellType() and one.cell_contents is other.cell_contents


def _home_of(function: Any) -> tuple[object, str]:
    """Its module, and its class if it has one."""
    return getattr(function, "__module__", None), getattr(function, "__qualname__", "").rpartition(".")[0]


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
        self._gives_text = returns_text(self._function)
        self.steer = ToolSteering(self._substitute, _fallback) if kind == "tool" and not self._yields else None

    def begin(self, /, *args: Any, **kwargs: Any) -> Operation | None:
        names = (*self._parameters, *map(str, range(len(self._parameters), len(args))))
        arguments = {name: value for name, value in zip(names, args, strict=False) if name not in ("self", "cls")}
        operation = begin_declared(
            self._kind, self._name, arguments | kwargs, function=self._function, conversation=self._conversation
        )
        if operation is not None and self._yields:
            operation.state[_ITEMS] = []
        return operation

    def each(self, operation: Operation, item: object) -> None:
        """The first items are kept, to be judged. A download's are not, as the app would have let them go."""
        if self._kind == "agent" or operation.ended or len(kept := operation.state[_ITEMS]) >= _MAX_ITEMS:
            return
        if sum(len(each) for each in kept if isinstance(each, (str, bytes))) < _MAX_TEXT:
            kept.append(item)

    def finish(self, operation: Operation, result: object) -> None:
        if self._yields and result is None:
            result = _joined(operation.state[_ITEMS])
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
            parameters = signature_of(self._function).parameters.values()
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
        *taken, given = [annotations_of(self._function).get(name) for name in (*self._parameters, "return")]
        return given is not None and given in taken and bool(promises_value(self._function))


def _fallback(call: Call, name: str, /, *args: Any, **kwargs: Any) -> object:
    other = _find_fallback(name, call.step.name, call.function)
    if other is None or (inspect.iscoroutinefunction(other) and not call.is_async):
        return CANNOT
    try:
        signature_of(other).bind(*args, **kwargs)
    except TypeError:
        log.debug("loopwatch: %s does not take the arguments of %s", name, call.step.name)
        return CANNOT
    return partial(other, *args, **kwargs)


def _joined(items: list[object]) -> object:
    """What a generator yielded is its result."""
    if len(items) == 1:
        return items[0]
    return "".join(map(str, items)) if items and all(isinstance(item, str) for item in items) else items
