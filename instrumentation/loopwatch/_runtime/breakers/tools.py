"""Steers a tool call: blocks it, falls back, asks a person, or rewrites its result."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from loopwatch import _faults
from loopwatch._runtime.breakers import enforcement, questions
from loopwatch._runtime.steering import (
    CANNOT,
    Args,
    Instead,
    Interrupt,
    Kwargs,
    Proceed,
    Raise,
    Steering,
    Stop,
    call_hook,
)
from loopwatch._runtime.steps import breaker_check
from loopwatch._runtime.steps.calls import Call
from loopwatch._runtime.steps.operation import current
from loopwatch_core.breakers.messages import DO_WITHOUT
from loopwatch_core.outcome.exceptions import Raised

_replaced: ContextVar[tuple[str, ...]] = ContextVar("loopwatch.replaced", default=())  # so that fallbacks cannot circle


@dataclass(frozen=True)
class ToolSteering(Steering):
    """An adapter's hooks for stopping a tool call or changing its result.

    For a plain function or a coroutine function that runs a tool.

    `substitute(call, text, …)` wraps the standard failed result as the function would return it.
    `fallback(call, name, …)` gives a function of no arguments that calls that tool through the framework.
    `ask(call, question, …)` raises the framework's interrupt, or returns the person's answer once there is one.
    """

    substitute: Callable[..., Any]
    fallback: Callable[..., Any] | None = None
    ask: Callable[..., Any] | None = None

    def before(self, operation: Call, args: Args, kwargs: Kwargs) -> Instead | Proceed:
        action = _action_for(operation)
        try:
            answer = self._ask(operation, args, kwargs) if action == "ask" else None
        except Interrupt as pause:
            return _giving(pause.result)
        if inspect.iscoroutine(answer):
            answer.close()
            _faults.warn_once("the `on_ask` callback is a coroutine, which a plain tool cannot wait for")
        return self._act(operation, action, answer, args, kwargs)

    async def before_async(self, operation: Call, args: Args, kwargs: Kwargs) -> Instead | Proceed:
        operation.is_async = True
        action = _action_for(operation)
        try:
            answer = self._ask(operation, args, kwargs) if action == "ask" else None
            if inspect.isawaitable(answer):
                with _Asking(operation):
                    pending, answer = answer, None
                    answer = await pending
        except Interrupt as pause:
            return _giving(pause.result)
        return self._act(operation, action, answer, args, kwargs)

    def after(self, operation: Call, result: Any, args: Args, kwargs: Kwargs) -> Any:
        text = enforcement.rewritten_result(operation)
        replacement = call_hook(self.substitute, operation, text, args, kwargs) if text else CANNOT
        return result if replacement is CANNOT else _giving(replacement).run()

    def _ask(self, call: Call, args: Args, kwargs: Kwargs) -> object:
        answer = CANNOT
        with _Asking(call) as question:
            if questions.callback is not None:
                answer = questions.callback(question)
            elif self.ask is not None:
                answer = self.ask(call, question, *args, **kwargs)
            if answer is CANNOT:
                _faults.warn_once(f"nobody can be asked about {call.step.name} here; see `loopwatch.on_ask`")
        return answer

    def _act(self, call: Call, action: str | None, answer: object, args: Args, kwargs: Kwargs) -> Instead | Proceed:
        if action is None:
            return self._proceed(call, args, kwargs)
        if questions.allows(answer):
            breaker_check.waive(call)
            return self._proceed(call, args, kwargs)
        text = enforcement.blocked_result(call, questions.advice_in(answer))
        if action == "fallback" and (fallback := self._find_fallback(call, args, kwargs)) is not None:
            enforcement.block(call, text, counts=False)
            call.pass_request_to(enforcement.rule_of(call).fallback or "")
            return _in_place_of(call, fallback)
        result = call_hook(self.substitute, call, text, args, kwargs)
        if result is CANNOT:
            return Proceed(args, kwargs)
        enforcement.block(call, text, ends_run=action == "end")
        if (ended := enforcement.unanswered_ending(call)) is not None:
            raise ended
        return _giving(result)

    def _proceed(self, call: Call, args: Args, kwargs: Kwargs) -> Instead | Proceed:
        """The call runs, unless an observer has the call fail."""

        def wrap(text: str) -> Instead | None:
            result = call_hook(self.substitute, call, text, args, kwargs)
            return None if result is CANNOT else _giving(result)

        for observer in call.run.session.observers:
            if instead := observer.substitute(call, wrap):
                call.is_substituted = True
                return instead
        return Proceed(args, kwargs)

    def _find_fallback(self, call: Call, args: Args, kwargs: Kwargs) -> Any:
        name = enforcement.rule_of(call).fallback
        if name in (call.step.name, *_replaced.get()):
            return None
        found = call_hook(self.fallback, call, name, args, kwargs) if name and self.fallback else CANNOT
        if found is CANNOT or found is None:
            missing = f"its fallback {name} cannot be called here" if name else "it has no `fallback`"
            _faults.warn_once(f"{call.step.name} is blocked and {missing}, so the model gets the failed result")
            return None
        return found


def _giving(result: object) -> Instead:
    return Instead(result.now if isinstance(result, Raise) else lambda: result)


def _action_for(call: Call) -> str | None:
    action = enforcement.action_for(call)
    if action is None and (asked := questions.take_pending(call)) is not None:
        breaker_check.meet(
            call, Stop(asked["level"], asked["why"], DO_WITHOUT.format(call.step.name), is_enforced=True)
        )
        return "ask"
    return action


class _Asking:
    """An interrupt pauses the call and goes on to the framework. Any other error is logged, and counts as a no."""

    def __init__(self, call: Call) -> None:
        self._call, self._question = call, questions.question_about(call)

    def __enter__(self) -> questions.Question:
        questions.take_pending(self._call)
        return self._question

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> bool:
        if error is None:
            return False
        if isinstance(error, Exception) and not _is_pause(error):
            _faults.log.warning("loopwatch: asking about %s failed (%s)", self._call.step.name, type(error).__name__)
            return True
        if isinstance(error, Exception):  # nothing resumes after a cancellation or Ctrl-C
            questions.keep_pending(self._call, self._question)
        breaker_check.waive(self._call)
        self._call.raised(error)
        self._call.end()
        return False


@_faults.guarded
def _is_pause(error: Exception) -> bool:
    return Raised.of(error).is_pause


def _in_place_of(call: Call, fallback: Callable[[], Any]) -> Instead:
    """The fallback is a step of its own beside the blocked one, so it is judged, and may be blocked in turn."""

    def run() -> Any:
        with _beside(call):
            return fallback()

    async def run_async() -> Any:
        with _beside(call):
            result = fallback()
            return await result if inspect.isawaitable(result) else result

    return Instead(run, run_async)


@contextmanager
def _beside(call: Call) -> Iterator[None]:
    token, parent = _replaced.set((*_replaced.get(), call.step.name)), call.parent
    try:
        with parent.active() if parent is not None and current() is not parent else nullcontext():
            yield
    finally:
        _replaced.reset(token)
