"""What a span says outside its attributes: its status, its exceptions, and messages sent as events."""

from collections.abc import Sequence

from loopwatch_core.formats.messages import Message
from loopwatch_core.outcome.exceptions import Raised
from loopwatch_processor.pipeline.dialects import values
from loopwatch_processor.pipeline.dialects.layout import Layout
from loopwatch_processor.pipeline.dialects.values import Attributes
from loopwatch_proto import otlp_view_pb2 as view

ROLE_BY_EVENT = {f"gen_ai.{role}.message".encode(): role for role in ("system", "user", "assistant", "tool")}
_FIELDS = ("content", "id", "message", "gen_ai.input.messages", "gen_ai.output.messages")
CHOICE_EVENT = b"gen_ai.choice"
DETAILS_EVENT = b"gen_ai.client.inference.operation.details"


def raised_by(
    status: str | None, events: Sequence[view.Event], attributes: Attributes, layout: Layout, has_result: bool
) -> Raised | None:
    if layout.deferral:
        return Raised("CallDeferred")
    if status is None and layout.level:
        status = _langfuse_error(attributes, layout)
    error_type = values.label(attributes[layout.error_type]) if layout.error_type else ""
    exception = next((event.attributes for event in reversed(events) if event.name == b"exception"), None)
    if exception is None:
        if not error_type and layout.finish and layout.other_output and _has_finished(attributes, layout):
            return None
        return None if status is None and not error_type else Raised.described(error_type, status or "")
    if status is None and not error_type and has_result:
        return None  # recorded and handled
    type_name, message = (
        values.text(exception[key]) if key in exception else "" for key in ("exception.type", "exception.message")
    )
    return Raised.described(type_name or error_type, message or status or "")


def _has_finished(attributes: Attributes, layout: Layout) -> bool:
    """OpenInference copies a tool's error to the AI SDK's later model calls and to their agent, though all went on."""
    finish = values.FIRST_WORDS[attributes[layout.finish]]
    return "ai.operationId" in layout.places and finish in ("stop", "tool-calls")


def _langfuse_error(attributes: Attributes, layout: Layout) -> str | None:
    message = layout.label(attributes, "langfuse.observation.status_message")
    is_error = values.label(attributes[layout.level]) == "ERROR"
    return message if is_error or Raised.described("", message).is_pause else None


def event_messages(events: Sequence[view.Event]) -> tuple[list[Message], list[Message]]:
    """The input and the output, for emitters that follow the conventions' older form."""
    sent: list[Message] = []
    received: list[Message] = []
    for event in events:
        fields = {key: values.text(event.attributes[key]) for key in _FIELDS if key in event.attributes}
        if event.name in ROLE_BY_EVENT:
            content = _content(fields.get("content", ""))
            sent.append({"role": ROLE_BY_EVENT[event.name], "content": content, "tool_call_id": fields.get("id")})
        elif event.name == CHOICE_EVENT:
            received.append({"role": "assistant", "content": _content(fields.get("message", ""))})
        elif event.name == DETAILS_EVENT:
            sent += _listed(fields.get("gen_ai.input.messages"))
            received += _listed(fields.get("gen_ai.output.messages"))
    return sent, received


def _content(text: str) -> object:
    blocks = values.json_data(text) if text.startswith("[{") else None
    return blocks or text


def _listed(text: str | None) -> list[Message]:
    messages = values.json_data(text) if text else None
    return messages if isinstance(messages, list) else []
