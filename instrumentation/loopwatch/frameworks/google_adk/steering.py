"""How ADK takes a substitute result, a fallback, a question, a final answer and pinned text."""

import json
from dataclasses import replace
from typing import Any

from loopwatch._runtime import CANNOT, Call, Interrupt, ModelCall, ModelSteering, ToolSteering
from loopwatch.frameworks._common import loaded
from loopwatch.frameworks._steering import argument, fits, with_argument
from loopwatch.frameworks.google_adk.runs import leave_loops

_OUTPUT_TOOL = "set_model_response"


def _types() -> Any:
    return loaded("google.genai.types")


# Tools


def _event_of(result: object, invocation_context: Any, prepared_call: Any) -> Any:
    build = loaded("google.adk.flows.llm_flows.tools._caller")._build_response_event
    return build(prepared_call.tool, result, prepared_call.tool_context, invocation_context)


def _substitute(_call: Call, text: str, /, invocation_context: Any, prepared_call: Any, *_: Any, **__: Any) -> Any:
    return _event_of(json.loads(text), invocation_context, prepared_call)


def _substitute_node(call: Call, text: str, /, *_: Any, **__: Any) -> Any:
    """The next node is code, which may well test for None."""
    return CANNOT if call.ended else json.loads(text)


def _fallback(call: Call, name: str, /, invocation_context: Any, prepared_call: Any, *args: Any, **kwargs: Any) -> Any:
    other = prepared_call.tools_dict.get(name)
    # A confirmation would be recorded for the call that the model made, and so for the blocked tool.
    if other is None or getattr(other, "_require_confirmation", False) or not fits(call, _schema_of(other)):
        return CANNOT
    request = prepared_call.function_call.model_copy(update={"name": name, "id": call.step.call_id})
    prepared = replace(prepared_call, tool=other, function_call=request, tool_lookup_error=None)

    async def run() -> Any:
        execute = loaded("google.adk.flows.llm_flows.tools._batch_executor")._execute_single_prepared_call_async
        event = await execute(invocation_context, prepared, *args, **kwargs)
        for response in event.get_function_responses() if event is not None else ():
            response.name = call.step.name  # Gemini matches a result to its call by name
        return event

    return run


def _schema_of(tool: Any) -> Any:
    declared = tool._get_declaration()
    if declared is not None and declared.parameters is not None:
        return declared.parameters.model_dump(exclude_none=True)
    return getattr(declared, "parameters_json_schema", None) or {}


def _ask(_call: Call, question: Any, /, invocation_context: Any, prepared_call: Any, *_: Any, **__: Any) -> Any:
    context = prepared_call.tool_context
    if (answer := context.tool_confirmation) is not None:
        return answer.confirmed or (isinstance(answer.payload, str) and f"No. {answer.payload}")
    context.request_confirmation(hint=question["question"])
    context.actions.skip_summarization = True
    raise Interrupt(_event_of({"error": "This tool call requires confirmation."}, invocation_context, prepared_call))


# Models


def _answer(call: ModelCall, text: str, _model: Any, /, llm_request: Any, stream: bool = False, **_: Any) -> Any:
    leave_loops(call.parent)
    is_typed = llm_request.config.response_schema or _OUTPUT_TOOL in llm_request.tools_dict
    if is_typed or llm_request.previous_interaction_id:
        return CANNOT
    types, response = _types(), loaded("google.adk.models.llm_response").LlmResponse
    usage = types.GenerateContentResponseUsageMetadata(prompt_token_count=0, candidates_token_count=0)
    whole = response(content=types.ModelContent(text), finish_reason=types.FinishReason.STOP, usage_metadata=usage)
    return [response(content=types.ModelContent(text), partial=True), whole] if stream else [whole]


def _with_own_config(args: Any, kwargs: Any) -> Any:
    request = argument(args, kwargs, 1, "llm_request")
    return request.model_copy(update={"config": request.config.model_copy()})


def _pin(_call: ModelCall, text: str, /, *args: Any, **kwargs: Any) -> Any:
    request = _with_own_config(args, kwargs)
    request.append_instructions([text])
    return with_argument(args, kwargs, 1, "llm_request", request)


def _without_tools(_call: ModelCall, /, *args: Any, **kwargs: Any) -> Any:
    request = _with_own_config(args, kwargs)
    if request.tools_dict:
        is_typed = _OUTPUT_TOOL in request.tools_dict
        choice = {"mode": "ANY", "allowed_function_names": [_OUTPUT_TOOL]} if is_typed else {"mode": "NONE"}
        request.config.tool_config = _types().ToolConfig(function_calling_config=choice)
    return with_argument(args, kwargs, 1, "llm_request", request)


ASKED = ToolSteering(_substitute, _fallback, _ask)
NODES = ToolSteering(_substitute_node)
MODELS = ModelSteering(_answer, _pin, _without_tools)
