"""The write calls of Chroma's collections. They raise or return, and none says how much it stored."""

from functools import partial
from typing import Any

from loopwatch._runtime import Call, Patches
from loopwatch._runtime.steps.writes import begin_write


def patch_collection(module: Any, patches: Patches) -> None:
    _patch(module.Collection, patches)


def patch_async_collection(module: Any, patches: Patches) -> None:
    _patch(module.AsyncCollection, patches)


def _patch(collection: type, patches: Patches) -> None:
    for verb in ("add", "update", "upsert", "delete"):
        patches.trace(collection, verb, partial(_begin, verb))


def _begin(verb: str, collection: Any, /, *args: Any, **kwargs: Any) -> Call | None:
    return begin_write(f"chroma.{verb}", [collection.name, *args, kwargs])
