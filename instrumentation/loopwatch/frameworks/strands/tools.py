"""Tool calls, with the hooks around them. A call is a stream of events, the last of which has its result."""

import functools
from collections.abc import AsyncIterator
from contextlib import aclosing
from dataclasses import dataclass
from typing import Any

from loopwatch._runtime import Call, Patches, StateKey
from loopwatch._runtime.patching.patches import open_call, see_attempt
from loopwatch._runtime.patching.wrappers import Function, Hooks, wrap
from loopwatch._runtime.steering import Instead
from loopwatch._runtime.steps.guardrails import Rewrite, end_with_rewrites
from loopwatch._runtime.steps.turns import begin_requested_call
from loopwatch.frameworks._common import is_a
from loopwatch.frameworks.strands.steering import TOOLS, tool_named
from loopwatch_core.formats.bedrock import result_in
from loopwatch_core.text.names import UNKNOWN_TOOL

_HOOK = "a tool hook"


@dataclass(slots=True)
class _Attempt:
    content: object = None  # of its result, before any hook
    is_raw: bool = False  # the function's own value has been seen


_ATTEMPT = StateKey[_Attempt]()


def patch_executor(module: Any, patches: Patches) -> None:
    patches.replace(module.ToolExecutor, "_stream", _as_call)


def patch_functions(module: Any, patches: Patches) -> None:
    patches.after(module.DecoratedFunctionTool, "_wrap_tool_result", _see_value)


def patch_events(module: Any, patches: Patches) -> None:
    patches.after(module.AfterToolCallEvent, "__init__", _see_result)


def _as_call(stream: Function) -> Function:
    """The shared wrappers cannot wait for a fallback inside a generator, nor replace its last item."""
    hooks = Hooks(_begin, steer=TOOLS)

    @functools.wraps(stream)
    async def wrapper(*args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        call = hooks.begin(args, kwargs)
        steering = hooks.steering(call)
        if steering and isinstance(way := await steering.before_async(call, args, kwargs), Instead):
            yield await way.run_async() if way.run_async else way.run()
            return
        traced = wrap(stream, Hooks(lambda *_, **__: call, lambda *_: None, _see_event))
        async with aclosing(traced(*args, **kwargs)) as events:
            async for event in events:
                yield steering.after(call, event, args, kwargs) if steering and call and call.ended else event

    return wrapper


def _begin(agent: Any, tool_use: Any, *_: Any, **__: Any) -> Call | None:
    tool = tool_named(agent, tool_use["name"])
    if is_a(tool, "StructuredOutputTool"):
        return None
    name, function = UNKNOWN_TOOL if tool is None else tool_use["name"], getattr(tool, "_tool_func", None)
    call = begin_requested_call(name, tool_use.get("input"), tool_use.get("toolUseId"), function)
    if call is not None:
        call.state[_ATTEMPT] = _Attempt()
    return call


def _content_of(result: object) -> object:
    return read[1] if (read := result_in({"toolResult": result})) else None


def _see_value(event: Any, _tool: Any, /, _id: Any, result: Any, exception: BaseException | None = None) -> None:
    if (call := open_call()) is not None and (attempt := _ATTEMPT.of(call)) is not None:
        attempt.content, attempt.is_raw = _content_of(event.tool_result), True
        _note(call, attempt.content if result is event.tool_result else result, event.tool_result, exception)


def _see_result(_: None, event: Any, *__: Any, **___: Any) -> None:
    """For any other tool than a function. The event is made before the hooks get it."""
    if (call := open_call()) is None or (attempt := _ATTEMPT.of(call)) is None:
        return
    if not attempt.is_raw:
        attempt.content = _content_of(event.result)
        _note(call, attempt.content, event.result, event.exception)
    attempt.is_raw = False  # a hook may have the call tried again
    if event.cancel_message:
        call.blocked(_HOOK)


def _note(call: Call, value: object, result: Any, error: BaseException | None) -> None:
    see_attempt(call, value, error)
    if error is None and result.get("status") == "error":
        call.flagged()


def _see_event(call: Call, event: Any) -> None:
    if (attempt := _ATTEMPT.of(call)) is None:
        return
    if is_a(event, "ToolInterruptEvent"):
        call.paused()
        call.end()
    elif is_a(event, "ToolResultEvent"):
        content = _content_of(event.tool_result)
        if attempt.content is None:  # it goes on in the background
            call.returned(content)
        is_changed = attempt.content is not None and content != attempt.content
        end_with_rewrites(call, [Rewrite(_HOOK, content)] if is_changed else [])
