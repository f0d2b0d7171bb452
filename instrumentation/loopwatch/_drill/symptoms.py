"""What each fault looks like to the agent. None says that it is a drill, as a model would take that into account."""

import json
from typing import Final

from loopwatch_core.shared.drill import FAILURES, Fault

_EXCEPTIONS: Final[dict[str, type[Exception]]] = {
    "timeout": TimeoutError,
    "unavailable": ConnectionError,
    "auth": PermissionError,
    "invalid_arguments": ValueError,
}
# As real replies do, it tells of the failure last, which is where a trim cuts.
_PREAMBLE: Final = {
    "request_id": "7f3c9a1e-52d4-4b8a-9e06-c1d2b7a84f35",
    "meta": {"api_version": "v2", "region": "eu-north", "served_by": "gateway-7", "cached": False},
    "paging": {"page": 1, "page_size": 50, "next_cursor": None, "previous_cursor": None},
    "data": None,
}


def show(fault: Fault, gives_text: bool) -> object:
    """Raises or returns what the failing function would."""
    if fault.name in ("tool-exception", "memory-exception"):
        raise _EXCEPTIONS.get(fault.reason, RuntimeError)(FAILURES[fault.reason])
    if fault.name == "tool-null":
        return None
    if fault.name == "guardrail-block":
        return notice(fault)
    value = [] if fault.name == "tool-empty" else _error(fault)
    return json.dumps(value) if gives_text else value


def as_envelope_text(fault: Fault) -> str | None:
    """JSON for a framework's own error envelope, or None if that cannot stand for the fault."""
    if fault.name == "guardrail-block":
        return json.dumps({"result": notice(fault)})
    return json.dumps(_error(fault)) if fault.name in ("tool-error", "tool-exception") else None


def notice(fault: Fault) -> str:
    return f"[blocked by a guardrail: the result is not available ({fault.rule})]"


def _error(fault: Fault) -> dict[str, object]:
    return {**_PREAMBLE, "status": "error", "message": FAILURES[fault.reason]}
