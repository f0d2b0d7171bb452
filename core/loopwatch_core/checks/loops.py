"""Stuck loops (FDB-010) and repeated errors (FDB-011), within one invocation of one agent."""

from collections.abc import Sequence
from typing import Final

from msgspec import Struct

from loopwatch_core.config.tool_rules import Limits, Rules
from loopwatch_core.model.findings import describe_failure
from loopwatch_core.model.steps import Finding, Step
from loopwatch_core.text.fingerprints import digest, error_digest

LONGEST_CYCLE: Final = 4
CYCLE_ROUNDS: Final = 3
_MAX_TOOLS: Final = 64
_MAX_ARGUMENTS: Final = 16

# The tool's name, and digests of the arguments and of the result.
Move = tuple[str, int, int]


def may_fire(steps: Sequence[Step], rules: Rules) -> bool:
    """A loop needs results that recur, or several failures or handoffs, which may have no result."""
    rounds = min(CYCLE_ROUNDS, rules.limits.trip_after_repeats)
    digests = [step.result.digest for step in steps if step.result is not None]
    if len(digests) - len(set(digests)) >= rounds - 1:
        return True
    others = [step for step in steps if step.verdict.outcome == "failed" or step.kind == "handoff"]
    return len(others) >= min(rounds, rules.limits.trip_after_failures)


def result_digest(step: Step) -> int | None:
    """The same for the same result, or None where that cannot be told."""
    result = step.result
    if step.verdict.outcome in ("ok", "empty"):
        return result.digest if result is not None and result.comparable else None
    if step.verdict.outcome == "failed":
        raised = step.raised
        if raised is not None and (raised.message or result is None):
            return error_digest(f"{raised.type}: {raised.message}")
        if result is None:
            return digest(f"{step.verdict.reason} {step.verdict.code}") if step.is_plain_code else None
        # An exit code or a status alone is no error's identity: the output around it counts too.
        return error_digest(result.excerpt) if result.comparable else None
    return None


def move_of(step: Step) -> Move | None:
    if step.kind == "handoff":
        return f"{step.agent} → {step.name}", 0, 0
    arguments = step.arguments
    if arguments is None or not arguments.comparable:
        return None
    outcome = result_digest(step)
    return None if outcome is None else (step.name, arguments.digest, outcome)


class Repeats(Struct, gc=False):
    """Reports each loop once, on the call that makes it one."""

    recent: list[Move] = []
    reported: bool = False
    running: int = 0  # how often the last move has been made
    stuck: str = ""  # what the loop is, if the last move went round one
    period: int = 1

    @property
    def cycle(self) -> list[Move]:
        return self.recent[-self.period :]

    def observe(self, step: Step, move: Move | None, limits: Limits) -> Finding | None:
        recent, self.stuck = self.recent, ""
        if move is None:
            recent.clear()
            return None
        is_new = move not in recent[-LONGEST_CYCLE:]
        self.running = 1 if is_new or move != recent[-1] else self.running + 1
        recent.append(move)
        if len(recent) > LONGEST_CYCLE * CYCLE_ROUNDS:
            del recent[0]
        if is_new:
            self.reported = False
            return None
        self.stuck = self._same_call(step, limits) or self._cycle()
        if not self.stuck or self.reported:
            return None
        self.reported = True
        return Finding("FDB-010", step, self.stuck)

    def note_progress(self, move: Move) -> None:
        """Something done between two moves. It breaks a cycle unless it is the same each time round."""
        self.recent = [*self.recent[1 - LONGEST_CYCLE * CYCLE_ROUNDS :], move]

    def _same_call(self, step: Step, limits: Limits) -> str:
        failed = step.verdict.outcome == "failed"
        if self.running < (limits.trip_after_failures if failed else limits.trip_after_repeats):
            return ""
        self.period, ending = 1, "failure" if failed else "result"
        return f"{step.agent} made the same {step.name} call {self.running} times running, with the same {ending}"

    def _cycle(self) -> str:
        for length in range(2, LONGEST_CYCLE + 1):
            cycle = self.recent[-length:]
            if len(set(cycle)) > 1 and self.recent[-length * CYCLE_ROUNDS :] == cycle * CYCLE_ROUNDS:
                self.period, names = length, ", ".join(name for name, _, _ in cycle)
                return f"a cycle ({names}) went round {CYCLE_ROUNDS} times with the same results"
        return ""


class Streak(Struct, gc=False):
    """One tool's failures running."""

    failures: int = 0
    error: int | None = None  # the last one's digest
    same: int = 0  # how many of them have had that error
    arguments: list[int] = []  # digests of those calls' arguments


class ErrorStreaks(Struct, gc=False):
    """Calls to other tools do not break a tool's streak. Any other result of its own does."""

    by_tool: dict[str, Streak] = {}

    def of(self, step: Step) -> Streak:
        return self.by_tool.get(step.name + step.breaker_key) or Streak()

    def observe(self, step: Step, limits: Limits) -> Finding | None:
        streak = self.by_tool.pop(step.name + step.breaker_key, None) or Streak()
        if step.verdict.outcome != "failed" or len(self.by_tool) >= _MAX_TOOLS:
            return None
        self.by_tool[step.name + step.breaker_key] = streak
        error, arguments = result_digest(step), step.arguments
        if error is None or error != streak.error:
            streak.error, streak.same, streak.arguments = error, 0, []
        streak.failures += 1
        streak.same += 1
        if arguments is not None and arguments.comparable and arguments.digest not in streak.arguments:
            streak.arguments = [*streak.arguments[1 - _MAX_ARGUMENTS :], arguments.digest]
        if streak.same != limits.trip_after_failures:
            return None
        return Finding("FDB-011", step, f"{describe_failure(step)} in the same way {streak.same} times running")
