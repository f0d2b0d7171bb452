"""Propagating a run to another process, or keeping its id for later."""

from collections.abc import Mapping
from contextlib import AbstractContextManager

from loopwatch._faults import guarded
from loopwatch._runtime import current, remote
from loopwatch._runtime.propagation import current_headers


@guarded
def trace_id() -> str | None:
    """The current run's, in hex, to be given to `feedback` later. None outside a run."""
    operation = current()
    known = remote.span_context(operation.span).trace_id if operation is not None else 0
    return f"{known:032x}" if known else None


def carrier() -> dict[str, str]:
    """The W3C `traceparent` and `baggage` of the current step, for a request, a message or a child's environment."""
    return current_headers() or {}


def continued(carrier: Mapping[str, str]) -> AbstractContextManager[None]:
    """Runs that start inside take their trace, caller, conversation and routes from another process's `carrier()`."""
    return remote.continuing(carrier)
