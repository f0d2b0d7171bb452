"""The write calls of Qdrant's clients. Each update has a status, and only `completed` says that it was applied."""

from functools import partial
from typing import Any, Final

from loopwatch._runtime import Call, Patches
from loopwatch._runtime.steps.writes import begin_write

_WRITES: Final = (
    "upsert upload_points upload_collection update_vectors set_payload overwrite_payload batch_update_points "
    "delete delete_vectors delete_payload clear_payload"
).split()
_APPLIED: Final = "completed"
_UNCONFIRMED: Final = ("acknowledged", "wait_timeout")  # the caller did not wait, or the wait ended first


def patch_client(module: Any, patches: Patches) -> None:
    _patch(module.QdrantClient, patches)


def patch_async_client(module: Any, patches: Patches) -> None:
    _patch(module.AsyncQdrantClient, patches)


def _patch(client: type, patches: Patches) -> None:
    for verb in _WRITES:
        patches.trace(client, verb, partial(_begin, verb), _finish)


def _begin(verb: str, _client: Any, /, *args: Any, **kwargs: Any) -> Call | None:
    return begin_write(f"qdrant.{verb}", [*args, kwargs])


def _finish(call: Call, result: Any) -> None:
    call.returned(None)  # its statuses say it all, and `wait_timeout` would read as an error
    if result is not None:  # uploads return nothing
        statuses = [update.status for update in (result if isinstance(result, list) else [result])]
        waiting = sum(map(statuses.count, _UNCONFIRMED))
        taken = statuses.count(_APPLIED) + waiting
        call.stored(len(statuses), None if waiting and taken == len(statuses) else taken)
