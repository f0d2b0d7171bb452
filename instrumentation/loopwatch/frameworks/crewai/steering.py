"""How CrewAI takes a substitute result, a fallback, a final answer and pinned text. A tool cannot pause a crew."""

from dataclasses import replace
from functools import partial
from typing import Any

from loopwatch._runtime import CANNOT, Call, ModelCall, ModelSteering, ToolSteering
from loopwatch.frameworks._common import loaded
from loopwatch.frameworks._steering import appended, argument, fits, with_argument
from loopwatch.frameworks.crewai.formats import FINAL_ANSWER, text_call, tool_name

# Tools. A substitute names no tool and no `ToolFailure`, so that neither `result_as_answer` nor a failure policy acts.


def _has_fallback(call: Call, name: str, tools: Any) -> bool:
    other = next((tool for tool in tools or () if tool_name(tool.name) == tool_name(name)), None)
    return other is not None and fits(call, other.args_schema.model_json_schema() if other.args_schema else {})


def _request_for(call: Call, name: str) -> dict[str, Any]:
    return {"id": call.step.call_id, "function": {"name": name, "arguments": call.arguments}}


def _substitute_native(call: Call, text: str, /, *_: Any, **__: Any) -> dict[str, Any]:
    asked = {"call_id": call.step.call_id, "func_name": call.step.name, "tool_args": call.arguments}
    return asked | {"result": text, "from_cache": False, "original_tool": None}


def _fallback_native(call: Call, name: str, executor: Any, /, *_: Any, **__: Any) -> Any:
    if not _has_fallback(call, name, executor.tools):
        return CANNOT
    # Some providers match a result to its call by name.
    return lambda: executor._execute_single_native_tool_call(_request_for(call, name)) | {"func_name": call.step.name}


def _substitute_planned(call: Call, text: str, /, *_: Any, **__: Any) -> Any:
    call_id, name = call.step.call_id, call.step.name
    message = {"role": "tool", "tool_call_id": call_id, "name": name, "content": text}
    return loaded("crewai.utilities.agent_utils").NativeToolCallResult(call_id, name, text, tool_message=message)


def _fallback_planned(call: Call, name: str, /, tool_call: Any, **options: Any) -> Any:
    def run() -> Any:
        execute = loaded("crewai.agents.step_executor").execute_single_native_tool_call
        result = execute(_request_for(call, name), **options)
        result.tool_message["name"] = call.step.name
        return result

    return run if _has_fallback(call, name, options["structured_tools"]) else CANNOT


def _substitute_text(_call: Call, text: str, /, *_: Any, **__: Any) -> Any:
    return loaded("crewai.tools.tool_types").ToolResult(text)


def _fallback_text(call: Call, name: str, /, agent_action: Any, tools: Any, *args: Any, **options: Any) -> Any:
    if not _has_fallback(call, name, tools):
        return CANNOT
    action = replace(agent_action, tool=name, text=f"Action: {name}\nAction Input: {call.arguments}")
    asked = text_call(action.text)
    action.loopwatch_asked = asked and asked._replace(call_id=call.step.call_id)
    execute = loaded("crewai.agents.agent_executor").execute_tool_and_check_finality
    return partial(execute, action, tools, *args, **options)


# Models


def _messages(args: Any, kwargs: Any) -> list[Any]:
    messages = argument(args, kwargs, 1, "messages")
    return [{"role": "user", "content": messages}] if isinstance(messages, str) else list(messages)


def _answer(_call: ModelCall, text: str, /, *args: Any, **kwargs: Any) -> Any:
    if argument(args, kwargs, 7, "response_model"):
        return CANNOT
    model, has_tools = args[0], argument(args, kwargs, 2, "tools")
    if getattr(model, "stream", False):
        with loaded("crewai.llms.base_llm").llm_call_context():
            model._emit_stream_chunk_event(text, kwargs.get("from_task"), kwargs.get("from_agent"))
    in_prose = not has_tools and any(FINAL_ANSWER in str(each.get("content")) for each in _messages(args, kwargs))
    return f"{FINAL_ANSWER} {text}" if in_prose else text


def _pin(_call: ModelCall, text: str, /, *args: Any, **kwargs: Any) -> Any:
    """Into the first message, which holds the agent's role, whether or not the model takes system messages."""
    first, *others = _messages(args, kwargs)
    messages = [{**first, "content": appended(first.get("content"), text)}, *others]
    return with_argument(args, kwargs, 1, "messages", messages)


NATIVE = ToolSteering(_substitute_native, _fallback_native)
PLANNED = ToolSteering(_substitute_planned, _fallback_planned)
TEXT = ToolSteering(_substitute_text, _fallback_text)
MODELS = ModelSteering(_answer, _pin)
