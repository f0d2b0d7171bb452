"""The breakers of one invocation of one agent: which calls they stop, and when they open and close."""

from typing import Final, Literal

from msgspec import Struct, field

from loopwatch_core.bounded import put_bounded
from loopwatch_core.breakers import messages as advice
from loopwatch_core.checks.loops import ErrorStreaks, Repeats, Streak
from loopwatch_core.checks.progress import ProgressDetector
from loopwatch_core.config.tool_rules import Limits, Rules
from loopwatch_core.model.steps import Step
from loopwatch_core.outcome.tool_names import reads_as_look_up
from loopwatch_core.vocabulary import CALLERS_FAULTS

Cause = Literal["stuck_loop", "repeated_error", "failures", "turns", "tokens"]
TRIAL_AFTER: Final = 60 * 10**9  # nanoseconds for which a breaker stops a call, before it lets one try
_MAX_OPEN: Final = 128
_OUTAGES: Final = frozenset({"timeout", "unavailable", "rate_limited", "auth"})


class Trip(Struct, frozen=True, gc=False):
    """The opening of a breaker within a run: its cause, and what the model is told."""

    cause: Cause
    why: str  # made of names and verdicts alone, never of content
    next_step: str  # for the model
    at: int = 0  # nanoseconds. What began earlier is not stopped
    ends_run: bool = False
    farewell: str = ""  # for the user, where a blocked tool has ended the run

    def is_enforced(self, rules: Rules) -> bool:
        """Whether a trip that ends a run is enforced. A budget belongs to no tool, so it follows the default rule."""
        return bool(self.farewell or rules.default.block)


class _Open(Struct, frozen=True, gc=False):
    trip: Trip
    # What else closes it: any other call, one that may have changed something, or nothing.
    closed_by: Literal["any_call", "change", "nothing"]


class InvocationBreakers(Struct, gc=False):
    """One invocation of one agent, since the user last spoke."""

    repeats: Repeats
    errors: ErrorStreaks
    last_call: Step | None = None  # of the model
    attempted: str = ""  # id of a call since then that raised. Code that retries under it is not the model looping
    answered: bool = False  # the model asked for nothing, and no call has followed
    failures_running: int = 0
    progress: ProgressDetector = field(default_factory=ProgressDetector)
    open: dict[str, _Open] | None = None  # by `_tool` or `_call`
    blocked: dict[str, tuple[int, bytes]] | None = None  # by tool: in how many turns, and the last of them

    def count_blocked(self, call: Step) -> int:
        blocked = self.blocked = self.blocked or {}
        turn = (self.last_call or call).span_id  # calls side by side were asked for before the model knew
        count, last_turn = blocked.pop(call.name, (0, b""))
        put_bounded(blocked, call.name, (count + (turn != last_turn), turn), _MAX_OPEN)
        return blocked[call.name][0]


def _tool(call: Step) -> str:
    return f"{call.name}\n{call.breaker_key}"


def _call(name: str, arguments: int) -> str:
    return f"{name}\t{arguments}"


def _targets(call: Step) -> list[str]:
    arguments = call.arguments
    return [_tool(call), _call(call.name, arguments.digest)] if arguments and arguments.comparable else [_tool(call)]


def stopping(breakers: dict[str, _Open], call: Step) -> Trip | None:
    trips = (breakers[target].trip for target in _targets(call) if target in breakers)
    return next((trip for trip in trips if 0 <= call.start - trip.at < TRIAL_AFTER), None)


def update_breakers(invocation: InvocationBreakers, call: Step, rules: Rules) -> Trip | None:
    """Opens and closes the invocation's breakers after a call that ran."""
    if call.verdict.outcome == "paused":
        return None
    # Wording may mislead, so such a call is stopped only as any other is, once it repeats itself.
    failed, breakers = call.verdict.outcome == "failed" and not call.verdict.rests_on_wording, invocation.open or {}
    if not (failed or invocation.repeats.stuck):
        if invocation.blocked:
            invocation.blocked.pop(call.name, None)
        invocation.open = breakers and _left_open(breakers, call, rules)
        return None
    if breakers and stopping(breakers, call) is not None:  # it ran because breakers only observe
        return None
    opening = _opened_by_failure(invocation, call, rules.limits) if failed else {}
    opening = opening or _opened_by_loop(invocation, call)
    is_new = breakers.keys().isdisjoint(opening)
    for target, breaker in opening.items():
        put_bounded(breakers, target, breaker, _MAX_OPEN)
    invocation.open = breakers
    return next(iter(opening.values())).trip if opening and is_new else None


def _left_open(breakers: dict[str, _Open], call: Step, rules: Rules) -> dict[str, _Open]:
    is_fallback = any(rule.fallback == call.name for rule in rules.tools.values())
    only_looked = call.kind in ("retrieval", "memory_read") or reads_as_look_up(call.name)
    closing = ("any_call",) if only_looked or is_fallback else ("any_call", "change")
    own = _targets(call)
    return {target: each for target, each in breakers.items() if target not in own and each.closed_by not in closing}


def _opened_by_loop(invocation: InvocationBreakers, call: Step) -> dict[str, _Open]:
    if not invocation.repeats.stuck:
        return {}
    breaker = _Open(Trip("stuck_loop", invocation.repeats.stuck, advice.USE_THE_RESULT, call.end), "any_call")
    return {_call(name, arguments): breaker for name, arguments, _ in invocation.repeats.cycle}


def _opened_by_failure(invocation: InvocationBreakers, call: Step, limits: Limits) -> dict[str, _Open]:
    streak, reason = invocation.errors.of(call), call.verdict.reason
    running = max(streak.failures, invocation.failures_running)
    cause: Cause
    if streak.same >= limits.trip_after_failures:
        cause = "stuck_loop" if invocation.repeats.stuck else "repeated_error"
        why = f"it failed ({reason}) in the same way {streak.same} times running"
    elif limits.trip_on_any_failures and running >= limits.trip_after_failures:
        cause, why = "failures", f"{running} calls running have failed"
    else:
        return {}
    if _is_the_tools_fault(call, streak, cause):
        trip = Trip(cause, why, advice.DO_WITHOUT.format(call.name), call.end)
        return {_tool(call): _Open(trip, "nothing" if reason in _OUTAGES else "change")}
    breaker = _Open(Trip(cause, why, advice.CHANGE_THE_CALL, call.end), "change")
    return {_call(call.name, arguments): breaker for arguments in streak.arguments}


def _is_the_tools_fault(call: Step, streak: Streak, cause: Cause) -> bool:
    """An unclear error may be the caller's, until other arguments have met it too."""
    reason = call.verdict.reason
    if reason in CALLERS_FAULTS:
        return False
    return reason in _OUTAGES or len(streak.arguments) != 1 or cause == "failures"
