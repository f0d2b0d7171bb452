"""OpenAI's Responses."""

from collections.abc import Iterable, Mapping
from typing import Any, Final

from loopwatch_core.formats.exchange import Assembly, MessageSink, ProviderReply, RequestOptions, WrittenCall
from loopwatch_core.formats.fields import count, error_of, field, items, result_of, text_field, text_of
from loopwatch_core.model.replies import ReplyDetails

# What the app has to run. Any other item whose type ends in `_call` was run by the provider.
CALLS: Final = (
    "function_call",
    "custom_tool_call",
    "shell_call",
    "local_shell_call",
    "apply_patch_call",
    "computer_call",
)
RESULTS: Final = tuple(f"{call}_output" for call in CALLS)
LAST_EVENTS: Final = ("response.completed", "response.incomplete", "response.failed")


def read_request(body: Mapping[str, Any]) -> RequestOptions:
    tools = [text_field(tool, "name") or text_field(tool, "type") for tool in items(body.get("tools"))]
    return RequestOptions(
        text_field(body, "model"),
        tools,
        count(body, "max_output_tokens"),
        has_messages=isinstance(given := body.get("input"), str) or bool(items(given)),
        wants_data=len(tools) == 1 and field(body, "tool_choice", "type") == "function",
        conversation=text_field(body, "conversation") or text_field(body, "conversation", "id"),
    )


def read_messages(body: Mapping[str, Any], sink: MessageSink) -> None:
    if instructions := text_field(body, "instructions"):
        sink.prose(instructions, from_user=False)
    if isinstance(given := body.get("input"), str):
        sink.prose(given, from_user=True)
    for item in items(given):
        kind, role = field(item, "type"), field(item, "role")
        if kind in CALLS:
            sink.assistant("", [call_of(item)])
        elif kind in RESULTS:
            sink.result(result_id(item), output_of(item), field(item, "status") == "failed")
        elif role == "assistant":
            sink.assistant(text_of(field(item, "content")), [])
        elif role is not None:
            sink.prose(text_of(field(item, "content")), from_user=role == "user")


def call_of(item: object) -> WrittenCall:
    """A `shell_call` is a call of `shell`."""
    given = (field(item, key) for key in ("arguments", "input", "action", "actions", "operation"))
    name = text_field(item, "name") or text_field(item, "type").removesuffix("_call")
    return WrittenCall(text_field(item, "call_id"), name, next(filter(None, given), None))


def result_id(item: object) -> str:
    return text_field(item, "call_id") or text_field(item, "id")  # a local shell's has only the latter


def output_of(item: object) -> object:
    """A shell call has a record for each command. The first that went wrong stands for them all."""
    output = field(item, "output")
    if field(item, "type") != "shell_call_output":
        return result_of(output)
    for command in items(output):
        if field(command, "outcome", "type") == "timeout":
            return {"error": "the command timed out"}
        if exit_code := field(command, "outcome", "exit_code"):
            return {"exit_code": exit_code, "stdout": field(command, "stdout"), "stderr": field(command, "stderr")}
    return output


def read_reply(response: object) -> ProviderReply | None:
    status, error = field(response, "status"), field(response, "error")
    if status in ("queued", "in_progress"):
        return None
    reply = read_output(items(field(response, "output")), field(response, "usage"))
    details = reply.details
    details.model = text_field(response, "model")
    details.finish_reason = text_field(response, "incomplete_details", "reason") or text_field(response, "status")
    if error or status == "failed":
        details.error = error_of(error)
    return reply


def read_output(output: Iterable[object], usage: object) -> ProviderReply:
    details = ReplyDetails(input_tokens=count(usage, "input_tokens"), output_tokens=count(usage, "output_tokens"))
    details.cache_read_tokens = count(usage, "input_tokens_details", "cached_tokens")
    details.cache_write_tokens = count(usage, "input_tokens_details", "cache_write_tokens")
    reply = ProviderReply(details=details)
    for item in output:
        kind = text_field(item, "type")
        if kind == "message":
            reply.text += text_of(content := field(item, "content"))
            details.refused |= any(field(part, "refusal") for part in items(content))
        elif kind in CALLS:
            reply.calls.append(call_of(item))
        elif kind in RESULTS:  # the provider's own container ran the call
            reply.calls, details.hosted = [call for call in reply.calls if call.call_id != result_id(item)], True
        elif kind.endswith("_call"):
            details.hosted = True
        elif kind not in ("reasoning", "mcp_list_tools"):
            details.has_other = True
    return reply


class ResponsesStream(Assembly):
    def __init__(self) -> None:
        self._items: list[object] = []

    def add(self, event: dict[str, Any]) -> ProviderReply | None:
        kind = event.get("type")
        if kind == "response.output_item.done":
            self._items.append(event.get("item"))
        if kind not in LAST_EVENTS:
            return None
        self.is_over, response = True, event.get("response") or {}
        return read_reply(response | {"output": response.get("output") or self._items})  # some providers leave it out
