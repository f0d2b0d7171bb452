"""A tool that this process runs for another, and the verdict that goes back with its result.

The caller's own step takes the verdict and makes the signal. The processor merges the two spans into one call.
"""

from typing import Annotated, Any, Final

import msgspec
from msgspec import Meta, Struct

from loopwatch._faults import guarded, log
from loopwatch._runtime import remote
from loopwatch._runtime import session as sessions
from loopwatch._runtime.runs import spans
from loopwatch._runtime.runs.fast_path import read_arguments
from loopwatch._runtime.steps.calls import Call
from loopwatch_core.outcome.dependencies import Cause
from loopwatch_core.outcome.verdicts import Verdict
from loopwatch_core.vocabulary import Outcome, Reason

_UNTOLD_CAUSE: Final = "a failure in its server"


class _Told(Struct, omit_defaults=True):
    """A verdict on its way. It may come from any server, so each field is a known word or is short and plain."""

    outcome: Outcome
    reason: Reason | None = None
    silent: bool = False
    rule: Annotated[str, Meta(pattern=r"\A[\w.]{0,64}\Z")] = ""
    code: Annotated[str, Meta(pattern=r"\A[\w.-]{1,64}\Z")] | None = None
    cause: Cause | None = None


@guarded
def begin_served(name: object, arguments: object, parent: object, call_id: object) -> Call | None:
    """Call it outside any step. `call_id` is text, if only "", where the caller has a step that takes the verdict."""
    session = sessions.active()
    if session is None or session.observers or not isinstance(name, str):  # a drill acts on the caller's step
        return None
    with remote.continuing({"traceparent": parent} if isinstance(parent, str) else {}):
        call = Call(session, "tool", name, None, None)
    call.run.is_served = True
    call.run.is_awaited = isinstance(call_id, str) and call.run.origin is not None
    call.start_call(spans.as_name(call_id) if call.run.is_awaited else "", read_arguments(arguments))
    if session.captures_content:
        spans.add_arguments(call.span, arguments)
    return call


def verdict_for_caller(call: Call, is_trusted: bool) -> dict[str, Any] | None:
    """Of a call that has ended. Anyone may ask, so only a trusted caller hears of hosts, files and exceptions."""
    if not call.run.is_awaited or call.run.session.settings.propagate_to in ((), ("none",)):
        return None
    verdict, cause = call.step.verdict, call.step.cause
    if cause is not None and not is_trusted:
        cause = msgspec.structs.replace(cause, text=_UNTOLD_CAUSE)
    code = verdict.code if is_trusted else None
    told: dict[str, Any] = msgspec.to_builtins(
        _Told(verdict.outcome, verdict.reason, verdict.silent, verdict.rule, code, cause)
    )
    return told


def take_verdict(call: Call, given: object) -> None:
    """With None, as the server gave none, that of an earlier attempt no longer holds."""
    call.told = None
    if given is None:
        return
    try:
        told = msgspec.convert(given, _Told)
    except msgspec.ValidationError:
        log.debug("loopwatch: the verdict that a server gave on %s cannot be read", call.step.name)
        return
    cause = told.cause and msgspec.structs.replace(
        told.cause, text="".join(filter(str.isprintable, spans.as_name(told.cause.text)))
    )
    call.told = Verdict(told.outcome, told.reason, told.silent, told.code, told.rule), cause
