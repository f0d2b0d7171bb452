"""Datadog LLM Observability: the spans that its export API lists."""

from typing import Any, Final

from loopwatch_core.formats.fields import items
from loopwatch_processor.importers.importer import Fields, Imported, Importer, object_in, objects_in
from loopwatch_processor.importers.spans import id_of, new_span, scaled_ns, service

_KINDS: Final = {"retrieval": "retriever"}  # the others have OpenInference's names


class Datadog(Importer):
    name = "Datadog span"

    @staticmethod
    def claims(record: Fields) -> bool:
        return "start_ns" in record and "span_kind" in record and "span_id" in record

    def read(self, record: Fields) -> Imported:
        kind, metrics = str(record["span_kind"]), object_in(record.get("metrics"))
        tags = dict(str(tag).partition(":")[::2] for tag in items(record.get("tags")))
        parent = None if record.get("parent_id") == "undefined" else record.get("parent_id")
        start = scaled_ns(record["start_ns"], 1)
        attributes = {
            "openinference.span.kind": _KINDS.get(kind, kind),
            "session.id": record.get("session_id") or tags.get("session_id"),
            "input.value": _content(record.get("input")),
            "output.value": _content(record.get("output")),
            "llm.model_name": record.get("model_name"),
            "llm.token_count.prompt": metrics.get("input_tokens"),
            "llm.token_count.completion": metrics.get("output_tokens"),
            "error.type": tags.get("error_type"),
        }
        yield new_span(
            (id_of(record.get("trace_id"), 16), id_of(record["span_id"], 8), id_of(parent, 8)),
            record.get("name"),
            start,
            start + scaled_ns(record.get("duration") or 0, 1),
            attributes,
            (object_in(record.get("error")).get("message") or "") if record.get("status") == "error" else None,
            resource=service(record.get("ml_app"), tags.get("env"), tags.get("version")),
        )


def _content(given: Any) -> Any:
    given = object_in(given)
    messages = [each for message in objects_in(given.get("messages")) for each in _messages(message)]
    return messages or given.get("documents") or given.get("value") or None


def _messages(message: Fields) -> list[Fields]:
    """Datadog calls a call's id `tool_id`, and lists results beside a message's content."""
    results = [
        {"role": "tool", "tool_call_id": each.get("tool_id"), "name": each.get("name"), "content": each.get("result")}
        for each in objects_in(message.get("tool_results"))
    ]
    calls = [{"id": call.get("tool_id"), **call} for call in objects_in(message.get("tool_calls"))]
    return results or [message | {"tool_calls": calls}]
