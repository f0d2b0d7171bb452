"""The functions that the client calls by itself."""

import inspect
import json
from functools import partial
from typing import Any

from loopwatch._runtime import CANNOT, Call, Patches, StateKey, ToolSteering, begin_call, current
from loopwatch.frameworks._common import loaded
from loopwatch.frameworks._steering import takes

_FUNCTIONS = StateKey[dict[str, Any]]()  # by name


def patch_functions(module: Any, patches: Patches) -> None:
    names = "invoke_function_from_dict_args invoke_function_from_dict_args_async"
    patches.trace(module, names, _begin, error=_see_error, steer=ToolSteering(_substitute, _fallback))
    patches.after(module, "get_function_map", _see_functions)


def _begin(args: Any, function_to_invoke: Any) -> Call | None:
    return begin_call("tool", function_to_invoke.__name__, args, function=function_to_invoke)


def _see_error(call: Call, error: BaseException) -> None:
    is_wrapped = type(error).__name__ == "FunctionInvocationError"
    call.raised(error.__context__ or error if is_wrapped else error)


def _see_functions(functions: dict[str, Any], *_: Any, **__: Any) -> None:
    if functions and (around := current()) is not None:
        around.state[_FUNCTIONS] = functions


def _substitute(_call: Call, text: str, /, *_: Any, **__: Any) -> object:
    return json.loads(text)


def _fallback(call: Call, name: str, /, args: Any, *_: Any, **__: Any) -> object:
    other = (_FUNCTIONS.of(call.parent) or {}).get(name)
    is_async = inspect.iscoroutinefunction(other)
    if not callable(other) or (is_async and not call.is_async) or not takes(other, args):
        return CANNOT
    module = loaded("google.genai._extra_utils")
    invoke = module.invoke_function_from_dict_args_async if is_async else module.invoke_function_from_dict_args
    return partial(invoke, args, other)
