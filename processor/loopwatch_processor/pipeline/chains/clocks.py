"""Corrects times that put an effect before its cause: those of another machine's clock, and rounded ones.

Messages give the true order. A call follows the model call that asked for it, and precedes the one that was shown its
result. A call keeps its duration.
"""

from collections import defaultdict

from loopwatch_processor.pipeline.chains.same_call import ROUNDING
from loopwatch_processor.pipeline.record import Record

_Turn = tuple[Record, Record | None, Record | None]  # who asked for a call, its span, and who was shown its result


def _turns_in(steps: list[Record]) -> list[_Turn]:
    askers: dict[str, Record | None] = {}  # by call id; None where it is used twice, and so tells nothing
    readers: dict[str, Record] = {}
    calls: dict[str, Record | None] = {}
    for step in steps:
        if step.resolves_itself:
            continue
        if step.kind == "model":
            for request in step.reply.requests if step.reply is not None else ():
                askers[request.call_id] = None if request.call_id in askers else step
            for in_prompt in step.prompt.results if step.prompt is not None else ():
                if in_prompt.fresh and in_prompt.call_id not in readers:
                    readers[in_prompt.call_id] = step
        elif step.call_id:
            calls[step.call_id] = None if step.call_id in calls else step
    return [(asker, calls.get(key), readers.get(key)) for key, asker in askers.items() if key and asker is not None]


def put_in_causal_order(steps: list[Record]) -> bool:
    """Whether any step was moved. The replies have been read."""
    turns = _turns_in(steps)
    if all(_is_in_order(*turn) for turn in turns):
        return False
    _order_rounded([(asker, reader) for asker, _, reader in turns if reader is not None and reader is not asker])
    inside: dict[bytes, list[Record]] = defaultdict(list)
    for step in steps:
        inside[step.owner].append(step)
    for asker, call, reader in turns:
        if call is not None and not _is_in_order(asker, call, reader) and _is_in_order(asker, None, reader):
            start = asker.end if reader is None else max(min(asker.end, reader.start - 1), asker.start + 1)
            _shift(call, start - call.start, inside)
    for agent in steps:
        last = max((step.start for step in inside.get(agent.span_id, ())), default=0)
        if agent.kind == "agent" and agent.end < last <= agent.end + 2 * ROUNDING:
            agent.end = last
    return True


def _is_in_order(asker: Record, call: Record | None, reader: Record | None) -> bool:
    """A streamed reply may start its calls before it ends, so only the starts are compared."""
    if call is None:
        return reader is None or asker.start < reader.start
    return asker.start < call.start and (reader is None or call.start < reader.start)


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
