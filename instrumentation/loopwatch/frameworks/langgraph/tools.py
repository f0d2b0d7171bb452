"""Calls of a tool that does not exist. LangChain sees all the others."""

from typing import Any

from loopwatch._runtime import Patches, begin_call
from loopwatch_core.text.names import UNKNOWN_TOOL


def patch_tool_node(module: Any, patches: Patches) -> None:
    patches.after(module.ToolNode, "_validate_tool_call", _see_unknown_tool)


def _see_unknown_tool(refusal: Any, _node: Any, call: Any) -> None:
    if refusal is not None and (step := begin_call("tool", UNKNOWN_TOOL, call["args"], call_id=call["id"])):
        step.flagged()
        step.returned(refusal.content)
        step.end()
