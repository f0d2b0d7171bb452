"""What each change does to a policy's state, and what it leaves in the history. No I/O."""

from typing import Final, NamedTuple

from msgspec.structs import replace

from loopwatch_core.errors import UsageError
from loopwatch_core.policies import DEFAULT, label
from loopwatch_processor import periods
from loopwatch_processor.learning.policies.rows import Action, Canary, PolicyChange, PolicyState, Result
from loopwatch_processor.learning.policies.sequential import CanaryTrial

_MOST_EARLIER: Final = 20

Made = tuple[PolicyState, list[PolicyChange]]


class Attribution(NamedTuple):
    at: int
    who: str
    why: str

    def on(self, state: PolicyState, number: int, action: Action, result: Result = "") -> PolicyChange:
        return PolicyChange(state.target, number, action, *self, result)


def start_canary(state: PolicyState, canary: Canary, signed: Attribution) -> Made:
    _refuse_if_current(state, canary.number)
    _refuse_if_on_trial(state)
    return replace(state, canary=canary), [signed.on(state, canary.number, "canary_started")]


def promote(state: PolicyState, number: int, overrides: bool, result: Result, signed: Attribution) -> Made:
    """`result` is that of its canary, if one is running."""
    _refuse_if_current(state, number)
    if state.canary is not None and state.canary.number != number:
        _refuse_if_on_trial(state)
    earlier = (*state.earlier, state.current)[-_MOST_EARLIER:]
    change = signed.on(state, number, "overridden" if overrides else "promoted", result)
    return PolicyState(state.target, number, earlier, signed.at), [change]


def roll_back(state: PolicyState, number: int | None, signed: Attribution) -> Made:
    """The newest change, or that version if it is in force. A canary cannot outlast the version it is compared with."""
    canary = state.canary
    stopped = [signed.on(state, canary.number, "rolled_back")] if canary else []
    if canary is not None and number in (None, canary.number):
        return replace(state, canary=None), stopped
    name, place = state.target.name, state.target.place
    if number not in (None, state.current):
        raise UsageError(
            f"{label(name, number or 0)} is not in force in {place}, which has {label(name, state.current)}."
        )
    if state.current == DEFAULT:
        raise UsageError(f"There is nothing to roll back: {name} has the default from the agent's code in {place}.")
    *earlier, previous = state.earlier or (DEFAULT,)
    made = [*stopped, signed.on(state, state.current, "rolled_back")]
    return PolicyState(state.target, previous, tuple(earlier), signed.at), made


def judge(state: PolicyState, canary: Canary, trial: CanaryTrial, now: int) -> Made:
    """Nothing happens if that canary has gone meanwhile, so of several replicas only one acts."""
    result, _ = trial.verdict()
    if state.canary != canary or (result != "worse" and now < canary.until):
        return state, []
    action: Action = "rolled_back" if result == "worse" else "canary_ended"
    return replace(state, canary=None), [Attribution(now, "", summary(trial)).on(state, canary.number, action, result)]


def expire(state: PolicyState, seen: PolicyState, has_helped: bool, now: int) -> Made:
    if state != seen:
        return state, []
    why = f"in force for {periods.length(now - state.since)}, and neither a gate nor a canary has shown that it helps"
    flags = [] if has_helped else [Attribution(now, "", why).on(state, state.current, "flagged")]
    return replace(state, expired=True), flags


def summary(trial: CanaryTrial) -> str:
    result, measure = trial.verdict()
    if measure is not None:
        counts = f"{measure.canary.bad} of {measure.canary.total} conversations were bad"
        others = f"{measure.current.bad} of {measure.current.total}"
        return f"significantly {result} on {measure.name}: {counts}, against {others}"
    if not trial.canary_conversations:
        return "no conversation has had it"
    unevaluated = ", none of them evaluated" if result == "not_evaluated" else ""
    return f"no significant difference in {trial.canary_conversations} of its conversations{unevaluated}"


def _refuse_if_current(state: PolicyState, number: int) -> None:
    if number == state.current:
        raise UsageError(f"{label(state.target.name, number)} is the current version in {state.target.place} already.")


def _refuse_if_on_trial(state: PolicyState) -> None:
    if state.canary is not None:
        running = label(state.target.name, state.canary.number)
        raise UsageError(f"A canary of {running} is running in {state.target.place}. Promote it or roll it back first.")
