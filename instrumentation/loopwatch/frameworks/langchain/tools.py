"""Tool calls, and the middleware that changes their results."""

from itertools import takewhile
from typing import Any
from weakref import WeakKeyDictionary

from loopwatch._faults import guarded
from loopwatch._runtime import Call, Patches, begin_call, current
from loopwatch._runtime.steps.guardrails import see_rewrite
from loopwatch.frameworks._common import loaded, see_handled_error
from loopwatch.frameworks.langchain import steering

_JSON_OPENINGS = ('{"', '[{"', '["')
_injected_by_schema: WeakKeyDictionary[type, frozenset[str]] = WeakKeyDictionary()
_recall_question = guarded(steering.recall_question)


def patch_tools(module: Any, patches: Patches) -> None:
    patches.trace(module.BaseTool, "run arun", _begin_tool, _finish_tool, steer=steering.TOOLS)
    # Only these see the value before it becomes text, and the exceptions that a tool is set to handle.
    patches.after(module, "_format_output", _see_raw_value)
    patches.after(module, "_handle_tool_error", see_handled_error)
    patches.after(module, "_handle_validation_error", see_handled_error)


def patch_middleware(module: Any, patches: Patches) -> None:
    hooks = "wrap_tool_call awrap_tool_call before_model abefore_model"
    patches.after(module.AgentMiddleware, hooks, _see_middleware_result, overrides=True)


# Middleware


def _see_middleware_result(result: Any, middleware: Any, *_: Any, **__: Any) -> None:
    """It is a tool's message, or an update that may rewrite those that the model has yet to answer."""
    messages = result.get("messages") if isinstance(result, dict) else [result]
    for message in takewhile(_is_tool_message, reversed(messages)) if isinstance(messages, list) else ():
        see_rewrite(middleware.name, message.tool_call_id, message.content)


# Tools


def _begin_tool(tool: Any, /, tool_input: Any, *_: Any, tool_call_id: str | None = None, **__: Any) -> Call | None:
    if isinstance(tool_input, dict) and (injected := _injected_names(tool)):
        tool_input = {name: value for name, value in tool_input.items() if name not in injected}
    fields = vars(tool)
    function = fields.get("func") or fields.get("coroutine") or tool._run
    call = begin_call("tool", tool.name, tool_input, call_id=tool_call_id, function=function)
    if call is not None and call.run.session.steers:
        call.gives_pair = fields.get("response_format") == "content_and_artifact"
        _recall_question(call)
    return call


def _injected_names(tool: Any) -> frozenset[str]:
    """The graph's state and the call's id differ from call to call, and would hide every loop."""
    by_signature: frozenset[str] = getattr(tool, "_injected_args_keys", frozenset())
    schema = tool.args_schema
    if not isinstance(schema, type):
        return by_signature
    by_schema = _injected_by_schema.get(schema)
    if by_schema is None:
        tools = loaded("langchain_core.tools.base")
        annotations = tools.get_all_basemodel_annotations(schema)
        by_schema = _injected_by_schema[schema] = frozenset(
            name for name, annotation in annotations.items() if tools._is_injected_arg_type(annotation)
        )
    return by_signature | by_schema if by_signature else by_schema


def _see_raw_value(output: Any, content: Any, *_: Any, **__: Any) -> None:
    if isinstance(call := current(), Call) and content is not output:
        text = output.content
        # Data that was written as JSON reads the same, and that reading then serves the prompts too.
        is_json = type(content) in (dict, list) and isinstance(text, str) and text.startswith(_JSON_OPENINGS)
        call.returned(text if is_json else content)


def _finish_tool(call: Call, output: Any) -> None:
    if call.gives_pair and getattr(output, "artifact", None) is not None:
        call.is_filtered = True  # the app reads the artifact, which a message in its place would lose
    if call.step.result is not None:
        return
    if type(output).__name__ == "Command" and hasattr(output, "goto"):
        call.is_filtered = True  # a message in its place would lose the update
        if output.goto and output.goto != "__end__":
            call.handed_off()
        output = _message_in(output.update, call.step.call_id) or {"updated": output.update}
    if _is_tool_message(output):
        if output.status == "error":
            call.flagged()
        output = output.content
    call.returned(output)


def _message_in(update: Any, call_id: str) -> Any:
    """A command's result is the message that answers its call."""
    for messages in update.values() if isinstance(update, dict) else [update]:
        for message in reversed(messages) if isinstance(messages, list) else [messages]:
            if _is_tool_message(message) and message.tool_call_id == call_id:
                return message
            if isinstance(message, dict) and message.get("tool_call_id") == call_id:
                return message
    return None


def _is_tool_message(value: Any) -> bool:
    return isinstance(value, loaded("langchain_core.messages.tool").ToolMessage)
