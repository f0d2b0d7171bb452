"""Memory services."""

from functools import partial
from typing import Any

from loopwatch._runtime import Call, Patches, begin_call
from loopwatch._runtime.steps.turns import begin_bookkeeping


def patch_memory(module: Any, patches: Patches) -> None:
    service = module.BaseMemoryService
    patches.trace(service, "add_session_to_memory", _begin_session_write, overrides=True)
    for verb in ("add_events_to_memory", "add_memory", "delete_memory"):
        patches.trace(service, verb, partial(_begin_write, verb), overrides=True)
    patches.trace(service, "search_memory", _begin_search, _finish_search, overrides=True)


def _begin_session_write(service: Any, /, session: Any, *_: Any, **__: Any) -> Call | None:
    return _begin_write("add_session_to_memory", service, session=session.id, events=len(session.events))


def _begin_write(verb: str, service: Any, /, *_: Any, **arguments: Any) -> Call | None:
    return begin_bookkeeping("memory_write", f"{type(service).__name__}.{verb}", arguments)


def _begin_search(service: Any, /, *_: Any, **arguments: Any) -> Call | None:
    return begin_call("memory_read", f"{type(service).__name__}.search_memory", arguments)


def _finish_search(call: Call, response: Any) -> None:
    texts = ("".join(part.text or "" for part in entry.content.parts or ()) for entry in response.memories)
    call.returned([{"memory": text} for text in texts])
