"""How the MCP client takes a substitute result and a fallback."""

from functools import partial
from typing import Any

from loopwatch._runtime import CANNOT, Call, ToolSteering
from loopwatch.frameworks._common import loaded


def _substitute(call: Call, text: str, /, *_: Any, **__: Any) -> Any:
    if call.ended and not call.step.call_id:  # no model asked for it, and code may well test for an empty result
        return CANNOT
    result = {"content": [{"type": "text", "text": text}], "isError": True}
    return loaded("mcp.types").CallToolResult.model_validate(result)


def _fallback(_call: Call, other: str, client: Any, /, name: str, *args: Any, **options: Any) -> Any:
    """On the same server, whose tools the session knows once they have been listed."""
    known = getattr(getattr(client, "session", client), "_tool_output_schemas", None)
    return CANNOT if known and other not in known else partial(client.call_tool, other, *args, **options)


TOOLS = ToolSteering(_substitute, _fallback)
