"""Prompts and replies, from messages in the formats of the GenAI conventions, the model APIs and LangChain."""

import re
from collections.abc import Callable
from typing import Any, Final

import msgspec

from loopwatch_core.formats import bedrock, gemini, openai_responses
from loopwatch_core.formats.call_ids import MADE_UP
from loopwatch_core.formats.exchange import ProviderReply, WrittenCall
from loopwatch_core.formats.fields import finish_in
from loopwatch_core.formats.providers import details_in, read_any_reply
from loopwatch_core.model.arguments import Arguments, arguments_of_data, arguments_of_text
from loopwatch_core.model.prompts import Prompt, PromptBuilder, Reply, ToolRequest, clip_answer
from loopwatch_core.outcome import ResultSummary
from loopwatch_core.outcome.tool_names import FINAL_ANSWERS

# Stands in for the call id of a result that a framework wrote into the text of a message.
OBSERVED: Final = "?"
# The Responses API gives a call two ids. The one that starts like this is not the one that its result bears.
ITEM_ID: Final = "fc_"
MAX_ID: Final = 200

_ROLES: Final = {
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("assistant", "ai", "model", "chatbot", "aimessagechunk"), "assistant"),
    **dict.fromkeys(("tool", "function", "tool-response", "tool_response"), "tool"),
    **dict.fromkeys(("tool-call", "tool_call"), "assistant"),
}
_RESULT_PARTS: Final = frozenset(
    {
        "tool_call_response",
        "tool_result",
        "tool-result",
        "function_call_output",
        "function_result",
        "tool-return",
        *openai_responses.RESULTS,
    }
)
_REQUEST_PARTS: Final = frozenset(
    {"tool_call", "tool_use", "tool-call", "function_call", "function", *openai_responses.CALLS}
)
_REQUEST_HOLDERS: Final = ("function", "function_call")
_DEFINITION_KEYS: Final = frozenset({"function", "input_schema", "parameters", "function_declarations"})
_LISTS: Final = ("messages", "contents", "input", "choices", "generations", "output", "candidates")
_OBSERVATION: Final = re.compile(r"(?:^|\n)(?:Call id: \S{1,80}\n)?(?:Observation: ?\n?|(?=Error:\n))")
_EXECUTION_LOGS: Final = re.compile(r"Execution logs:\n(.*?)\n?Last output from code snippet:\n(.*)", re.DOTALL)

Message = dict[str, Any]


def read_prompt(
    data: Any, read: Callable[[Any], ResultSummary], name_calls: bool, start: Prompt | None = None
) -> Prompt | None:
    """`name_calls` is for a call that has no other span beside it to say which tools its results come from.

    `start` is the prompt that the messages follow on from. See `continues`.
    """
    builder = PromptBuilder(start)
    last_user_text = ""
    messages = messages_in(data)
    for message in messages:
        last_user_text = add_message(builder, message)
    prompt = builder.build(read)
    if prompt is not None and name_calls and prompt.has_history:
        asked = read_reply([message for message in messages if role_of(message) == "assistant"][-16:])
        prompt.asked = tuple((request.call_id, request.name) for request in asked.requests) if asked else ()
    if prompt is not None and ("Observation:" in last_user_text or "Error:\n" in last_user_text):
        _add_observation(prompt, last_user_text, read)
    return prompt


def continues(messages: list[Message]) -> bool:
    """Whether these can be read as the rest of an earlier prompt, which takes a message of the model's first."""
    return bool(messages) and role_of(messages[0]) == "assistant"


def read_reply(data: Any) -> Reply | None:
    """With neither text nor a call, the emitter may have left the reply out."""
    written = read_written(data)
    return as_reply(written) if written is not None and (written.text or written.calls) else None


