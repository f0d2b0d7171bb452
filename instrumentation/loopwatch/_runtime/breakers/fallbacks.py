"""The app's own tools by name, so that one can serve as another's fallback."""

import inspect
import operator
from collections.abc import Callable
from types import CellType
from typing import Any
from weakref import WeakValueDictionary

_tools: WeakValueDictionary[tuple[str, int], Any] = WeakValueDictionary()  # the wrappers, oldest first


def offer(name: str, wrapper: Any) -> None:
    _tools[name, id(wrapper)] = wrapper


def find(name: str, blocked_name: str, blocked: Any) -> Any:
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
