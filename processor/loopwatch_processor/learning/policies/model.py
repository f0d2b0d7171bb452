"""A policy's versions and state, and what each change does to the state and leaves in the history.

This module does no I/O. Times are in nanoseconds.
"""

from typing import Final, Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from loopwatch_core.errors import UsageError
from loopwatch_core.shared.policies import DEFAULT, label
from loopwatch_processor.common import periods
from loopwatch_processor.learning.policies.trial import CanaryTrial, Result

Action = Literal["added", "canary_started", "canary_ended", "promoted", "overridden", "rolled_back", "flagged"]
# What a canary had shown when it stopped. `no_difference` also covers too little evidence of one.


class PolicyTarget(NamedTuple):
    """A policy, in the agents of one service and environment."""

    service: str
    environment: str
    name: str

    @property
    def place(self) -> str:
        return f"{self.service} ({self.environment})"


class PolicyVersion(Struct, frozen=True, kw_only=True):
    name: str
    number: int
    value: str
    is_json: bool
    service: str  # that it was added for
    environment: str
    at: int
    who: str
    why: str
    answers: str = ""  # a proposal's id or a trace id
    signal_at: int = 0  # of the first signal there


class Canary(Struct, frozen=True):
    number: int
    share: float
    began: int
    until: int

    @property
    def salt(self) -> str:
        return f"{self.number}:{self.began}"


class PolicyState(Struct, frozen=True):
    target: PolicyTarget
    current: int = DEFAULT
    earlier: tuple[int, ...] = ()  # what rollbacks go back to, the next one last
    since: int = 0
    expired: bool = False
    canary: Canary | None = None


class PolicyChange(Struct, frozen=True):
    """One entry in a policy's history."""

    target: PolicyTarget
    number: int
    action: Action
    at: int
    who: str  # empty for the processor
    why: str
    result: Result = ""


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
        unit = "conversations" if measure.evidence is None else "runs"
        counts = f"{measure.canary.bad} of {measure.canary.total} {unit} were bad"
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
