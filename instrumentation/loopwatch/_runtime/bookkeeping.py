"""Writes that a framework makes around an agent's turn, such as saving the history after the answer."""

from loopwatch._runtime.calls import Call, begin_call


def begin_save(name: str, arguments: object) -> Call | None:
    """No model chose to make it, so it does not count as the agent going on after a failure."""
    call = begin_call("memory_write", name, arguments)
    if call is not None:
        call.step.inner = True
    return call
