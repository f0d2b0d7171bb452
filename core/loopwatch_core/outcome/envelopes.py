"""The wrappers that frameworks and protocols put around what a tool returned."""

from collections.abc import Collection
from itertools import islice
from typing import Any, NamedTuple

_TEXT_BLOCKS = frozenset({"text", "input_text", "output_text"})
_BLOCK_KEYS = frozenset({"type", "block_type", "text", "annotations", "meta", "_meta", "id", "cache_control"})
_ERROR_FLAGS = ("isError", "is_error")
_CALL_IDS = ("tool_call_id", "toolUseId", "tool_use_id", "call_id")

_MARKERS = frozenset({"lc", "type", "content", "output", "raw_output", "tool_output", "response", "result", "update"})


class Unwrapped(NamedTuple):
    content: Any
    error_flag: bool | None = None  # None if this kind of envelope has no flag
    structured: Any = None  # what MCP gives beside the content


def may_be_envelope(keys: Collection[str]) -> bool:
    """False for nearly every result, which spares it the checks below."""
    if len(keys) == 1 and ("text" in keys or "json" in keys):
        return True
    return "block_type" in keys or not _MARKERS.isdisjoint(keys)


def open_envelope(data: Any) -> Unwrapped | None:
    if isinstance(data, list):
        return _open_blocks(data)
    if not isinstance(data, dict) or not may_be_envelope(data):
        return None
    return _open_message(data) or _open_serialised(data) or _open_call(data) or _open_block(data)


def _open_message(data: dict[str, Any]) -> Unwrapped | None:
    """MCP results and the tool messages of LangChain, AutoGen, Anthropic and Bedrock."""
    if "content" not in data:
        return None
    flags = [data[key] for key in _ERROR_FLAGS if key in data]
    content = data["content"]
    if not flags and not any(key in data for key in _CALL_IDS):
        bare_mcp = data.keys() <= {"content", "structuredContent", "_meta"} and isinstance(content, list)
        if not bare_mcp:
            return None
    structured = data.get("structuredContent") or data.get("structured_content")
    return Unwrapped(content or structured or content, True in flags or data.get("status") == "error", structured)


def _open_serialised(data: dict[str, Any]) -> Unwrapped | None:
    """What LangChain's serialisers and OpenLLMetry add."""
    if "lc" in data and "kwargs" in data:
        return Unwrapped(data["kwargs"])
    if data.get("type") == "tool" and isinstance(data.get("data"), dict):
        return Unwrapped(data["data"])
    if "output" in data and data.keys() <= {"output", "kwargs"}:
        return Unwrapped(data["output"])
    update = data.get("update")
    if "goto" in data and isinstance(update, dict) and isinstance(update.get("messages"), list) and update["messages"]:
        return Unwrapped(update["messages"][-1])
    return None


def _open_call(data: dict[str, Any]) -> Unwrapped | None:
    """The call records of LlamaIndex, Google's function responses and OpenAI's Responses API."""
    if "tool_output" in data and "tool_name" in data:
        return Unwrapped(data["tool_output"])
    if "raw_output" in data and "tool_name" in data:
        return Unwrapped(data["raw_output"], data.get("is_error") is True)
    if "response" in data and "name" in data and data.keys() <= {"id", "name", "response", "parts", "scheduling"}:
        return Unwrapped(data["response"])
    if data.get("type") == "function_call_output":
        return Unwrapped(data.get("output"))
    if "result" in data and (len(data) == 1 or _is_execution_record(data)):
        return Unwrapped(data["result"])
    return None


def _is_execution_record(data: dict[str, Any]) -> bool:
    """A framework's note that the function returned, with a row of unused fields. It vouches for nothing."""
    others = [value for key, value in islice(data.items(), 16) if key not in ("status", "result")]
    return data.get("status") == "success" and len(others) >= 4 and all(value is None for value in others)


def _open_block(block: Any) -> Unwrapped | None:
    if not isinstance(block, dict) or not may_be_envelope(block):
        return None
    kind = block.get("type", block.get("block_type"))
    if isinstance(block.get("text"), str) and not any(block[key] for key in block.keys() - _BLOCK_KEYS):
        is_block = len(block) == 1 or (isinstance(kind, str) and kind in _TEXT_BLOCKS)
        return Unwrapped(block["text"]) if is_block else None
    if kind == "resource" and isinstance(block.get("resource"), dict) and "text" in block["resource"]:
        return Unwrapped(block["resource"]["text"])
    if len(block) == 1 and "json" in block:
        return Unwrapped(block["json"])
    if len(block) == 2 and "value" in block and kind in ("text", "json", "error-text", "error-json"):
        return Unwrapped(block["value"], kind.startswith("error"))
    return None


def _open_blocks(blocks: list[Any]) -> Unwrapped | None:
    first = _open_block(blocks[0]) if blocks else None
    if first is None or len(blocks) == 1:
        return first
    # Only the ends are judged, so the middle of a long list need not be joined.
    opened = [_open_block(block) for block in (blocks if len(blocks) <= 64 else blocks[:32] + blocks[-32:])]
    return Unwrapped("\n".join(block.content for block in opened if block and isinstance(block.content, str)))
