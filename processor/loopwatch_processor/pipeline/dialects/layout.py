"""Where each emitter keeps each fact, and what it calls each kind of span.

One emitter sends the same keys span after span, so the aliases are resolved once for each set of keys.
To support a new emitter, add its keys to `_ALIASES` and its kinds of span to `KIND_TABLES`.
"""

from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Final, Literal

from msgspec import Struct

from loopwatch_core import attributes as ours
from loopwatch_core.vocabulary import KINDS, Kind
from loopwatch_processor.pipeline.dialects.flattened import Numbered, intact, numbered
from loopwatch_processor.pipeline.dialects.values import Attributes, label_under

# A `chain` is a part of a framework's own machinery; it may turn out to be a graph's node or the whole run.
# A `memory` is a read or a write, as its name tells.
Meaning = Kind | Literal["workflow", "chain", "memory", "plain"]


def _all(meaning: Meaning, names: str) -> dict[str, Meaning]:
    return dict.fromkeys(names.split(), meaning)


# OpenInference, OpenLLMetry, Langfuse, LangSmith and MLflow use much the same words, in either case.
_COMMON: Final = {
    **_all("agent", "agent"),
    **_all("model", "llm generation chat_model"),
    **_all("tool", "tool"),
    **_all("retrieval", "retriever"),
    **_all("guardrail", "guardrail"),
    **_all("evaluation", "evaluator"),
    **_all("workflow", "workflow"),
    **_all("chain", "chain task span"),
}
_ANY_CASE: Final = _COMMON | {word.upper(): meaning for word, meaning in _COMMON.items()}

# By attribute, in the order in which they are believed.
KIND_TABLES: Final[dict[str, dict[str, Meaning]]] = {
    ours.KIND: dict(KINDS),
    "gen_ai.operation.name": {
        **_all("model", "chat text_completion generate_content call_llm completion responses"),
        **_all("tool", "execute_tool"),
        **_all("agent", "invoke_agent"),
        **_all("workflow", "invoke_workflow"),
        **_all("chain", "execute_task"),
        **_all("retrieval", "retrieval retrieve vector_db_retrieve"),
        **_all("memory_read", "search_memory read_memory get_memory"),
        **_all("memory_write", "create_memory update_memory upsert_memory delete_memory add_memory write_memory"),
        **_all("guardrail", "apply_guardrail run_guardrail guardrail"),
        **_all("handoff", "handoff agent_handoff"),
        **_all("decision", "plan"),
        **_all("reflection", "reflection reflect"),
        **_all("plain", "create_agent embeddings create_memory_store delete_memory_store"),
    },
    "openinference.span.kind": _ANY_CASE,
    "traceloop.span.kind": _ANY_CASE,
    "langfuse.observation.type": _ANY_CASE,
    "langsmith.span.kind": _ANY_CASE,
    "mlflow.spanType": _ANY_CASE | _all("memory", "MEMORY"),
    "mcp.method.name": _all("tool", "tools/call"),
    "llm.request.type": _all("model", "chat completion"),
    "ai.operationId": {
        **_all("tool", "ai.toolCall"),
        **_all("model", "ai.generateText.doGenerate ai.generateObject.doGenerate"),
        **_all("model", "ai.streamText.doStream ai.streamObject.doStream"),
        **_all("agent", "ai.generateText ai.streamText ai.generateObject ai.streamObject"),
    },
}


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
        "ai.telemetry.functionId",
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
    "release": ("langfuse.version", "langfuse.release"),
    "tool": (ours.STEP, "gen_ai.tool.name", "tool.name", "ai.toolCall.name", "mcp.tool.name"),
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
    "model": (
        "gen_ai.request.model",
        "llm.model_name",
        _LANGFUSE + "model.name",
        "mlflow.llm.model",
        "gen_ai.response.model",
    ),
    "input": ("gen_ai.input.messages",),
    "output": ("gen_ai.output.messages",),
    "instructions": ("gen_ai.system_instructions",),
    "other_input": ("ai.prompt.messages", "gcp.vertex.agent.llm_request", *_GENERIC_INPUT, "raw_input", "input"),
    "other_output": (
        "gcp.vertex.agent.llm_response",
        *_GENERIC_OUTPUT,
        "ai.response.toolCalls",
        "ai.response.text",
        "ai.response.object",
        "response_data",
        "response",
        "output",
        "final_result",
    ),
    "input_tokens": (
        "gen_ai.usage.input_tokens",
        "llm.token_count.prompt",
        "gen_ai.usage.prompt_tokens",
        "loopwatch.usage.input_tokens",
    ),
    "output_tokens": (
        "gen_ai.usage.output_tokens",
        "llm.token_count.completion",
        "gen_ai.usage.completion_tokens",
        "loopwatch.usage.output_tokens",
    ),
    "usage": (_LANGFUSE + "usage_details", "mlflow.chat.tokenUsage"),
    "cache_read": (
        "gen_ai.usage.cache_read.input_tokens",
        "gen_ai.usage.cache_read_input_tokens",
        "llm.token_count.prompt_details.cache_read",
    ),
    "cache_write": (
        "gen_ai.usage.cache_creation.input_tokens",
        "gen_ai.usage.cache_creation_input_tokens",
        "gen_ai.usage.cache_write_input_tokens",
        "llm.token_count.prompt_details.cache_write",
    ),
    "finish": (
        "gen_ai.response.finish_reasons",
        "gen_ai.response.finish_reason",
        "gen_ai.response.stop_reason",
        "llm.finish_reason",
        "llm.response.finish_reason",
        "ai.response.finishReason",
        "finish_reason",
    ),
    "max_tokens": ("gen_ai.request.max_tokens", "ai.settings.maxOutputTokens", "max_tokens"),
    "parameters": ("llm.invocation_parameters", _LANGFUSE + "model.parameters", "invocation_params"),
    "error_type": ("error.type",),
    "level": (_LANGFUSE + "level",),
    "deferral": ("pydantic_ai.tool.deferral.name",),
    "remark": ("crewai.tool.failure.message",),
    "evaluation": ("gen_ai.evaluation.name",),
    "feedback_to": (ours.FEEDBACK_TO, "feedback_to"),
    "template_name": ("name",),
    "dependency": (
        "db.system.name",
        "db.system",
        "rpc.system.name",
        "rpc.system",
        "http.request.method",
        "http.method",
    ),
    "http_status": ("http.response.status_code", "http.status_code"),
}

