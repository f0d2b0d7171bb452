"""What a client hands to its servers: a step's place in its trace, and the means to start loopwatch."""

import os
from functools import wraps
from importlib import import_module
from pathlib import Path
from typing import Any, Final

from loopwatch._program import PROGRAM_VARIABLE
from loopwatch._runtime import Patches, remote
from loopwatch._runtime.outbound import parent_for_peer
from loopwatch._runtime.patching.patches import open_call
from loopwatch._runtime.steps.served import take_verdict

# Keys of `_meta`, beside `remote.HEADER`.
CALL: Final = "loopwatch-call"  # in a request: it asks for the verdict, and holds the call's id or ""
VERDICT: Final = "loopwatch-verdict"  # in a result

_CALL_ID: Final = "gen_ai.tool.call.id"
_DISABLED: Final = "OTEL_PYTHON_DISABLED_INSTRUMENTATIONS"


def patch_requests(_module: Any, patches: Patches) -> None:
    patches.after(import_module("mcp.types").CallToolRequest, "__init__", _carry)


def meta_of(model: Any) -> dict[str, Any]:
    """A copy. Version 1 of the SDK keeps a request's in a model."""
    meta: Any = getattr(model, "meta", None)
    return dict(meta.model_dump(exclude_none=True) if hasattr(meta, "model_dump") else meta or {})


def _carry(_result: None, request: Any, /, **_: Any) -> None:
    """A session makes one for each call. Its parameters are copied, as they and their `_meta` may be the app's."""
    if (parent := parent_for_peer()) is None:
        return
    params = request.params
    meta = meta_of(params) | {remote.HEADER: parent}
    if (call := open_call()) is not None:
        attributes = call.span.attributes
        if call.step.name != params.name:  # then only an id tells that the server's span is of the same call
            attributes.setdefault(_CALL_ID, call.span.span_id.hex())
        meta[CALL] = attributes.get(_CALL_ID, "")
    request.params = params.model_copy(update={"meta": getattr(params, "Meta", dict)(**meta)})


def see_verdict(result: Any) -> None:
    """It is taken out, since some frameworks show the whole result to the model."""
    given = result.meta.pop(VERDICT, None) if result.meta else None
    if given is not None and not result.meta:
        result.meta = None
        result.model_fields_set.discard("meta")
    if (call := open_call()) is not None:
        take_verdict(call, given)


def patch_stdio(module: Any, patches: Patches) -> None:
    """The SDK keeps the environment from a server that it starts. So do we: it gets no address and no secret."""

    def with_loopwatch(default_environment: Any) -> Any:
        @wraps(default_environment)
        def environment() -> dict[str, str]:
            ours = {"PYTHONPATH": str(Path(__file__).parents[2] / "_autostart")}
            ours[PROGRAM_VARIABLE] = str(os.getpid())
            if _DISABLED in os.environ:
                ours[_DISABLED] = os.environ[_DISABLED]
            return {**ours, **default_environment()}

        return environment

    patches.replace(module, "get_default_environment", with_loopwatch)
