"""The tests for two spans of one call. The chains and the fleet's breakers share them, so that they count alike."""

from typing import Final, NamedTuple, Protocol

from loopwatch_core.model.steps import Step

SLACK: Final = 100_000_000  # nanoseconds between two instrumentors' start or end of one call or run
ROUNDING: Final = 1_000_000  # JavaScript's SDK starts a span on a whole millisecond


class TimedCall(Protocol):
    call_id: str
    start: int
    end: int


def ids_differ(one: TimedCall, other: TimedCall) -> bool:
    """Two calls differ if both have an id, and not the same one."""
    return bool(one.call_id and other.call_id) and one.call_id != other.call_id


def mostly_overlap(one: TimedCall, other: TimedCall) -> bool:
    """Whether more than half of the shorter span lies within the other."""
    overlap = min(one.end, other.end) - max(one.start, other.start)
    return 2 * overlap > min(one.end - one.start, other.end - other.start)


class Request(NamedTuple):
    """What two instrumentors see alike of a model call."""

    start: int
    end: int
    tokens: int
    scope: str
    news: int | None  # a digest of the end of the prompt, if that can be seen


def request_of(call: Step) -> Request:
    prompt = call.prompt
    news = None if prompt is None else hash((prompt.prose[-80:], sum(each.fresh for each in prompt.results)))
    return Request(call.start, call.end, call.tokens, call.origin.scope, news)


def is_same_request(outer: Request, inner: Request) -> bool:
    """Whether one lies within the other, and they agree in what both tell."""
    if not outer.start - ROUNDING <= inner.start <= inner.end <= outer.end + ROUNDING:
        return False
    if outer.news is None or inner.news is None:
        return outer.scope != inner.scope and outer.tokens == inner.tokens
    return outer.news == inner.news and (outer.tokens == inner.tokens or not (outer.tokens and inner.tokens))


def are_close(time: int, other: int) -> bool:
    """Whether two instrumentors may have taken these times of one event."""
    return abs(time - other) <= SLACK


def slot_of(time: int) -> int:
    """Times that are close fall in the same slot, or in neighbouring ones."""
    return time // SLACK
