"""Writes to a store's client. One inside another memory write is no step, and tells that write how it went."""

from contextlib import nullcontext
from typing import cast

from loopwatch._runtime.steps.calls import Call, begin_call
from loopwatch._runtime.steps.operation import AdapterState, StateKey, open_parent


class Shortfall:
    """The records that the store of a write which counts for itself did not take, though it raised nothing."""

    records = 0


SHORTFALL = StateKey[Shortfall]()


def begin_write(name: str, arguments: object) -> Call | None:
    """Begins a write to a store's client."""
    outer = open_parent(None)
    if isinstance(outer, Call) and outer.step.kind == "memory_write":
        return cast(Call, _InnerWrite(outer))
    return begin_call("memory_write", name, arguments)


class _InnerWrite:
    """As much of a `Call` as a store's adapter uses. The outer write may retry, so the last inner one decides."""

    __slots__ = ("_outer", "state")

    def __init__(self, outer: Call) -> None:
        self._outer = outer
        self.state = cast(AdapterState, {})

    def active(self) -> nullcontext[None]:
        return nullcontext()

    def returned(self, value: object) -> None:
        self._outer.forget_stored()

    def stored(self, attempted: int, confirmed: int | None) -> None:
        if confirmed is not None:  # else the outer write's own result may still confirm it
            self._outer.stored(attempted, confirmed)
            if (shortfall := SHORTFALL.of(self._outer)) is not None:
                shortfall.records += max(0, attempted - confirmed)

    def raised(self, error: BaseException) -> None:
        if isinstance(error, Exception):
            self._outer.stored(1, 0)

    def end(self) -> None:
        """The outer write goes on."""
