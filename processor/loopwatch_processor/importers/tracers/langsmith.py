"""LangSmith's runs, from its API, its SDKs and its bulk export, flat or with their children inside."""

import re
from typing import Any, Final

from loopwatch_core.formats.fields import field, items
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
    unpacked,
)
from loopwatch_processor.importers.spans import id_of, new_span, service, times_of

_METADATA: Final = ("langgraph_node", "lc_agent_name")
_EXCEPTION: Final = re.compile(r"""(\w+)\((?:(["'])(.*?)\2\))?""", re.DOTALL)  # its repr, before the traceback


class LangSmith(Importer):
    name = "LangSmith run"

    @staticmethod
    def claims(record: Fields) -> bool:
        return has(record, "runtype", "name", "starttime")

    def read(self, record: Fields) -> Imported:
        return self._read(record, None, None)

    def _read(self, record: Fields, trace_id: Any, parent_id: Any) -> Imported:
        run = folded(record)
        run_id = first(run, "id", "runid")
        # Each part of `dotted_order` is a time, a Z and an id, from the root down to this run.
        line = [part.partition("Z")[2] for part in str(run.get("dottedorder") or "").split(".")]
        parent_id = run.get("parentrunid") or parent_id or (line[-2] if len(line) > 1 else None)
        trace_id = run.get("traceid") or trace_id or line[0] or parent_id or run_id
        extra = object_in(run.get("extra"))
        metadata = object_in(extra.get("metadata") or first(run, "metadata", "custommetadata"))
        error = run.get("error") or ("" if run.get("status") == "error" else None)
        yield new_span(
            (id_of(trace_id, 16), id_of(run_id, 8), id_of(parent_id, 8)),
            run.get("name"),
            *times_of(run.get("starttime"), run.get("endtime")),
            _attributes(run, extra, metadata),
            error,
            _exception(error),
            service(run.get("sessionname"), metadata.get("environment"), metadata.get("revision_id")),
        )
        for child in objects_in(first(run, "childruns", "children")):
            yield from self._read(child, trace_id, run_id)


def _attributes(run: Fields, extra: Fields, metadata: Fields) -> Fields:
    kind = str(run.get("runtype")).lower()
    return {
        "langsmith.span.kind": kind,
        **{f"langsmith.metadata.{key}": metadata.get(key) for key in _METADATA},
        "session.id": first(metadata, "thread_id", "session_id", "conversation_id"),
        "input.value": _input(kind, unpacked(run.get("inputs"))),
        "output.value": _alone(run.get("outputs"), "documents" if kind == "retriever" else "output"),
        "tool_call.id": extra.get("tool_call_id") or metadata.get("tool_call_id"),
        "llm.model_name": metadata.get("ls_model_name") if kind == "llm" else None,
        "llm.invocation_parameters": extra.get("invocation_params"),
        "llm.token_count.prompt": run.get("prompttokens") or None,
        "llm.token_count.completion": run.get("completiontokens") or None,
    }


def _input(kind: str, given: Any) -> Any:
    if kind == "llm" and (prompts := items(field(given, "prompts"))):  # of a model that takes text
        return [{"role": "user", "content": prompts[0]}]
    return _alone(given, "input") if kind == "tool" else prompt_in(given) if kind == "llm" else given or None


def _alone(given: Any, key: str) -> Any:
    """LangSmith wraps what is not an object in one. It writes `{}` where inputs and outputs are hidden."""
    given = unpacked(given)
    if type(given) is dict and given.keys() == {key}:
        return b"null" if given[key] is None else given[key]
    return given or None


def _exception(error: Any) -> list[tuple[str, Fields]]:
    found = _EXCEPTION.match(error) if type(error) is str else None
    return [("exception", {"exception.type": found[1], "exception.message": found[3]})] if found else []
