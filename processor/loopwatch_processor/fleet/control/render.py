"""The control service's answers, as text and as JSON."""

from collections.abc import Iterator, Sequence
from typing import Any, Final

from loopwatch_processor.common import periods
from loopwatch_processor.common.terminal import plain, table
from loopwatch_processor.fleet.control.client import name_in
from loopwatch_proto import control_pb2 as pb
from loopwatch_proto.control import state_name

_LONGEST_CELL: Final = 60


def breakers_json(breakers: Sequence[pb.Breaker]) -> dict[str, Any]:
    return {"schema": 1, "breakers": [_breaker_json(breaker) for breaker in breakers]}


def listing_json(listing: pb.ListResponse) -> dict[str, Any]:
    history = [_change_json(change) for change in listing.history]
    return breakers_json(listing.breakers) | {"omitted": listing.omitted, "history": history}


def listing_lines(listing: pb.ListResponse, is_filtered: bool, now: float) -> Iterator[str]:
    if listing.breakers:
        heading = "SERVICE", "ENVIRONMENT", "TOOL", "STATE", "FAILED", "ENFORCING", "WHY"
        yield from table([heading, *(_breaker_row(breaker, now) for breaker in listing.breakers)], "<<<<>><")
    elif is_filtered:
        yield "No breaker fits."
    else:
        yield "No breaker is open, and no tool has been called lately."
    if listing.omitted:
        yield f"… and {listing.omitted} more. Name a tool, or a service with --service."
    if listing.history:
        heading = "CHANGED", "SERVICE", "ENVIRONMENT", "TOOL", "TO", "WHY", "TRACE"
        yield ""
        yield from table([heading, *map(_change_row, listing.history)], "<<<<<<<")


def change_lines(breaker: pb.Breaker) -> Iterator[str]:
    name, state, now = plain(str(name_in(breaker.id))), state_name(breaker.state), breaker.since
    lasting = f"for {_left(breaker, now)}, until {_local(breaker.until)}" if breaker.until else "until it is reset"
    if state == "closed":
        yield f"{name} is closed."
        return
    if state == "disabled":
        yield f"The breaker for {name} is disabled {lasting}."
    else:
        yield f"{name} is forced open {lasting}."
        yield f"{breaker.obeying} of {breaker.agents} connected agent{'s' * (breaker.agents != 1)} will obey."
        if breaker.obeying < breaker.agents:
            yield "The others only observe. They would obey with LOOPWATCH_OBEY_FORCED_OPEN=true."


def _breaker_json(breaker: pb.Breaker) -> dict[str, Any]:
    state = state_name(breaker.state)
    times = {"since": _rfc3339(breaker.since), "until": None if state == "half_open" else _rfc3339(breaker.until)}
    counts = {field: getattr(breaker, field) for field in ("calls", "failures", "agents", "enforcing", "obeying")}
    return _name_json(breaker.id) | {"state": state} | times | _cause_json(breaker) | counts


def _change_json(change: pb.Change) -> dict[str, Any]:
    states = {"previous": state_name(change.previous), "state": state_name(change.state)}
    return _name_json(change.id) | {"time": _rfc3339(change.time)} | states | _cause_json(change)


def _name_json(message: pb.BreakerId) -> dict[str, Any]:
    return name_in(message)._asdict() | {"key": message.key or None}


def _cause_json(message: pb.Breaker | pb.Change) -> dict[str, Any]:
    return {"who": message.who or None, "why": message.why or None, "trace_id": message.trace_id or None}


def _breaker_row(breaker: pb.Breaker, now: float) -> tuple[str, ...]:
    state = state_name(breaker.state)
    if breaker.until and state != "half_open":
        state += f", {_left(breaker, now)} left"
    counts = f"{breaker.failures}/{breaker.calls}", f"{breaker.enforcing}/{breaker.agents}"
    return *_name_cells(breaker.id), state, *counts, _why(breaker)


def _change_row(change: pb.Change) -> tuple[str, ...]:
    return _local(change.time), *_name_cells(change.id), state_name(change.state), _why(change), plain(change.trace_id)


def _name_cells(name: pb.BreakerId) -> list[str]:
    tool = f"{name.tool}[{name.key}]" if name.key else name.tool
    return [plain(part, _LONGEST_CELL) for part in (name.service, name.environment, tool)]


def _why(message: pb.Breaker | pb.Change) -> str:
    return plain(f"{message.who}: {message.why}" if message.who else message.why, 2 * _LONGEST_CELL)


def _left(breaker: pb.Breaker, now: float) -> str:
    return periods.length(max(round(breaker.until - now), 1) * 10**9)


def _local(seconds: float) -> str:
    return periods.local(int(seconds * 1e9))


def _rfc3339(seconds: float) -> str | None:
    return periods.rfc3339(int(seconds * 1e9)) if seconds else None
