"""What to do about a stored finding or an incident."""

from typing import Final, NamedTuple

from loopwatch_core.model.findings import cause_in
from loopwatch_processor.common.codes import finding_type, is_tag
from loopwatch_processor.compare.measures import TYPES
from loopwatch_processor.incidents.model import Incident
from loopwatch_processor.store.corrections import as_finding
from loopwatch_processor.store.rows import StoredFinding


class NextSteps(NamedTuple):
    cause: str
    check: str
    fix: str


_READ_THE_ERROR: Final = "Read the error in the first bad chain."
_COMPARE: Final = "Compare the first bad trace with an earlier one, and see what was released at that time."
_FAILED: Final = NextSteps(
    "The step, or something that it depends on, has started to fail.",
    _READ_THE_ERROR,
    "Roll back what changed, or mend what the step depends on.",
)
_DOWN: Final = NextSteps(
    "A service that the step calls is down, slow or out of reach.",
    "Look at that service's own health, from the moment this began.",
    "Restore the service that it calls, or fall back on another.",
)
_ASKED_AMISS: Final = NextSteps(
    "The model asks for the wrong thing, or the API behind the step has moved or changed.",
    "Compare the call's arguments in the first bad trace with those of an earlier one.",
    "Roll back the prompt, model or tool description that changed, or adapt the step to the API.",
)
_BY_REASON: Final = {
    **dict.fromkeys(("timeout", "unavailable"), _DOWN),
    **dict.fromkeys(("invalid_arguments", "not_found", "rejected"), _ASKED_AMISS),
    "rate_limited": NextSteps(
        "A quota has run out, or the traffic has outgrown it.",
        "Look at the provider's usage, and for a run that calls in a loop.",
        "Raise the quota, or retry with longer pauses.",
    ),
    "auth": NextSteps(
        "A key has expired, was rotated, or has lost a permission.",
        "Try the credential that this environment uses.",
        "Renew it, and restart the agents that hold the old one.",
    ),
    "parse_error": NextSteps(
        "What the step reads no longer has the format that it expects.",
        "Look at the raw reply of its dependency.",
        "Pin the upstream version, or adapt the parser.",
    ),
}
_CRASHED: Final = NextSteps(
    "An exception or a timeout ends the run, and no single call explains it.",
    "Find the last step of the first bad chain, and read the agent's log from that moment.",
    "Roll back what changed.",
)
_BY_MEASURE: Final = {
    "blocked": NextSteps(
        "A guardrail or a breaker stops calls that it used to let through.",
        "See the review queue and the breakers.",
        "Narrow the rule, or reset the breaker. If the blocks are right, accept this as normal.",
    ),
    "empty": NextSteps(
        "An index, a filter or a permission changed, or the step hides an outage behind an empty result.",
        "Repeat the first bad call by hand, with arguments that used to find something.",
        "Restore the data, and have the step raise when it could not look.",
    ),
    "delivery": NextSteps(
        "A failure is swallowed between the step and the agent that has to act on it.",
        "Follow the dashed arrow in the first bad chain.",
        "Let the error reach the agent, as an exception or as a result with a status.",
    ),
    "response": NextSteps(
        "The agent hears of the failure, and deals with it worse than it did.",
        "Read the error as the model saw it, and see whether the prompt or the model changed.",
        "Make the error say what to do next, or roll back the prompt or the model.",
    ),
    "trimmed": NextSteps(
        "A trim, a summary or a limit on length is new, or the results have outgrown it.",
        "Find the code that shortens results or history.",
        "Raise the limit of the code that shortens results, or have the step return less.",
    ),
    "skipped": NextSteps(
        "The agent no longer calls a step that nearly every run used to call.",
        "See whether the model is still offered it, and whether the prompt or an edge changed.",
        "Bring the step back. If it was removed on purpose, accept this as normal.",
    ),
    "missing_signals": NextSteps(
        "Spans are lost between the agent and the processor.",
        "Run `loopwatch doctor` where the agent runs, and look at any sampler or Collector on the way.",
        "Let whole traces through.",
    ),
    "slower": NextSteps(
        "The step, or something that it calls, takes far longer than it did.",
        "See where the time goes in the first bad trace.",
        "Mend the slow dependency, or roll back what changed.",
    ),
}
_OF_RESULTS: Final = NextSteps(
    "The step still reports success, but its results have changed: an upstream API, a cache or the step itself.",
    _COMPARE,
    "Pin the upstream version, or adapt the step. If the change is meant, accept it as normal.",
)
_OF_EFFORT: Final = NextSteps(
    "The agent needs more work for the same task, as after a change of prompt, model or results.",
    _COMPARE,
    "Roll back what changed. If the extra work is meant, accept it as normal.",
)


def message_of(stored: StoredFinding) -> str:
    """Without its rule, for where that is shown beside it."""
    return stored.message.removesuffix(f" (rule {stored.labels.rule})")


def failure_below(stored: StoredFinding) -> str:
    """What went wrong inside the finding's step, which hid it."""
    return cause_in(as_finding(stored))


def advice_on(incident: Incident, finding: StoredFinding | None, reason: str) -> NextSteps:
    """`finding` and `reason` are those of its step in the first bad chain."""
    measure = incident.measure
    code = incident.value if measure == "finding" else finding.labels.code if finding else ""
    is_a_failure = measure in ("failed", "reason", "run_state")
    if code and not is_tag(code) and (is_a_failure or measure in ("finding", "withheld", "delivery", "silent")):
        of_code = finding_type(code)
        if code == "FDB-003" and is_a_failure:  # it is broken, and hides that too
            broken = _BY_REASON.get(reason, _FAILED)
            cause = f"{broken.cause} The step hides that from the agent."
            return NextSteps(cause, broken.check, f"{broken.fix} Have the step raise, or set its error flag.")
        return NextSteps(of_code.cause, of_code.check, of_code.fix)
    if is_a_failure:
        return _CRASHED if incident.kind in ("", "agent") else _BY_REASON.get(reason, _FAILED)
    family = TYPES[measure].family if measure in TYPES else ""
    general = _OF_RESULTS if family == "results" else _BY_MEASURE["delivery"] if family == "loop" else _OF_EFFORT
    return _BY_MEASURE.get(measure, general)
