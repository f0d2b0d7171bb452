"""Corrects times that put an effect before its cause: those of another machine's clock, and rounded ones.

Messages give the true order. A call follows the model call that asked for it, and precedes the one that was shown its
result. A call keeps its duration.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import Final

from msgspec import Struct

from loopwatch_core.model.prompts import ToolRequest
from loopwatch_processor.pipeline.chains.same_call import ROUNDING
from loopwatch_processor.pipeline.record import Record

_NEVER: Final = 2**65
_LATEST: Final = 2**63


class _RequestLink(Struct, gc=False):
    """A request for a call, and the steps that it ties together."""

    request: ToolRequest
    asker: Record
    reader: Record | None = None  # the model call that was shown the result
    call: Record | None = None


def put_in_causal_order(steps: list[Record]) -> bool:
    """Whether any step was moved. The replies have been read."""
    turns = _turns_in(steps)
    ends = {step.span_id: step.end for step in steps if step.kind == "agent"}
    if all(_is_in_order(turn, ends) for turn in turns):
        return False
    if not all(0 < step.end < _LATEST for step in steps):  # no clock gave these, and moving them could overflow
        return False
    _order_rounded([(turn.asker, turn.reader) for turn in turns if turn.reader and turn.reader is not turn.asker])
    inside: dict[bytes, list[Record]] = defaultdict(list)
    for step in steps:
        inside[step.owner].append(step)
    for turn in turns:
        earliest, latest = _window(turn, ends)
        if turn.call is not None and earliest <= latest and not _is_in_order(turn, ends):
            _shift(turn.call, max(min(turn.asker.end, latest), earliest) - turn.call.start, inside)
    for agent in steps:
        last = max((step.start for step in inside.get(agent.span_id, ())), default=0)
        if agent.kind == "agent" and agent.end < last <= agent.end + 2 * ROUNDING:
            agent.end = last
    return True


def _window(turn: _RequestLink, ends: dict[bytes, int]) -> tuple[int, int]:
    """When the call can have started. A streamed reply may start its calls before it ends."""
    return turn.asker.start + 1, turn.reader.start - 1 if turn.reader is not None else ends.get(turn.asker.run, _NEVER)


def _is_in_order(turn: _RequestLink, ends: dict[bytes, int]) -> bool:
    earliest, latest = _window(turn, ends)
    return earliest <= (turn.call.start if turn.call is not None else earliest) <= latest


def _turns_in(steps: list[Record]) -> list[_RequestLink]:
    turns: list[_RequestLink] = []
    by_id: dict[str, _RequestLink | None] = {}  # None where an id is used twice, and so tells nothing
    last_turns: dict[bytes, list[_RequestLink]] = {}  # by invocation
    readers: dict[str, Record] = {}
    calls = [step for step in steps if step.kind not in ("model", "agent") and not step.resolves_itself]
    for step in steps:
        if step.kind == "model" and not step.resolves_itself:
            for turn in last_turns.get(step.invocation, ()):
                turn.reader = step
            last_turns[step.invocation] = []
            for request in step.reply.requests if step.reply is not None else ():
                turns.append(turn := _RequestLink(request, step))
                last_turns[step.invocation].append(turn)
                by_id[request.call_id] = None if request.call_id in by_id or not request.call_id else turn
            for in_prompt in step.prompt.results if step.prompt is not None else ():
                if in_prompt.fresh:
                    readers.setdefault(in_prompt.call_id, step)
    for call_id, known in by_id.items():
        if known is not None:
            known.reader = readers.get(call_id)
    _find_calls(turns, by_id, calls)
    return turns


def _find_calls(turns: list[_RequestLink], by_id: dict[str, _RequestLink | None], calls: list[Record]) -> None:
    unpaired: dict[str, list[Record]] = defaultdict(list)
    for call in calls:
        turn = by_id.get(call.call_id)
        if turn is None:
            unpaired[call.tool_name or call.name].append(call)
        elif turn.call is None:  # a later one is a retry
            turn.call = call
    if unpaired:
        for turn, call in _in_order_of_names(turns, unpaired):
            turn.call = call


def _in_order_of_names(
    turns: list[_RequestLink], calls: dict[str, list[Record]]
) -> Iterator[tuple[_RequestLink, Record]]:
    """Without ids, a tool's spans are those of its requests only if one offset puts each in its place."""
    asked: dict[str, list[_RequestLink]] = defaultdict(list)
    for turn in turns:
        if turn.call is None:
            asked[turn.request.name].append(turn)
    for name, its_turns in asked.items():
        has_ids = any(turn.request.call_id for turn in its_turns)  # so a span with another id is of another request
        its_calls = [call for call in calls.get(name, ()) if not (call.inner or (has_ids and call.call_id))]
        if len(its_calls) == len(its_turns) and len({turn.asker.invocation for turn in its_turns}) == 1:
            pairs = list(zip(its_turns, its_calls, strict=True))
            offsets = [[edge - call.start for edge in _window(turn, {})] for turn, call in pairs]
            if max(least for least, _ in offsets) <= min(most for _, most in offsets):
                yield from pairs


def _order_rounded(pairs: list[tuple[Record, Record]]) -> None:
    """Each pair is a model call and the next. Those that began in one millisecond are set apart."""
    following = {asker.span_id: reader for asker, reader in pairs}
    later = {reader.span_id for _, reader in pairs}
    for call in [asker for asker, _ in pairs if asker.span_id not in later]:
        while (reader := following.pop(call.span_id, None)) is not None:
            if 0 <= call.start - reader.start <= ROUNDING:
                reader.start, reader.end = call.start + 2, max(reader.end, call.end + 2)
            call = reader


def _shift(call: Record, offset: int, inside: dict[bytes, list[Record]]) -> None:
    """The steps inside a call were timed by its clock."""
    if abs(offset) > 2 * ROUNDING:
        call.flaw = "clock"
    moving = [call]
    while moving:
        step = moving.pop()
        step.start, step.end = max(step.start + offset, 0), max(step.end + offset, 0)
        moving += inside.pop(step.span_id, ())
