"""How smolagents takes a substitute result, a fallback, a final answer and pinned text. A tool cannot pause a run."""

import json
from dataclasses import replace
from functools import partial
from typing import Any

from loopwatch._runtime import CANNOT, Call, ModelCall, ModelSteering, Raise, ToolSteering
from loopwatch.frameworks._common import field, loaded
from loopwatch.frameworks._steering import appended, argument, fits, with_argument
from loopwatch.frameworks.smolagents.transcript import REQUEST, TRANSCRIPT

FINAL = "final_answer"


class ToolFailed(Exception):
    """Raised in a model's code, which would else use the failed result as the tool's own, and might never print it."""


def _agent_of(operation: Call | ModelCall) -> Any:
    parent: Any = operation.parent
    return parent.source if TRANSCRIPT.of(parent) is not None else None


# Tools


def _other_tool(call: Call, name: str) -> Any:
    agent = _agent_of(call)
    other = (agent.tools | agent.managed_agents).get(name) if agent is not None else None
    if other is None:
        return None
    required = [key for key, described in other.inputs.items() if not described.get("nullable")]
    return other if fits(call, {"properties": other.inputs, "required": required}) else None


def _substitute(_call: Call, text: str, /, *_: Any, **__: Any) -> str:
    """Not an error, which would cost the step the results of its other calls."""
    return text


def _fallback(call: Call, name: str, agent: Any, /, tool_name: str, arguments: Any) -> Any:
    if _other_tool(call, name) is None:
        return CANNOT
    if (asked := REQUEST.of(call)) is not None:
        asked.redirect(name)
    return partial(agent.execute_tool_call, name, arguments)


def _substitute_in_code(call: Call, text: str, /, *_: Any, **__: Any) -> Any:
    if _agent_of(call) is not None:
        return Raise(ToolFailed(text))
    return CANNOT if call.ended else text  # the app's own code may well test for None


def _fallback_in_code(call: Call, name: str, /, *_: Any, **__: Any) -> Any:
    other = _other_tool(call, name)
    return CANNOT if other is None else partial(other, **(call.arguments_by_name() or {}))


# Models


def _models() -> Any:
    return loaded("smolagents.models")


def _answer(call: ModelCall, text: str, /, *args: Any, **kwargs: Any) -> Any:
    models = _models()
    message = models.ChatMessage(models.MessageRole.ASSISTANT, text, token_usage=models.TokenUsage(0, 0))
    tags = getattr(_agent_of(call), "code_block_tags", None)
    if any(tool.name == FINAL for tool in argument(args, kwargs, 4, "tools_to_call_from") or ()):
        function = models.ChatMessageToolCallFunction(name=FINAL, arguments=json.dumps({"answer": text}))
        request = models.ChatMessageToolCall(function=function, id="call_final_answer", type="function")
        message.content, message.tool_calls = None, [request]
    elif tags and "Observation:" in (argument(args, kwargs, 2, "stop_sequences") or ()):  # else a plan, or a summary
        code = f"{FINAL}({text!r})"
        is_json = argument(args, kwargs, 3, "response_format")
        message.content = json.dumps({"thought": "", "code": code}) if is_json else f"{tags[0]}\n{code}\n{tags[1]}"
    return message


def _answer_in_deltas(call: ModelCall, text: str, /, *args: Any, **kwargs: Any) -> Any:
    message, models = _answer(call, text, *args, **kwargs), _models()
    requests = [
        models.ChatMessageToolCallStreamDelta(index=0, id=each.id, type=each.type, function=each.function)
        for each in message.tool_calls or ()
    ]
    return [models.ChatMessageStreamDelta(message.content, requests or None, message.token_usage)]


def _pin(_call: ModelCall, text: str, /, *args: Any, **kwargs: Any) -> Any:
    first, *others = argument(args, kwargs, 1, "messages")
    content = field(first, "content")
    if isinstance(content, list) and content and "text" in content[0]:  # some models are given the first block alone
        content = [content[0] | {"text": appended(content[0]["text"], text)}, *content[1:]]
    else:
        content = appended(content, text)
    pinned = {**first, "content": content} if isinstance(first, dict) else replace(first, content=content)
    return with_argument(args, kwargs, 1, "messages", [pinned, *others])


ASKED = ToolSteering(_substitute, _fallback)
IN_CODE = ToolSteering(_substitute_in_code, _fallback_in_code)
MODELS = ModelSteering(_answer, _pin)
STREAMS = ModelSteering(_answer_in_deltas, _pin)
