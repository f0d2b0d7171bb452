"""The spans of tools, retrievals and memory operations."""

import re
from typing import Any

from msgspec.structs import replace

from loopwatch_core.model.arguments import Arguments, arguments_of_data, arguments_of_text
from loopwatch_core.text.names import masked_name, safe_name, tool_name
from loopwatch_processor.pipeline.dialects import values
from loopwatch_processor.pipeline.dialects.flattened import flat_documents
from loopwatch_processor.pipeline.dialects.layout import Layout
from loopwatch_processor.pipeline.dialects.result_cache import ResultCache
from loopwatch_processor.pipeline.dialects.values import Attributes, content
from loopwatch_processor.pipeline.record import Record

TOOL_CLASSES = frozenset({"DynamicStructuredTool", "DynamicTool", "StructuredTool"})

_LONGEST_UNREAD = 512
_TARGET = re.compile(r'"(?:agent_name|to_agent)":"([^"]+)"')
_ARGUMENT_WRAPPERS = frozenset({"input_str", "kwargs", "arguments", "params", "tool_call_id", "tool_context"})
# What ADK writes when capture is off, and Logfire for a call that waits for approval.
_STAND_INS = (("gcp.vertex.agent.tool_response", b"{}"), ("output", b"null"))
_INJECTED = ("tool_call_id", "tool_context", "run_manager", "callbacks", "runtime", "_meta")


def read_call(record: Record, attributes: Attributes, layout: Layout, result_cache: ResultCache) -> None:
    if layout.call_id:
        record.call_id = content(attributes[layout.call_id])[:200].decode("utf-8", "replace").strip('"')
    elif record.name in TOOL_CLASSES and layout.result:
        _read_tool_message(record, content(attributes[layout.result]))
    if layout.arguments:
        record.unread = attributes[layout.arguments]
        if len(record.unread) > _LONGEST_UNREAD or record.kind == "handoff":
            read_arguments(record)
    if layout.flat_documents:
        record.result = result_cache.of_data(flat_documents(attributes, layout.flat_documents))
    elif layout.result:
        returned = content(attributes[layout.result])
        if len(returned) > 4 or (layout.result_key, returned) not in _STAND_INS:
            record.result = result_cache.of_bytes(returned)


def _read_tool_message(record: Record, returned: bytes) -> None:
    """The span is named after the tool's class. LangChain's message has the tool's name, and the call's id."""
    message = values.json_data(returned)
    fields = message.get("kwargs") if type(message) is dict else None
    if type(fields) is dict and type(name := fields.get("name")) is str and "tool_call_id" in fields:
        record.name = masked_name(tool_name(name[:200])) or record.name
        record.call_id = str(fields["tool_call_id"])[:200]


def read_arguments(record: Record) -> None:
    record.arguments, record.unread = _arguments(content(record.unread), record.call_id), b""
    if record.kind == "handoff" and record.arguments and (named := _TARGET.search(record.arguments.excerpt)):
        record.name = safe_name(named[1], record.name)


def _arguments(given: bytes, call_id: str) -> Arguments | None:
    data = values.json_data(given) if given[:1] == b"{" else None
    if type(data) is not dict:
        text = given.decode("utf-8", "replace")
        if text == values.HIDDEN:
            return None
        arguments = arguments_of_text(text.replace(call_id, "") if call_id else text)
        is_cut = text.startswith("{") and not text.rstrip().endswith("}")  # two calls may differ in what is gone
        return replace(arguments, comparable=False) if is_cut else arguments
    return arguments_of_data(data if _ARGUMENT_WRAPPERS.isdisjoint(data) else _unwrapped(data))


def _unwrapped(data: dict[str, Any]) -> Any:
    """What the model sent. What emitters and frameworks add differs from call to call, and would hide loops."""
    if "input_str" in data:
        return data.get("inputs") or data["input_str"]
    if "kwargs" in data and data.keys() <= {"args", "kwargs", "sanitize_inputs_outputs"} and not data.get("args"):
        inner = data["kwargs"]
    elif "params" in data and "method" in data:
        inner = data["params"]
    elif "arguments" in data and data.keys() <= {"name", "tool_name", "arguments", "_meta", "meta"}:
        inner = data["arguments"]
    else:
        return {key: item for key, item in data.items() if key not in _INJECTED}
    return _unwrapped(inner) if type(inner) is dict else inner
