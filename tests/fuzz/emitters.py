"""One run with a failed call, as each kind of emitter describes it. Lists and objects are sent as JSON text."""

_ARGUMENTS = {"order": "A17"}
_FAILURE = {"status": "error", "message": "the carrier timed out"}
_ANSWER = "Order B-20417 comes tomorrow, for $31.50."
_USER = {"role": "user", "content": "Where is my parcel?"}

# A request for the call, and its result, in each format of messages.
_GENAI = (
    {"role": "assistant", "parts": [{"type": "tool_call", "id": "c1", "name": "find", "arguments": _ARGUMENTS}]},
    {"role": "tool", "parts": [{"type": "tool_call_response", "id": "c1", "response": _FAILURE}]},
)
_OPENAI = (
    {"role": "assistant", "tool_calls": [{"id": "c1", "function": {"name": "find", "arguments": "{}"}}]},
    {"role": "tool", "tool_call_id": "c1", "content": "Error: timed out"},
)
_RESPONSES = (
    {"type": "function_call", "call_id": "c1", "name": "find", "arguments": "{}"},
    {"type": "function_call_output", "call_id": "c1", "output": "Error: timed out"},
)
_ANTHROPIC = (
    {"role": "assistant", "content": [{"type": "tool_use", "id": "c1", "name": "find", "input": _ARGUMENTS}]},
    {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c1", "content": "no", "is_error": True}]},
)
_GEMINI = (
    {"role": "model", "parts": [{"function_call": {"id": "c1", "name": "find", "args": _ARGUMENTS}}]},
    {"role": "user", "parts": [{"function_response": {"id": "c1", "name": "find", "response": _FAILURE}}]},
)
_VERCEL = (
    {"role": "assistant", "content": [{"type": "tool-call", "toolCallId": "c1", "toolName": "find", "args": {}}]},
    {"role": "tool", "content": [{"type": "tool-result", "toolCallId": "c1", "toolName": "find", "output": _FAILURE}]},
)
_LANGCHAIN = (
    {"lc": 1, "kwargs": {"type": "ai", "content": "", "tool_calls": [{"id": "c1", "name": "find", "args": {}}]}},
    {"lc": 1, "kwargs": {"type": "tool", "tool_call_id": "c1", "content": "Error: no", "status": "error"}},
)
_CODE_AGENT = (
    {"role": "assistant", "content": "Code: print(find())"},
    {"role": "user", "content": "Observation:\nExecution logs:\nError: no\nLast output from code snippet:\nNone"},
)


def _run(kind_key, kinds, messages, in_and_out, tool_keys):
    agent, model, tool = ({kind_key: kind} for kind in kinds.split())
    answer = {"role": "assistant", "content": _ANSWER, "parts": [{"type": "text", "content": _ANSWER}]}
    return [
        agent | {"gen_ai.agent.name": "support", "session.id": "s1", "metadata": {"langgraph_node": "tools"}},
        model | in_and_out([_USER], [messages[0]]) | {"gen_ai.usage.input_tokens": 9, "gen_ai.usage.output_tokens": 2},
        tool | dict(zip(tool_keys.split(), ("find", _ARGUMENTS, _FAILURE, "c1"), strict=False)),
        model | in_and_out([_USER, *messages], [answer]),
    ]


def _under(sent, received):
    return lambda prompt, reply: {sent: prompt, received: reply}


def _numbered(sent, received, wrapper):
    def spelled_out(prefix, value):
        if isinstance(value, str):
            return {prefix: value}
        parts = enumerate(value) if isinstance(value, list) else value.items()
        return {key: leaf for name, part in parts for key, leaf in spelled_out(f"{prefix}.{name}", part).items()}

    def wrapped(messages):
        return [{wrapper: message} for message in messages] if wrapper else messages

    return lambda prompt, reply: spelled_out(sent, wrapped(prompt)) | spelled_out(received, wrapped(reply))


def _as_events(prompt, reply):
    return {"events": {"gen_ai.input.messages": prompt, "gen_ai.output.messages": reply}}


_OPERATIONS = "gen_ai.operation.name", "invoke_agent chat execute_tool"
_GENAI_TOOL = "gen_ai.tool.name gen_ai.tool.call.arguments gen_ai.tool.call.result gen_ai.tool.call.id"
_GENAI_MESSAGES = _under("gen_ai.input.messages", "gen_ai.output.messages")
_OPENINFERENCE = "openinference.span.kind", "AGENT LLM TOOL"
_VALUES = "tool.name input.value output.value"
_LANGFUSE = "langfuse.observation.input", "langfuse.observation.output"
_ADK = "gcp.vertex.agent.llm_request", "gcp.vertex.agent.llm_response"

RUNS = (
    _run(*_OPERATIONS, _GENAI, _GENAI_MESSAGES, _GENAI_TOOL),
    _run(*_OPERATIONS, _GENAI, _as_events, _GENAI_TOOL),
    _run(*_OPERATIONS, _GEMINI, _under(*_ADK), _GENAI_TOOL),
    _run(*_OPENINFERENCE, _OPENAI, _numbered("llm.input_messages", "llm.output_messages", "message"), _VALUES),
    _run(*_OPENINFERENCE, _RESPONSES, _under("input.value", "output.value"), _VALUES),
    _run(*_OPENINFERENCE, _CODE_AGENT, _under("input.value", "output.value"), ""),
    _run(
        "openinference.span.kind",
        "CHAIN LLM RETRIEVER",
        _LANGCHAIN,
        _under("input.value", "output.value"),
        "tool.name input.value retrieval.documents.0.document.content retrieval.documents.0.document.score",
    ),
    _run(
        "traceloop.span.kind",
        "workflow llm tool",
        _OPENAI,
        _numbered("gen_ai.prompt", "gen_ai.completion", ""),
        "traceloop.entity.name traceloop.entity.input traceloop.entity.output",
    ),
    _run(
        "langfuse.observation.type",
        "agent generation tool",
        _ANTHROPIC,
        _under(*_LANGFUSE),
        "tool.name " + " ".join(_LANGFUSE),
    ),
    _run(
        "ai.operationId",
        "ai.generateText ai.generateText.doGenerate ai.toolCall",
        _VERCEL,
        _under("ai.prompt.messages", "ai.response.toolCalls"),
        "ai.toolCall.name ai.toolCall.args ai.toolCall.result ai.toolCall.id",
    ),
    *(
        _run("loopwatch.kind", f"agent model {kind}", _GENAI, _GENAI_MESSAGES, _GENAI_TOOL)
        for kind in ("memory_write", "guardrail", "reflection", "evaluation")
    ),
    [{"node": "planner", "status": "ok"}, {"node": "search", "status": "failed", "feedback_to": "planner"}],
)
