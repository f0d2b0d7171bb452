"""The OpenAI Agents SDK's traces and spans, as their `export()` gives them to a trace processor."""

from typing import Final

from loopwatch_core.bounded import put_bounded
from loopwatch_processor.importers.importer import Fields, Imported, Importer, object_in
from loopwatch_processor.importers.spans import id_of, new_span, times_of

_OPEN_TRACES: Final = 10_000
_OPERATIONS: Final = {
    "agent": "invoke_agent",
    "generation": "chat",
    "response": "chat",
    "function": "execute_tool",
    "handoff": "handoff",
    "guardrail": "guardrail",
}


class OpenAiAgents(Importer):
    name = "OpenAI Agents export"

    @staticmethod
    def claims(record: Fields) -> bool:
        return ("span_data" in record and "trace_id" in record) or (
            record.get("object") == "trace" and "spans" not in record
        )

    def __init__(self, path: str) -> None:
        super().__init__(path)
        self._groups: dict[str, object] = {}

    def read(self, record: Fields) -> Imported:
        if "span_data" not in record:
            put_bounded(self._groups, str(record.get("id")), record.get("group_id"), _OPEN_TRACES)
            return
        data, error = object_in(record["span_data"]), object_in(record.get("error"))
        kind, usage = str(data.get("type")), object_in(data.get("usage"))
        name = data.get("to_agent") if kind == "handoff" else data.get("name")
        attributes = {
            "gen_ai.operation.name": _OPERATIONS.get(kind),
            "gen_ai.agent.name": name if kind == "agent" else data.get("from_agent"),
            "gen_ai.conversation.id": self._groups.get(str(record["trace_id"])),
            "gen_ai.request.model": data.get("model"),
            "gen_ai.usage.input_tokens": usage.get("input_tokens"),
            "gen_ai.usage.output_tokens": usage.get("output_tokens"),
            "input.value": data.get("input"),
            "output.value": data.get("response") or data.get("output"),
        }
        failure = (object_in(error.get("data")).get("error") or error.get("message") or "") if error else None
        trace_id = str(record["trace_id"] or "").removeprefix("trace_")
        yield new_span(
            (id_of(trace_id, 16), id_of(record.get("id"), 8), id_of(record.get("parent_id"), 8)),
            name or kind,
            *times_of(record.get("started_at"), record.get("ended_at")),
            attributes,
            "GuardrailTripwireTriggered" if data.get("triggered") is True else failure,
        )
