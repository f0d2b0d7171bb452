"""Writes to a store's client. One inside another memory write is no step, and tells that write how it went."""

from contextlib import nullcontext
from typing import Any, cast

from loopwatch._runtime.steps.calls import Call, begin_call
from loopwatch._runtime.steps.operation import open_parent


class Shortfall:
    """As the `notes` of a write that counts for itself: the records that its store, without raising, did not take."""

    records = 0


def begin_write(name: str, arguments: object) -> Call | None:
    outer = open_parent(None)
    if isinstance(outer, Call) and outer.step.kind == "memory_write":
        return cast(Call, _InnerWrite(outer))
    return begin_call("memory_write", name, arguments)


class _InnerWrite:
    """As much of a `Call` as a store's adapter uses. The outer write may retry, so the last inner one decides."""

    __slots__ = ("_outer", "notes")

    def __init__(self, outer: Call) -> None:
        self._outer = outer
        self.notes: Any = None

    def active(self) -> nullcontext[None]:
        return nullcontext()

    def returned(self, value: object) -> None:
        self._outer.forget_stored()

    def stored(self, attempted: int, confirmed: int | None) -> None:
        if confirmed is not None:  # else the outer write's own result may still confirm it
            self._outer.stored(attempted, confirmed)
            if isinstance(self._outer.notes, Shortfall):
                self._outer.notes.records += max(0, attempted - confirmed)

    def raised(self, error: BaseException) -> None:
        if isinstance(error, Exception):
            self._outer.stored(1, 0)

    def end(self) -> None:
        """The outer write goes on."""
