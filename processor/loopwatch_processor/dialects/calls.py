"""The spans of tools, retrievals and memory operations."""

import re
from typing import Any

from loopwatch_core.arguments import Arguments, arguments_of_data, arguments_of_text
from loopwatch_core.results import Reading
from loopwatch_core.tool_names import handoff_target
from loopwatch_processor.dialects import values
from loopwatch_processor.dialects.flattened import flat_documents
from loopwatch_processor.dialects.layout import Layout
from loopwatch_processor.dialects.readings import Readings
from loopwatch_processor.dialects.values import Attributes
from loopwatch_processor.record import Record

_AROUND_THE_NAME = re.compile(
    r"^(?:execute_tool|(?:MCP send )?tools/call|running tool:?|Function:|Tool:|retrieval) +|\.(?:tool|run|task)$"
)
_TARGET = re.compile(r'"(?:agent_name|to_agent)":"([^"]+)"')
_ARGUMENT_WRAPPERS = frozenset({"input_str", "kwargs", "arguments", "params", "tool_call_id", "tool_context"})
# What ADK writes when capture is off, and Logfire for a call that waits for approval.
_STAND_INS = (("gcp.vertex.agent.tool_response", b"{}"), ("output", b"null"))
_INJECTED = ("tool_call_id", "tool_context", "run_manager", "callbacks", "runtime", "_meta")


def read_call(record: Record, attributes: Attributes, layout: Layout, readings: Readings) -> None:
    """`record.name` holds the span's name so far."""
    if layout.tool:
        record.name = values.label(attributes[layout.tool])
    else:
        named = values.label(attributes[layout.entity]) if layout.entity else ""
        record.name = _AROUND_THE_NAME.sub("", named or record.name)
    if layout.call_id:
        record.call_id = values.text(attributes[layout.call_id])[:200].strip('"')
    if layout.arguments:
        record.arguments = _arguments(values.content(attributes[layout.arguments]), record.call_id)
    record.result = _result(attributes, layout, readings)
    if record.kind == "tool":
        _refine_tool(record, layout)


def _refine_tool(record: Record, layout: Layout) -> None:
    target = handoff_target(record.name)
    if target is not None:
        named = _TARGET.search(record.arguments.excerpt) if record.arguments else None
        record.kind, record.name = "handoff", named[1] if named else target or record.name
    elif record.name == "final_answer" or record.name.startswith("(merged"):  # ADK sums up parallel calls so
        record.role = "plain"
    elif layout.remark:
        record.role = "remark"


def _result(attributes: Attributes, layout: Layout, readings: Readings) -> Reading | None:
    if layout.flat_documents:
        return readings.of_data(flat_documents(attributes, layout.flat_documents))
    if not layout.result:
        return None
    content = values.content(attributes[layout.result])
    if len(content) <= 4 and (layout.result, content) in _STAND_INS:
        return None
    return readings.of_bytes(content)


def _arguments(content: bytes, call_id: str) -> Arguments | None:
    data = values.json_data(content) if content.startswith(b"{") else None
    if type(data) is not dict:
        text = content.decode("utf-8", "replace")
        return None if text == "__REDACTED__" else arguments_of_text(text.replace(call_id, "") if call_id else text)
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
