"""Where each emitter keeps each fact.

One emitter sends the same keys span after span, so the aliases are resolved once for each set of keys.
To support a new emitter, add its keys here and its kinds of span to `kinds`.
"""

from functools import lru_cache

from msgspec import Struct

from loopwatch_core import attributes as ours
from loopwatch_processor.dialects.kinds import KIND_TABLES, Meaning

_LANGFUSE = "langfuse.observation."
_TRACELOOP = "traceloop.association.properties."
_GENERIC_INPUT = ("input.value", _LANGFUSE + "input", "traceloop.entity.input", "mlflow.spanInputs", "gen_ai.prompt")
_GENERIC_OUTPUT = (
    "output.value",
    _LANGFUSE + "output",
    "traceloop.entity.output",
    "mlflow.spanOutputs",
    "gen_ai.completion",
    "gen_ai.output",
)

# The first key that a span has is the one that is read.
_ALIASES: dict[str, tuple[str, ...]] = {
    "agent": (
        "crewai.agent.role",  # CrewAI's gen_ai.agent.name is a hash
        "gen_ai.agent.name",
        "agent.name",
        "agent_name",
        _TRACELOOP + "lc_agent_name",
        _LANGFUSE + "metadata.lc_agent_name",
        "langsmith.metadata.lc_agent_name",
    ),
    "agent_title": ("graph.node.name", "graph.node.id"),
    "workflow": ("gen_ai.workflow.name",),
    "node": (
        _TRACELOOP + "langgraph_node",
        _LANGFUSE + "metadata.langgraph_node",
        "langsmith.metadata.langgraph_node",
    ),
    "metadata": ("metadata", _LANGFUSE + "metadata"),
    "conversation": (
        "gen_ai.conversation.id",
        "session.id",
        "session_id",
        "langfuse.session.id",
        _TRACELOOP + "thread_id",
        _TRACELOOP + "session_id",
        _LANGFUSE + "metadata.thread_id",
        "langsmith.metadata.thread_id",
        "gcp.vertex.agent.session_id",
    ),
    "version": ("gen_ai.agent.version",),
    "tool": ("gen_ai.tool.name", "tool.name", "ai.toolCall.name", "mcp.tool.name"),
    "entity": ("gen_ai.data_source.id", "gen_ai.memory.store.id", "traceloop.entity.name"),
    "call_id": (
        "gen_ai.tool.call.id",
        "tool_call.id",
        "tool.call_id",
        "tool.id",
        "ai.toolCall.id",
        _TRACELOOP + "lc_tool_call_id",
        _LANGFUSE + "metadata.tool_call_id",
    ),
    "arguments": (
        "gen_ai.tool.call.arguments",
        "gen_ai.tool.args",
        "gen_ai.retrieval.query.text",
        "gen_ai.memory.query.text",
        "tool.arguments",
        "tool_arguments",
        "ai.toolCall.args",
        "gcp.vertex.agent.tool_call_args",
        *_GENERIC_INPUT,
        "input",
    ),
    "result": (
        "gen_ai.tool.call.result",
        "gen_ai.retrieval.documents",
        "gen_ai.memory.records",
        "tool_response",
        "ai.toolCall.result",
        "gcp.vertex.agent.tool_response",
        *_GENERIC_OUTPUT,
        "output",
    ),
    "model": ("gen_ai.request.model", "llm.model_name", _LANGFUSE + "model.name", "gen_ai.response.model"),
    "input": ("gen_ai.input.messages",),
    "output": ("gen_ai.output.messages",),
    "other_input": ("ai.prompt.messages", "gcp.vertex.agent.llm_request", *_GENERIC_INPUT, "raw_input", "input"),
    "other_output": (
        "gcp.vertex.agent.llm_response",
        *_GENERIC_OUTPUT,
        "ai.response.toolCalls",
        "ai.response.text",
        "response_data",
        "response",
        "output",
        "final_result",
    ),
    "input_tokens": ("gen_ai.usage.input_tokens", "llm.token_count.prompt", "gen_ai.usage.prompt_tokens"),
    "output_tokens": ("gen_ai.usage.output_tokens", "llm.token_count.completion", "gen_ai.usage.completion_tokens"),
    "error_type": ("error.type",),
    "level": (_LANGFUSE + "level",),
    "deferral": ("pydantic_ai.tool.deferral.name",),
    "remark": ("crewai.tool.failure.message",),
    "feedback_to": (ours.FEEDBACK_TO, "feedback_to"),
}

# Emitters that spell a list out as numbered keys.
_FLAT_INPUT = ("llm.input_messages.", "gen_ai.prompt.")
_FLAT_OUTPUT = ("llm.output_messages.", "gen_ai.completion.")
_FLAT_DOCUMENTS = ("retrieval.documents.",)
_MAX_CACHED_KEYS = 96


class Layout(Struct, frozen=True, gc=False):
    """For each fact, the key that holds it, or ""."""

    kind_keys: tuple[tuple[str, dict[str, Meaning]], ...]
    flat_input: tuple[str, ...]
    flat_output: tuple[str, ...]
    flat_documents: tuple[str, ...]
    is_probe: bool
    has_ours: bool

    agent: str
    agent_title: str
    workflow: str
    node: str
    metadata: str
    conversation: str
    version: str
    tool: str
    entity: str
    call_id: str
    arguments: str
    result: str
    model: str
    input: str
    output: str
    other_input: str
    other_output: str
    input_tokens: str
    output_tokens: str
    error_type: str
    level: str
    deferral: str
    remark: str
    feedback_to: str


def layout_of(keys: tuple[str, ...]) -> Layout:
    # Long key sets spell out a history, so they hardly recur and would make the cache large.
    return _cached_layout(keys) if len(keys) <= _MAX_CACHED_KEYS else _layout(keys)


def _layout(all_keys: tuple[str, ...]) -> Layout:
    keys = [key for key in all_keys if isinstance(key, str)]  # a key that is not UTF-8 comes as bytes
    present = set(keys)
    found = {fact: next(filter(present.__contains__, aliases), "") for fact, aliases in _ALIASES.items()}
    return Layout(
        kind_keys=tuple((key, table) for key, table in KIND_TABLES.items() if key in present),
        flat_input=_numbered(keys, _FLAT_INPUT),
        flat_output=_numbered(keys, _FLAT_OUTPUT),
        flat_documents=_numbered(keys, _FLAT_DOCUMENTS),
        is_probe="status" in present and ("node" in present or "feedback_to" in present),
        has_ours=any(key.startswith("loopwatch.") for key in keys),
        **found,
    )


_cached_layout = lru_cache(maxsize=1024)(_layout)


def _numbered(keys: list[str], prefixes: tuple[str, ...]) -> tuple[str, ...]:
    for prefix in prefixes:
        at = len(prefix)
        if numbered := tuple(key for key in keys if key.startswith(prefix) and key[at : at + 1].isdigit()):
            return numbered
    return ()
