"""A drill's results, as text and as JSON."""

from collections.abc import Sequence
from typing import Any, Final

from loopwatch_processor.common.terminal import plain, table
from loopwatch_processor.tools.drill.results import CODES, DrillResult

_WORDS: Final = {True: "yes", False: "NO", None: "unknown"}
_ALERTS: Final = {"fired": "fired", "silent": "NO", "left_over": "unknown", None: "-"}
_NAMES_SHOWN: Final = 12

_UNDELIVERED: Final = {
    "stripped": "The model got the result with the failure cut out of it. Trim the data, and keep the status.",
    "misrouted": "It went to another agent than the one that has to act.",
    "dropped": "The result was removed, and the model got nothing that says so.",
    "lost": "The agent went on with no sign of it. Pass it on in the result, or with loopwatch.pinned().",
    "unknown": "No later prompt was seen that could have held it.",
}
_UNANSWERED: Final = {
    "ignored": "The model was told, and answered as if nothing had failed.",
    "repeated": "The model was told, and only made the same call again.",
    "continued": "The model went on to other calls and admitted nothing. If one made up for it, declare that tool as "
    "its `fallback`.",
    "unknown": "The model was told, and no answer was seen that shows what it made of that.",
}


def as_json(results: Sequence[DrillResult], requirement: str, is_met: bool) -> dict[str, Any]:
    verdict = {"passed": is_met and _were_acted_on(results), "require": requirement, "requirement_met": is_met}
    return {"schema": 1, **verdict, "faults": list(map(as_object, results))}


def _were_acted_on(results: Sequence[DrillResult]) -> bool:
    return all(result.meets("acted") for result in results if result.calls)


def as_object(result: DrillResult) -> dict[str, Any]:
    return {
        "fault": result.fault.name,
        "step": result.step or result.fault.target or None,
        "injected": result.calls,
        "noticed": result.noticed,
        "delivered": result.delivered,
        "acted": result.acted,
        "delivery": result.delivery,
        "response": result.response,
        "findings": result.findings,
        "trace_id": result.trace_id or None,
        "program": result.ending.state,
        "exit_code": result.ending.exit_code,
        "alert": result.alert,
        "other_alerts": result.other_alerts,
        "notes": notes_on(result),
    }


def as_text(results: Sequence[DrillResult]) -> str:
    columns = 7 if any(result.alert for result in results) else 6
    rows = [("FAULT", "STEP", "NOTICED", "DELIVERED", "ACTED ON", "FINDINGS", "ALERT"), *map(_row, results)]
    lines = table([row[:columns] for row in rows], "<" * columns)
    notes = [plain(f"{result.fault.name}: {note}") for result in results for note in notes_on(result)]
    return "\n".join([*lines, *([""] if notes else []), *notes]) + "\n"


def last_line(results: Sequence[DrillResult], requirement: str, is_met: bool) -> str:
    injected = [result for result in results if result.calls]
    if not injected:
        return "Failed: no fault was injected."
    counts = (sum(bool(getattr(each, stage)) for each in injected) for stage in ("noticed", "delivered", "acted"))
    tally = "{} injected, {} noticed, {} delivered, {} acted on.".format(len(injected), *counts)
    if is_met and not _were_acted_on(results):
        return (
            f"Not acted on: {tally} Only `{requirement}` is required, so it exits with 0. To fail, add --require acted."
        )
    return f"{'Passed' if is_met else 'Failed'}: {tally}"


def _row(result: DrillResult) -> tuple[str, ...]:
    if not result.calls:
        return result.fault.name, "(not injected)", "-", "-", "-", "-", "-"
    stages = (_WORDS[stage] for stage in (result.noticed, result.delivered, result.acted))
    return result.fault.name, plain(result.step, 60), *stages, " ".join(result.findings) or "-", _ALERTS[result.alert]


def notes_on(result: DrillResult) -> list[str]:
    notes = _on_the_fault(result) if result.calls else _on_finding_no_place(result), _on_the_program(result)
    return [note for note in (*notes, *_on_alerts(result)) if note]


def _on_the_fault(result: DrillResult) -> str:
    if not result.outcome:
        return "The program was gone before the call was reported."
    if not result.noticed:
        cure = "Give it a return annotation, or set `none_is: failed`." if result.fault.name == "tool-null" else ""
        cure = cure or "Something around it hides the failure, or a rule in the settings does."
        return f"{result.step} was judged `{result.outcome}`, so no finding or alert would show this. {cure}"
    if result.delivered:
        return _UNANSWERED.get(result.response, "")
    if result.fault.name == "tool-empty" and result.delivery == "unknown":
        return "An empty result is followed only if `routes` names an agent that has to hear of it."
    return _UNDELIVERED.get(result.delivery, "It left the prompt while it was still unresolved.")


def _on_finding_no_place(result: DrillResult) -> str:
    fault = result.fault
    if not result.requests:
        return "Nowhere to inject it: no step was seen. `loopwatch doctor` shows what is instrumented."
    wanted = "memory write" if fault.is_for_memory else "tool call"
    names = [met.name for met in result.met if (met.kind == "memory_write") == fault.is_for_memory]
    listed = ", ".join(names[:_NAMES_SHOWN]) + (", …" if len(names) > _NAMES_SHOWN else "")
    if not names:
        return f"Nowhere to inject it: no {wanted} was seen."
    if fault.target and fault.target not in names:
        return f"Nowhere to inject it: no {wanted} is named {fault.target}. Those seen: {listed}."
    name, kind = fault.target or names[0], "memory_write" if fault.is_for_memory else "tool"
    declare = f"declare its function with @loopwatch.{kind} or LOOPWATCH_WATCH=MODULE:FUNCTION={kind}"
    otherwise = "try another fault" if fault.target else f"name the step: --fault {fault.name}:{name}"
    cure = f"If your own code calls {name}, {declare}. Otherwise {otherwise}."
    return f"Nowhere to inject it: {fault.target or listed} did not take it. {cure}"


def _on_the_program(result: DrillResult) -> str:
    state, status = result.ending
    if state == "hung":
        return "The program hung: it was still running at the time limit, and was stopped."
    if state == "finished":
        return ""
    how = f"exit code {status}" if status and status > 0 else f"signal {-status}" if status else "an exception"
    return f"The program crashed, with {how}" + ("." if result.calls else ", though no fault had been injected.")


def _on_alerts(result: DrillResult) -> list[str]:
    notes = []
    if result.alert == "silent":
        notes.append(f"No alert fired in time for {alert_code(result)} on {result.step} of {result.service}.")
    elif result.alert == "left_over":
        notes.append("Its alert was firing before this drill and did not clear in time, so it proves nothing.")
    return notes + ([f"Also fired: {', '.join(result.other_alerts)}."] if result.other_alerts else [])


def alert_code(result: DrillResult) -> str:
    """The fault's own finding, unless the agent has made another failure of it."""
    code = CODES[result.fault.name]
    return code if code in result.findings else result.findings[0]
