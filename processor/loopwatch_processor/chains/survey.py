"""A first look at a trace, which spares most traces the pairing and the tracker."""

from loopwatch_core.loops import CYCLE_ROUNDS
from loopwatch_processor.record import Record


def is_uneventful(steps: list[Record]) -> bool:
    """Whether every call worked and was in its agent's next prompt, with no result often enough for a loop."""
    unechoed: dict[str, Record] = {}
    digests = []
    for step in steps:
        if step.kind == "model":
            for echo in step.prompt.echoes if step.prompt is not None else ():
                if echo.fresh:
                    call = unechoed.pop(echo.call_id, None)
                    if call is None or call.lane != step.lane or call.result is None:
                        return False
                    if call.result.digest != echo.reading.digest:
                        return False
                    digests.append(echo.reading.digest)
            if unechoed:
                return False
        elif step.kind == "agent":
            if step.verdict.outcome == "failed" and step.delegator:
                return False
        elif step.verdict.outcome != "ok" or step.kind != "tool" or not step.call_id or step.call_id in unechoed:
            return False
        else:
            unechoed[step.call_id] = step
    return not unechoed and len(digests) - len(set(digests)) < CYCLE_ROUNDS - 1


def needs_pairing(steps: list[Record]) -> bool:
    """False where the emitter left nothing out, so that the ids already pair everything."""
    made: dict[str, bytes] = {}
    for step in steps:
        if step.kind == "model":
            for echo in step.prompt.echoes if step.prompt is not None else ():
                if echo.fresh and made.pop(echo.call_id, None) != step.lane:
                    return True
        elif step.kind != "agent":
            if not step.call_id or step.verdict.outcome == "unverified" or not (step.arguments or step.unread):
                return True
            made[step.call_id] = step.lane
    return bool(made)
