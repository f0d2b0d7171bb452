"""Tool calls."""

import re
from typing import Any

from loopwatch._runtime import Call, Patches, begin_call
from loopwatch._runtime.evidence.places import is_library, steps_place
from loopwatch._runtime.patching.patches import open_call
from loopwatch._runtime.steps.calls import FLAGGED
from loopwatch.frameworks.mcp.context import see_verdict
from loopwatch.frameworks.mcp.steering import TOOLS
from loopwatch_core.model.arguments import arguments_of_value
from loopwatch_core.outcome import read_text, read_value
from loopwatch_core.outcome.tool_names import reads_as_look_up

_WORD = re.compile(r"\w+")
_NAME_PART = re.compile(r"[^\W_]+")
_CUT_NAME = re.compile(r"^.{64}$|_[0-9a-f]{8}$")  # as long as models take, or with a digest for its end
_BARE_WORDS = 4  # as in "Request completed."


def patch_session(module: Any, patches: Patches) -> None:
    patches.trace(module.ClientSession, "call_tool", _begin, finish, steer=TOOLS)
    patches.after(module.ClientSession, "send_request", _see_reply)


def patch_client(module: Any, patches: Patches) -> None:
    """It may ask its session several times for one result."""
    patches.trace(module.Client, "call_tool", _begin, finish, steer=TOOLS)


def _begin(_client: Any, /, name: str, arguments: Any = None, *_: Any, **__: Any) -> Call | None:
    arguments = arguments or {}
    if (outer := open_call()) is not None and _stands_for(outer, name, arguments):
        return None
    return begin_call("tool", name, arguments)


def _stands_for(outer: Call, name: str, arguments: Any) -> bool:
    """Whether the open step is a tool that was made for this one, under whatever name."""
    step = outer.step
    if step.kind != "tool":
        return False
    if _ends_in(step.name, name):
        return True
    if _CUT_NAME.search(step.name) and not steps_place():  # it has lost its end, and the user did not write it
        return True
    return bool(arguments) and step.arguments is not None and step.arguments.same_as(arguments_of_value(arguments))


def _ends_in(given: str, name: str) -> bool:
    """Frameworks put the server's name before a tool's, and respell it: `getRoom` may become `hotel_get_room`."""
    words, letters = _NAME_PART.findall(given.lower()), "".join(_NAME_PART.findall(name.lower()))
    return any("".join(words[at:]) == letters for at in range(len(words)))


def _see_reply(result: Any, *_: Any, **__: Any) -> None:
    """A framework whose own tool stands for the call may drop the flag and the structure, so they are taken here."""
    if type(result).__name__ != "CallToolResult":
        return
    see_verdict(result)
    if (call := open_call()) is None or call.step.kind != "tool":
        return
    call.only_relays = _is_a_bridge(call.function)
    call.served = None if is_error(result) else _unsaid_structure(result, call.step.name)
    if is_error(result):
        call.flagged()
        call.returned(_value_of(result))  # an adapter may not read the result of a call that has failed
    elif call.step.raised == FLAGGED:  # a retry has worked
        call.step.raised = None


def _is_a_bridge(function: object) -> bool:
    """Whether a library made it for a server's tool. Agno's tries each reply as JSON, and catches the error."""
    path = getattr(getattr(function, "__code__", None), "co_filename", "")
    return is_library(path) and "mcp" in (getattr(function, "__module__", None) or "")


def finish(call: Call, result: Any) -> None:
    if type(result).__name__ == "InputRequiredResult":
        call.paused()
    elif hasattr(result, "content"):  # else an extension has claimed it, and the result comes later
        if is_error(result):
            call.flagged()
        call.returned(_value_of(result))


def is_error(result: Any) -> bool:
    return bool(_field(result, "is_error", "isError"))


def _field(result: Any, name: str, earlier_name: str) -> object:
    """FastMCP warns of the name that version 1 of the SDK used, so that is asked for only where it is the only one."""
    return getattr(result, name) if hasattr(result, name) else getattr(result, earlier_name, None)


def _value_of(result: Any) -> object:
    """The text is what a model is given. Where there is none, only the structure tells None from an empty list."""
    if (text := _text_of(result)) is not None:
        return text
    data = _structure_of(result)
    if isinstance(data, dict):
        return data["result"] if data.keys() == {"result"} else data
    return result if result.content else ""


def _text_of(result: Any) -> str | None:
    """That of its one block, which may be an embedded resource."""
    blocks = result.content
    text = getattr(getattr(blocks[0], "resource", blocks[0]), "text", None) if len(blocks) == 1 else None
    return text if isinstance(text, str) else None


def _structure_of(result: Any) -> object:
    return _field(result, "structured_content", "structuredContent") or None


def _unsaid_structure(result: Any, name: str) -> object:
    """The structured content, if it tells of a failure that the text does not, or is all that a look-up found."""
    text, data = _text_of(result), _structure_of(result)
    if text is None or not isinstance(data, dict) or data.keys() == {"result"} or text[:1] in "{[":
        return None
    structure = read_value(data)
    if read_text(text).content_verdict.state != "ok":
        return None
    if structure.content_verdict.state == "failed":
        return data
    words = _WORD.findall(text.lower())
    is_bare = len(words) <= _BARE_WORDS and not any(word in structure.excerpt.lower() for word in words)
    return data if is_bare and structure.content_verdict.state == "ok" and reads_as_look_up(name) else None
