"""Tool calls."""

import re
from typing import Any

from loopwatch._runtime import Call, Patches, begin_call
from loopwatch._runtime.patching.patches import open_call
from loopwatch.frameworks.mcp.steering import TOOLS
from loopwatch_core.model.arguments import arguments_of_value


def patch_session(module: Any, patches: Patches) -> None:
    patches.trace(module.ClientSession, "call_tool", _begin, _finish, steer=TOOLS)


def patch_client(module: Any, patches: Patches) -> None:
    """It may ask its session several times for one result."""
    patches.trace(module.Client, "call_tool", _begin, _finish, steer=TOOLS)


def _begin(_client: Any, /, name: str, arguments: Any = None, *_: Any, **__: Any) -> Call | None:
    arguments = arguments or {}
    if (outer := open_call()) is not None and _stands_for(outer, name, arguments):
        return None
    return begin_call("tool", name, arguments)


def _stands_for(outer: Call, name: str, arguments: Any) -> bool:
    """Frameworks put the server's name before a tool's, and change the characters that models refuse."""
    step = outer.step
    if step.kind != "tool":
        return False
    if _plain(step.name).endswith(_plain(name)):
        return True
    return bool(arguments) and step.arguments is not None and step.arguments.same_as(arguments_of_value(arguments))


def _plain(name: str) -> str:
    return "_" + re.sub(r"\W", "_", name).lower()


def _finish(call: Call, result: Any) -> None:
    if type(result).__name__ == "InputRequiredResult":
        call.paused()
    elif hasattr(result, "content"):  # else an extension has claimed it, and the result comes later
        if getattr(result, "is_error", False) or getattr(result, "isError", False):
            call.flagged()
        call.returned(_value_of(result))


def _value_of(result: Any) -> object:
    """The text is what a model is given. Where there is none, only the structure tells None from an empty list."""
    blocks = result.content
    if len(blocks) == 1 and blocks[0].type == "text":
        return blocks[0].text
    data = getattr(result, "structured_content", None) or getattr(result, "structuredContent", None)
    if isinstance(data, dict):
        return data["result"] if data.keys() == {"result"} else data
    return result if blocks else ""