def read_written(data: Any) -> ProviderReply | None:
    """A provider's own reply goes to that provider's reader. None where there is no message."""
    if type(data) is dict and (written := read_any_reply(data)) is not None:
        return written
    messages = [{"content": data}] if isinstance(data, str) else messages_in(data)
    written = ProviderReply()
    texts: list[str] = []
    details = written.details
    for message in messages:
        details.finish_reason = finish_in(message) or finish_in(message.get("response_metadata"))
        details.refused |= bool(message.get("refusal"))
        if "role" not in message and str(message.get("type")).endswith("_call"):
            details.note_part(message["type"])
        invalid = message.get("invalid_tool_calls")  # LangChain's
        for part in _parts(message) + invalid if type(invalid) is list else _parts(message):
            if type(part) is str:
                texts.append(part)
            elif type(part) is dict:
                _add_reply_part(part, written, texts)
    if not details.finish_reason and type(data) is dict:  # it may stand beside the message
        details.finish_reason = details_in(data).finish_reason
    written.text = "\n".join(texts)
    return written if messages else None


def as_reply(written: ProviderReply) -> Reply:
    """A call of a tool such as `final_answer` is the answer."""
    requests, text = [], written.text
    for call_id, name, given in written.calls:
        if name in FINAL_ANSWERS:
            said = given if type(given) is str else msgspec.json.encode(given).decode()
            text = f"{text}\n{said}" if text else said
        else:
            call_id = "" if call_id.startswith((ITEM_ID, MADE_UP)) else call_id[:MAX_ID]
            requests.append(ToolRequest(call_id, name[:MAX_ID], arguments_of(given)))
    return Reply(requests, has_remarks=bool(text.strip())) if requests else Reply([], clip_answer(text))


def messages_in(data: Any) -> list[Message]:
    for _ in range(4):
        if type(data) is dict:
            key = None if "role" in data else next((key for key in _LISTS if type(data.get(key)) is list), None)
            data = data[key] if key else [data]
        if type(data) is not list or not data:
            return []
        if type(data[0]) is not list:
            break
        data = data[0]  # LangChain sends a batch of one
    return [message if "role" in message else _opened(message) for message in data if type(message) is dict]


def _opened(message: Message) -> Message:
    """A message inside a choice, a generation or LangChain's serialisation."""
    for key in ("message", "kwargs", "data", "content"):
        inner = message.get(key)
        if type(inner) is dict:
            if key == "kwargs" and "type" not in inner and type(path := message.get("id")) is list and path:
                inner = inner | {"type": str(path[-1]).removesuffix("Message")}  # in JavaScript only the class tells
            return inner if "role" in inner else _opened(inner)
    return message


def _parts(message: Message) -> list[Any]:
    parts = message.get("parts")
    if type(parts) is list:
        return parts
    if "role" not in message and (
        message.get("type") in _PART_TYPES or "tool.name" in message or "toolName" in message
    ):
        return [message]  # the Responses API lists calls and results beside messages
    content = message.get("content", message.get("blocks"))
    parts = content if type(content) is list else [] if content is None else [content]
    calls = message.get("tool_calls")
    return parts + calls if type(calls) is list else parts


_PART_TYPES: Final = (*_RESULT_PARTS, *_REQUEST_PARTS)


def role_of(message: Message) -> str:
    role = message.get("role") or message.get("type")
    if type(role) is not str:
        return "user"
    if role in _REQUEST_PARTS and role != "function":
        return "assistant"
    return _ROLES.get(role) or _ROLES.get(role.rpartition(".")[2].lower(), "other" if "role" in message else "user")


def add_message(builder: PromptBuilder, message: Message) -> str:
    """Returns the message's text, if the user wrote it."""
    role, parts = role_of(message), _parts(message)
    if role == "assistant":
        builder.assistant(_text_of(parts[-1]) if parts else "")
        return ""
    if role == "other":  # Langfuse gives a tool's name as the role, and a group chat its member's
        role = "tool" if builder.awaits_results else "user"
        message = {"name": message["role"], **message}
    texts = []
    has_results = False
    for part in parts:
        if type(part) is dict and _add_result(builder, part):
            has_results = True
        elif text := _text_of(part):
            texts.append(text)
    if role == "tool" and not has_results and not _defines_a_tool(message):
        content = "\n".join(texts) if texts else message.get("content", parts or "")
        is_error = message.get("status") == "error" or message.get("is_error") is True
        name = _first_text(message, "name", "tool_name")
        builder.result(_first_text(message, "tool_call_id", "call_id"), name, content, is_error)
    elif role != "tool" and (texts or not has_results):
        text = "\n".join(texts)
        builder.prose(text, role == "user")
        return text if role == "user" else ""
    return ""


