"""How LangChain and LangGraph take a substitute result, a fallback, a question, a final answer and pinned text."""

from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

from loopwatch._runtime import CANNOT, Call, ModelCall, ModelSteering, Operation, ToolSteering, current
from loopwatch._runtime.breakers import questions
from loopwatch._runtime.runs.fast_path import read_arguments
from loopwatch.frameworks._common import loaded
from loopwatch.frameworks._steering import fits

_CHECKPOINTER = "__pregel_checkpointer"
_TASK = "__pregel_task_id"
_QUESTION_FIELDS = frozenset({"question", "tool", "arguments", "level", "why"})

# For a graph that is being resumed: our questions in its checkpoint, each with the id of the task that asked.
_unanswered: WeakKeyDictionary[Operation, list[tuple[str, questions.Question]]] = WeakKeyDictionary()


def _messages() -> Any:
    return loaded("langchain_core.messages")


# Tools


def _substitute(call: Call, text: str, tool: Any, /, *_: Any, tool_call_id: str | None = None, **__: Any) -> Any:
    if tool_call_id is not None:
        return _messages().ToolMessage(text, tool_call_id=tool_call_id, name=tool.name, status="error")
    # Code that calls a tool for its own use may well test for None.
    return text if call.step.call_id or not call.ended else CANNOT


def _fallback(call: Call, name: str, tool: Any, /, tool_input: Any, *args: Any, **options: Any) -> Any:
    if (other := _tool_named(name, call.parent)) is None:
        return CANNOT
    if isinstance(tool_input, dict) and isinstance(call.arguments, dict):  # else it is one string
        if not fits(call, _schema_of(other)):
            return CANNOT
        wanted = other.get_input_schema().model_fields if isinstance(other.args_schema, type) else ()
        tool_input = {key: value for key, value in tool_input.items() if key in call.arguments or key in wanted}
    return partial(other.arun if call.is_async else other.run, tool_input, *args, **options)


def _schema_of(tool: Any) -> Any:
    """Of the arguments that a model gives."""
    schema = tool.tool_call_schema
    if isinstance(schema, dict):
        return schema
    return schema.model_json_schema() if hasattr(schema, "model_json_schema") else schema.schema()


def _tool_named(name: str, around: Operation | None) -> Any:
    """In a `ToolNode` of the graphs around the call."""
    while around is not None:
        for node in getattr(getattr(around, "source", None), "nodes", {}).values():
            runnable = getattr(node, "bound", None)
            if tool := getattr(getattr(runnable, "runnable", runnable), "tools_by_name", {}).get(name):
                return tool
        around = around.parent
    return None


def _interrupt(_call: Call, question: Any, /, *_: Any, **__: Any) -> Any:
    """Only a graph with a checkpointer can be resumed."""
    return loaded("langgraph.types").interrupt(question) if _configured(_CHECKPOINTER) else CANNOT


def _configured(key: str) -> Any:
    config = loaded("langchain_core.runnables.config").var_child_runnable_config.get() or {}
    return config.get("configurable", {}).get(key)


def read_questions(loop: Any) -> None:
    """The process that asked may be gone, so it is the checkpoint that tells which calls wait for an answer."""
    if (graph := current()) is None or not graph.run.session.steers:
        return
    for task, channel, interrupts in loop.checkpoint_pending_writes if loop.checkpointer else ():
        if channel == "__interrupt__":
            for interrupt in interrupts if isinstance(interrupts, (list, tuple)) else [interrupts]:
                value = getattr(interrupt, "value", None)
                if isinstance(value, dict) and value.keys() >= _QUESTION_FIELDS:
                    _unanswered.setdefault(graph, []).append((task, value))


def recall_question(call: Call) -> None:
    """A call that was asked about has to heed the answer, though no breaker is open in this run."""
    around, arguments = call.parent if _unanswered else None, call.step.arguments
    while around is not None and arguments is not None:
        for at, (task, question) in enumerate(_unanswered.get(around, ())):
            is_its_tool = task == _configured(_TASK) and question["tool"] == call.step.name
            if is_its_tool and read_arguments(question["arguments"]).digest == arguments.digest:
                questions.keep_pending(call, _unanswered[around].pop(at)[1])
                return
        around = around.parent


# Models


def _answer(_call: ModelCall, text: str, /, *_: Any, **__: Any) -> Any:
    outputs = loaded("langchain_core.outputs")
    return outputs.ChatResult(generations=[outputs.ChatGeneration(message=_messages().AIMessage(text))])


def _answer_in_chunks(_call: ModelCall, text: str, /, *_: Any, **__: Any) -> Any:
    return [_messages().AIMessageChunk(text, chunk_position="last")]


def _answer_in_events(_call: ModelCall, text: str, /, *_: Any, stream: Any, **__: Any) -> Any:
    chunk = loaded("langchain_core.outputs").ChatGenerationChunk(message=_answer_in_chunks(_call, text)[0])
    to_events = loaded("langchain_core.language_models.chat_models").chunks_to_events
    events = list(to_events(iter([chunk]), message_id=stream.message_id))
    for event in events:
        stream.dispatch(event)
    return events


def _pin(_call: ModelCall, text: str, model: Any, /, messages: Any, *args: Any, **options: Any) -> Any:
    """Into the first system message, as some providers take only one."""
    if not messages or messages[0].type != "system":
        return (model, [_messages().SystemMessage(text), *messages], *args), options
    old = messages[0].content
    content = f"{old}\n\n{text}" if isinstance(old, str) else [*old, {"type": "text", "text": text}]
    return (model, [messages[0].model_copy(update={"content": content}), *messages[1:]], *args), options


def _pin_input(call: ModelCall, text: str, model: Any, /, input: Any, *args: Any, **options: Any) -> Any:
    return _pin(call, text, model, model._convert_input(input).to_messages(), *args, **options)


TOOLS = ToolSteering(_substitute, _fallback, _interrupt)
MODELS = ModelSteering(_answer, _pin)
STREAMS = ModelSteering(_answer_in_chunks, _pin_input)
EVENTS = ModelSteering(_answer_in_events, _pin)