# Emitters that spell a list out as numbered keys.
_FLAT_INPUT = ("llm.input_messages.", "gen_ai.prompt.")
_FLAT_OUTPUT = ("llm.output_messages.", "gen_ai.completion.")
_FLAT_DOCUMENTS = ("retrieval.documents.",)
_MESSAGES = ("input", "output", "other_input", "other_output")
_IDENTIFYING = ("agent", "tool", "entity", "model", "version", "release", "feedback_to", "template_name")
RECURRING = (
    *(ours.OUTCOME, ours.REASON, ours.SILENT, ours.ERROR_CODE, ours.RULE),
    *(ours.RESULT_SHAPE, ours.SIGNAL_COUNT, ours.POLICY_VERSION),
)
_READ_ELSEWHERE = frozenset(
    {*RECURRING, ours.KIND, ours.STEP, ours.FEEDBACK_TO, ours.ARGUMENTS_FINGERPRINT, ours.RESULT_FINGERPRINT}
)


class Layout(Struct, frozen=True, gc=False):
    """For each fact, the place of the value that holds it, or 0. Places count from the end, so none is 0."""

    places: dict[str, int]  # by key
    kind_places: tuple[tuple[int, dict[str, Meaning]], ...]
    flat_input: Numbered | None
    flat_output: Numbered | None
    flat_documents: Numbered | None
    result_key: str
    has_messages: bool
    is_conventional: bool  # its messages are where the GenAI conventions put them
    is_handmade: bool
    has_dropped: bool
    has_ours: bool
    has_rare_ours: bool
    says_more: bool  # it may have an error or an evaluation, even where its status has none
    identifying: Callable[[Attributes], object]  # fetches the values that say what a span is

    agent: int
    agent_title: int
    workflow: int
    node: int
    metadata: int
    conversation: int
    version: int
    release: int  # a version that counts only where the service states none
    tool: int
    entity: int
    call_id: int
    arguments: int
    result: int
    model: int
    input: int
    output: int
    instructions: int
    other_input: int
    other_output: int
    input_tokens: int
    output_tokens: int
    usage: int  # all counts of tokens, as one JSON object
    cache_read: int
    cache_write: int
    finish: int
    max_tokens: int
    parameters: int
    error_type: int
    level: int
    deferral: int
    remark: int
    evaluation: int
    feedback_to: int
    template_name: int
    dependency: int
    http_status: int

    def label(self, attributes: Attributes, key: str) -> str:
        """For keys that are read too seldom to have a field here."""
        return label_under(key, attributes[self.places[key]]) if key in self.places else ""


def layout_of(keys: Sequence[bytes], has_dropped: bool = False) -> Layout:
    """`has_dropped` says that the span had more attributes than its SDK keeps."""
    places = {key.decode("utf-8", "replace"): place for place, key in enumerate(keys, -len(keys))}
    found = {fact: next(filter(places.__contains__, aliases), "") for fact, aliases in _ALIASES.items()}
    facts = {fact: places[key] if key else 0 for fact, key in found.items()}
    kind_places = tuple((places[key], table) for key, table in KIND_TABLES.items() if key in places)
    our_keys = {key for key in places if key.startswith("loopwatch.")}
    sent = received = places
    if has_dropped:
        sent = intact(places, _FLAT_INPUT, keeps_last_turn=not facts["other_input"])
        received = intact(places, _FLAT_OUTPUT, keeps_last_turn=False)
    flat_input, flat_output = numbered(sent, _FLAT_INPUT), numbered(received, _FLAT_OUTPUT)
    return Layout(
        places=places,
        kind_places=kind_places,
        flat_input=flat_input,
        flat_output=flat_output,
        flat_documents=numbered(places, _FLAT_DOCUMENTS),
        result_key=found["result"],
        has_messages=bool(flat_input or flat_output or any(facts[fact] for fact in _MESSAGES)),
        is_conventional=bool(facts["input"] and facts["output"]),
        is_handmade="status" in places and ("node" in places or "feedback_to" in places),
        has_dropped=has_dropped,
        has_ours=bool(our_keys),
        has_rare_ours=not our_keys <= _READ_ELSEWHERE,
        says_more=any(facts[fact] for fact in ("error_type", "level", "deferral", "evaluation")),
        identifying=_identifying(places, kind_places, facts),
        **facts,
    )


def _identifying(
    places: dict[str, int], kind_places: Sequence[tuple[int, object]], facts: dict[str, int]
) -> Callable[[Attributes], object]:
    """Picks the values that say what a span is and what it is called."""
    identifying = [*(place for place, _ in kind_places), *(facts[fact] for fact in _IDENTIFYING if facts[fact])]
    identifying += (places[key] for key in RECURRING if key in places)
    return itemgetter(*identifying) if identifying else len