def _defines_a_tool(message: Message) -> bool:
    """Langfuse lists the tools on offer as messages of theirs."""
    content = message.get("content")
    return type(content) is dict and "tool_call_id" not in message and not _DEFINITION_KEYS.isdisjoint(content)


def _add_result(builder: PromptBuilder, part: Message) -> bool:
    kind = part.get("type")
    if kind == "tool_call_response" and "response" in part and type(part.get("id")) is str:
        builder.result(part["id"][:MAX_ID], "", part["response"])
        return True
    if kind is None:
        if of_gemini := gemini.result_in(part):
            builder.result(of_gemini[0][:MAX_ID], of_gemini[1][:MAX_ID], of_gemini[2])
        elif of_bedrock := bedrock.result_in(part):
            builder.result(of_bedrock[0][:MAX_ID], "", *of_bedrock[1:])
        else:
            return False
        return True
    if type(kind) is not str or kind not in _RESULT_PARTS:
        return False
    content = next((part[key] for key in ("response", "result", "output", "content") if key in part), None)
    if kind == "shell_call_output":
        content = openai_responses.output_of(part)
    call_id = _first_text(part, "call_id", "tool_use_id", "toolCallId", "tool_call_id", "id")
    is_error = part.get("is_error") is True or part.get("status") in ("error", "failed")
    builder.result(call_id, _first_text(part, "name", "toolName", "tool_name"), content, is_error)
    return True


def _add_observation(prompt: Prompt, text: str, read: Callable[[Any], ResultSummary]) -> None:
    """ReAct-style agents show a result as the user's text. It counts only if it answers a call."""
    markers = list(_OBSERVATION.finditer(text))
    if not markers:
        return
    observed = text[markers[-1].end() :]
    if logs := _EXECUTION_LOGS.match(observed):
        observed = logs[1] if logs[1] and logs[2] == "None" else logs[2]
    summary = read(observed)
    # Amid other text there is no telling where the result ends, so only a failure is plain enough.
    if markers[0].start() == 0 or summary.content_verdict.state == "failed":
        prompt.add_result(OBSERVED, summary)


def _add_reply_part(part: Message, written: ProviderReply, texts: list[str]) -> None:
    kind = part.get("type")
    if kind == "text" or (kind != "tool_call" and "text" in part):
        texts.append(_text_of(part))
        return
    if kind in openai_responses.CALLS and "call_id" in part:
        written.calls.append(openai_responses.call_of(part))
        return
    if kind is None and (untyped := _untyped_call(part)) and untyped.name:
        written.calls.append(untyped)
        return
    details = written.details
    details.refused |= kind == "refusal"
    is_hosted = (type(kind) is str and details.note_part(kind)) or part.get("providerExecuted") is True
    details.hosted |= is_hosted
    call = part if kind == "tool_call" and "function" not in part else _call_in(part)
    name = _first_text(call, "name", "toolName", "tool_name", "tool.name")
    if name and not is_hosted:
        call_id = _first_text(part, "call_id", "id", "toolCallId", "tool_call_id") or _first_text(call, "id")
        written.calls.append(
            WrittenCall(call_id, name, call["arguments"] if "arguments" in call else _other_arguments(call))
        )
    elif kind is None:
        details.has_other = True


def _untyped_call(part: Message) -> WrittenCall | None:
    """OpenAI's older `function_call` has the name of Gemini's, and other keys."""
    return None if "arguments" in _call_in(part) else gemini.call_in(part) or bedrock.call_in(part)


def _call_in(part: Message) -> Message:
    return next((part[key] for key in _REQUEST_HOLDERS if type(part.get(key)) is dict), part)


def _other_arguments(call: Message) -> Any:
    return next((call[key] for key in ("args", "input", "tool_kwargs", "tool.args") if key in call), None)


def arguments_of(given: Any) -> Arguments | None:
    if given is None:
        return None
    return arguments_of_text(given) if type(given) is str else arguments_of_data(given)


def _text_of(part: Any) -> str:
    if type(part) is dict:
        part = part.get("content") or part.get("text")
    return part if type(part) is str else ""


def _first_text(fields: Message, *keys: str) -> str:
    for key in keys:
        found = fields.get(key)
        if found and type(found) is str:
            return found[:MAX_ID]
    return ""
