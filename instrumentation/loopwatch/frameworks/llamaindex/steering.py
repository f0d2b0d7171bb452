"""How LlamaIndex takes a substitute result, a fallback, a question, a final answer and pinned text."""

from collections.abc import Iterable
from functools import partial
from typing import Any

from loopwatch._runtime import CANNOT, Call, ModelCall, ModelSteering, StateKey, ToolSteering
from loopwatch.frameworks._common import loaded
from loopwatch.frameworks._steering import Replay, argument, fits, forces_a_tool, with_argument

# Tools

OFFERED_TOOLS = StateKey[Iterable[Any]]()  # the agent's, at the time of a call


def _substitute(call: Call, text: str, _workflow: Any, /, ctx: Any, ev: Any) -> Any:
    output = loaded("llama_index.core.tools.types").ToolOutput(
        content=text, tool_name=ev.tool_name, raw_input=ev.tool_kwargs, raw_output=text, is_error=True
    )
    result = loaded("llama_index.core.agent.workflow.workflow_events").ToolCallResult(
        tool_name=ev.tool_name, tool_kwargs=ev.tool_kwargs, tool_id=ev.tool_id, tool_output=output, return_direct=False
    )
    if not call.ended:  # else the step has told the app's stream of the call
        ctx.write_event_to_stream(ev)
        ctx.write_event_to_stream(result)
    return result


def _fallback(call: Call, name: str, workflow: Any, /, ctx: Any, ev: Any) -> Any:
    other = next((tool for tool in call.state[OFFERED_TOOLS] if tool.metadata.name == name), None)
    if other is None or not fits(call, other.metadata.get_parameters_dict()):
        return CANNOT
    return partial(workflow.call_tool, ctx, ev.model_copy(update={"tool_name": name}))


async def _ask(_call: Call, question: Any, _workflow: Any, /, ctx: Any, ev: Any) -> Any:
    events = loaded("workflows.events")
    request = events.InputRequiredEvent(prefix=question["question"], **question)
    answer = await ctx.wait_for_event(events.HumanResponseEvent, request, waiter_id=f"loopwatch-{ev.tool_id}")
    return getattr(answer, "response", None)


# Models


def _types() -> Any:
    return loaded("llama_index.core.base.llms.types")


def _wants_data(options: dict[str, Any]) -> bool:
    return bool(options.get("response_format")) or forces_a_tool(options.get("tool_choice"))


def _answer_chat(_call: ModelCall, text: str, /, *_: Any, **options: Any) -> Any:
    if _wants_data(options):
        return CANNOT
    return _types().ChatResponse(message=_types().ChatMessage(role="assistant", content=text), delta=text)


def _answer_completion(_call: ModelCall, text: str, /, *_: Any, **options: Any) -> Any:
    return CANNOT if _wants_data(options) else _types().CompletionResponse(text=text, delta=text)


def _streamed(answer: Any, /, *args: Any, **kwargs: Any) -> Any:
    response = answer(*args, **kwargs)
    return CANNOT if response is CANNOT else Replay([response])


def _pin_chat(call: ModelCall, text: str, /, *args: Any, **kwargs: Any) -> Any:
    """Into the first system message, as some providers take only one."""
    if call.step.prompt is None:  # they are not messages
        return CANNOT
    messages = list(argument(args, kwargs, 1, "messages"))
    if messages and messages[0].role == "system":
        messages[0] = messages[0].model_copy(update={"blocks": [*messages[0].blocks, _types().TextBlock(text=text)]})
    else:
        messages.insert(0, _types().ChatMessage(role="system", content=text))
    return with_argument(args, kwargs, 1, "messages", messages)


def _pin_completion(_call: ModelCall, text: str, /, *args: Any, **kwargs: Any) -> Any:
    if argument(args, kwargs, 2, "formatted"):  # nothing may stand before the model's own template
        return CANNOT
    return with_argument(args, kwargs, 1, "prompt", f"{text}\n\n{argument(args, kwargs, 1, 'prompt')}")


TOOLS = ToolSteering(_substitute, _fallback, _ask)
CHATS = ModelSteering(_answer_chat, _pin_chat)
CHAT_STREAMS = ModelSteering(partial(_streamed, _answer_chat), _pin_chat)
COMPLETIONS = ModelSteering(_answer_completion, _pin_completion)
COMPLETION_STREAMS = ModelSteering(partial(_streamed, _answer_completion), _pin_completion)
