"""mem0's `Memory` and `AsyncMemory`.

`add` returns normally when the model's JSON is bad, when embedding fails, and when the store takes only some facts.
It also rightly stores nothing for small talk. So the new facts in the model's reply are compared with those stored.
"""

import json
from collections.abc import Callable
from contextvars import ContextVar
from functools import partial
from typing import Any

from loopwatch._faults import log
from loopwatch._runtime import Call, Patches, StateKey, begin_call
from loopwatch._runtime.steps.writes import SHORTFALL, Shortfall, begin_write


class _Extraction(Shortfall):
    def __init__(self) -> None:
        self.known: set[str] | None = None  # stored facts that mem0 will not store again; None until it asks a model
        self.new_facts: int | None = None


_EXTRACTION = StateKey[_Extraction]()


# Of the `add` under way. That may be inside another write, and then is not the current operation.
_extraction: ContextVar[_Extraction | None] = ContextVar("loopwatch.mem0", default=None)


def patch_memory(module: Any, patches: Patches) -> None:
    for memory in (module.Memory, module.AsyncMemory):
        patches.trace(memory, "add", _begin_add, _finish_add, error=_fail_add)
        for verb in ("update", "delete", "delete_all"):
            patches.trace(memory, verb, partial(_begin_change, verb))
        for verb in ("search", "get", "get_all"):
            patches.trace(memory, verb, partial(_begin_read, verb), _finish_read)
    # mem0 has no hooks. Whatever the model, embedder and store, the prompt and the reply pass through these two.
    patches.after(module, "generate_additive_extraction_prompt", _see_prompt)
    patches.after(module, "remove_code_blocks", partial(_see_reply, module.extract_json))


def _begin_add(_memory: Any, /, *args: Any, **kwargs: Any) -> Call | None:
    call = begin_write("mem0.add", [*args, kwargs])
    if call is not None:
        call.state[_EXTRACTION] = call.state[SHORTFALL] = _Extraction()
        _extraction.set(call.state[_EXTRACTION])
    return call


def _see_prompt(_prompt: str, *_: Any, existing_memories: Any = (), **__: Any) -> None:
    if (extraction := _extraction.get()) is not None:
        extraction.known = {memory["text"] for memory in existing_memories}


def _see_reply(extract_json: Callable[[str], str], reply: str, *_: Any, **__: Any) -> None:
    if (extraction := _extraction.get()) is not None and extraction.known is not None:
        facts = _facts_in(reply, extract_json) if reply else set()
        extraction.new_facts = 1 if facts is None else len(facts - extraction.known)


def _facts_in(reply: str, extract_json: Callable[[str], str]) -> set[str] | None:
    """None if mem0 cannot read the reply, and so loses whatever it held."""
    for text in (reply, extract_json(reply)):
        try:
            facts = json.loads(text, strict=False).get("memory") or []
            return {fact["text"] for fact in facts if fact.get("text")}
        except (ValueError, AttributeError, TypeError) as error:
            log.debug("loopwatch: mem0's model gave no list of facts: %s", type(error).__name__)
    return None


def _finish_add(call: Call, result: Any) -> None:
    extraction = call.state[_EXTRACTION]
    _extraction.set(None)
    stored = len(result["results"])
    call.returned({"stored": stored})  # not the facts, which may well be about some failure
    attempted = stored if extraction.new_facts is None else extraction.new_facts
    call.stored(attempted, max(0, stored - extraction.records))


def _fail_add(call: Call, error: BaseException) -> None:
    _extraction.set(None)
    call.raised(error)


def _begin_change(verb: str, _memory: Any, /, *args: Any, **kwargs: Any) -> Call | None:
    return begin_write(f"mem0.{verb}", [*args, kwargs])


def _begin_read(verb: str, _memory: Any, /, *args: Any, **kwargs: Any) -> Call | None:
    return begin_call("memory_read", f"mem0.{verb}", [*args, kwargs])


def _finish_read(call: Call, found: Any) -> None:
    """As a list of hits, so that a stored record of some failure is not taken for one."""
    hits = found.get("results", [found]) if found else []
    call.returned([{"key": hit.get("id"), "memory": hit.get("memory"), "score": hit.get("score")} for hit in hits])
