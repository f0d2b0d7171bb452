"""Langfuse: observations from its API and its exports, and traces with their observations."""

from typing import Final

from loopwatch_processor.importers.importer import (
    Fields,
    Imported,
    Importer,
    first,
    folded,
    has,
    object_in,
    objects_in,
    prompt_in,
)
from loopwatch_processor.importers.spans import SpanRecord, id_of, json_value, new_span, or_loss, service, times_of

_OBSERVATION: Final = "langfuse.observation."
_METADATA: Final = ("langgraph_node", "lc_agent_name", "thread_id", "tool_call_id")
_GROUPS: Final = ("SPAN", "CHAIN", "AGENT")


class Langfuse(Importer):
    name = "Langfuse export"
    if_empty = "it lists traces without their observations; export the observations, or download single traces"

    @staticmethod
    def claims(record: Fields) -> bool:
        if type(observations := record.get("observations")) is list:
            return has(record, "htmlpath") or any(type(each) is dict and _is_observation(each) for each in observations)
        return _is_observation(record) or has(record, "id", "timestamp", "bookmarked")

    def read(self, record: Fields) -> Imported:
        if _is_observation(record):
            yield _observation(folded(record), {}, b"")
            return
        trace = folded(object_in(record.get("trace")) or record)
        observations = [folded(each) for each in objects_in(record.get("observations"))]
        tops = [each for each in observations if not each.get("parentobservationid")]
        root = b""
        # Before its SDKs used OpenTelemetry, the trace itself was the parent of the outermost observations.
        if trace.get("id") and tops and (len(tops) > 1 or str(tops[0].get("type")).upper() not in _GROUPS):
            root = id_of(f"root of {trace['id']}", 8)
            yield or_loss("Langfuse trace", _root, trace, tops, root)
        for each in observations:
            yield or_loss("Langfuse observation", _observation, each, trace, root)


def _is_observation(record: Fields) -> bool:
    if not has(record, "id", "type", "starttime"):
        return False
    return has(record, "parentobservationid") or has(record, "traceid", "level") or has(record, "traceid", "output")


def _observation(fields: Fields, trace: Fields, root: bytes) -> SpanRecord:
    metadata, usage = object_in(fields.get("metadata")), object_in(first(fields, "usagedetails", "usage"))
    original = object_in(metadata.get("attributes"))  # of a span that came by OTLP
    resource = object_in(metadata.get("resourceAttributes"))
    attributes = {
        **original,
        **{f"{_OBSERVATION}metadata.{key}": metadata.get(key) for key in _METADATA},
        _OBSERVATION + "type": str(fields.get("type")).lower(),
        _OBSERVATION + "level": fields.get("level"),
        _OBSERVATION + "status_message": fields.get("statusmessage"),
        _OBSERVATION + "model.name": first(fields, "model", "providedmodelname"),
        _OBSERVATION + "model.parameters": fields.get("modelparameters"),
    }
    known = {
        _OBSERVATION + "input": json_value(fields.get("input")),
        _OBSERVATION + "output": json_value(fields.get("output")),
        "session.id": fields.get("sessionid") or trace.get("sessionid"),
        "gen_ai.usage.input_tokens": usage.get("input") or first(fields, "prompttokens", "inputusage") or None,
        "gen_ai.usage.output_tokens": usage.get("output") or first(fields, "completiontokens", "outputusage") or None,
    }
    if str(fields.get("type")).upper() == "GENERATION":
        known[_OBSERVATION + "input"] = prompt_in(known[_OBSERVATION + "input"])
    return new_span(
        (
            id_of(fields.get("traceid") or trace.get("id"), 16),
            id_of(fields.get("id"), 8),
            id_of(fields.get("parentobservationid"), 8) or root,
        ),
        fields.get("name"),
        *times_of(fields.get("starttime"), fields.get("endtime")),
        attributes | {key: value for key, value in known.items() if value is not None},
        resource=service(
            resource.get("service.name"),
            fields.get("environment") or trace.get("environment"),
            first(trace, "release", "version")
            or first(fields, "release", "version")
            or resource.get("service.version"),
        ),
        scope=str(object_in(metadata.get("scope")).get("name") or ""),
    )


def _root(trace: Fields, tops: list[Fields], root: bytes) -> SpanRecord:
    starts, ends = zip(*(times_of(each.get("starttime"), each.get("endtime")) for each in tops), strict=True)
    fields = trace | {"id": root.hex(), "traceid": trace["id"], "type": "SPAN"}
    fields |= {"starttime": min(starts), "endtime": max(ends), "metadata": None}
    return _observation(fields, trace, b"")
