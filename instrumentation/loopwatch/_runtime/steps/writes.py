"""Writes to a store's client. One inside another memory write is no step, and tells that write how it went."""

import functools
import inspect
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, cast

from loopwatch._faults import guarded
from loopwatch._runtime.steps.below import Below, diverted, watch
from loopwatch._runtime.steps.calls import Call, begin_call
from loopwatch._runtime.steps.errors import attempt_of
from loopwatch._runtime.steps.operation import AdapterState, StateKey, open_parent
from loopwatch._runtime.steps.turns import begin_bookkeeping
from loopwatch_core.outcome.attempts import Attempt
from loopwatch_core.outcome.dependencies import Evidence, judge_evidence
from loopwatch_core.outcome.verdicts import OK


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


def begin_store_write(verb: str, store: object, /, *_: Any, **__: Any) -> Call | None:
    """Begins a write to a framework's vector store. One outside any run is ingestion, and no agent's memory."""
    return begin_write(f"{type(store).__name__}.{verb}", None) if open_parent(None) is not None else None


def finish_store_write(call: Call, _ids: object) -> None:
    """The ids that such a store returns confirm nothing, as most make them up before they write."""
    call.returned(None)


def step_if_lost(function: Callable[..., Any]) -> Callable[..., Any]:
    """For a method that a framework calls after every step to save its state. Only a write that fails is a step."""

    def plain(store: object, /, *args: Any, **kwargs: Any) -> Any:
        with _RoutineWrite(store, function.__name__):
            return function(store, *args, **kwargs)

    async def awaiting(store: object, /, *args: Any, **kwargs: Any) -> Any:
        with _RoutineWrite(store, function.__name__.removeprefix("a")):
            return await function(store, *args, **kwargs)

    return functools.wraps(function)(awaiting if inspect.iscoroutinefunction(function) else plain)


class _RoutineWrite:
    """Gathers the evidence of one such write. An override may call another, and then the outermost decides."""

    __slots__ = ("_below", "_earlier", "_store", "_token", "_verb")

    def __init__(self, store: object, verb: str) -> None:
        self._store, self._verb = store, verb

    def __enter__(self) -> None:
        outer = diverted.get()
        self._below = outer or Below()
        self._earlier = self._below.attempts[-1:]
        self._token = diverted.set(self._below) if outer is None else None
        watch.opened(self)

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        watch.open.discard(id(self))
        if self._token is not None and not isinstance(error, GeneratorExit):  # that may come in another context
            diverted.reset(self._token)
        if error is not None or self._below.attempts:
            self._conclude(error)

    @guarded
    def _conclude(self, error: BaseException | None) -> None:
        below, name = self._below, f"{type(self._store).__name__}.{self._verb}"
        if error is not None and not isinstance(error, Exception):
            return
        if self._token is None:
            attempt = Attempt("worked") if error is None else attempt_of(error)
            attempt = attempt or Attempt("failed", "exception", type(error).__name__)
            attempt.target, attempt.verb = type(self._store).__name__, "PUT"
            if error is not None:
                below.add_error(error, attempt)
            elif self._earlier and self._earlier[0] is below.attempts[-1]:  # a retry, inside which nothing failed
                below.add(attempt)
            return
        verdict, cause = judge_evidence(OK, Evidence("memory_write", name, None, "", below.attempts, below.caught))
        if (error is not None or cause is not None) and (call := begin_bookkeeping("memory_write", name, None)):
            if error is None:
                call.fixed_verdict, call.step.cause = verdict, cause
            else:
                call.raised(error)
            call.end()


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
