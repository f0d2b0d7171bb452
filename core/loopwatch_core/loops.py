"""Stuck loops (FDB-010) and repeated errors (FDB-011), within one invocation of one agent."""

from typing import Final

from msgspec import Struct

from loopwatch_core.findings import describe_failure
from loopwatch_core.fingerprints import digest, error_digest
from loopwatch_core.steps import Finding, Step

FAILURES_RUNNING: Final = 3
SUCCESSES_RUNNING: Final = 5
LONGEST_CYCLE: Final = 4
CYCLE_ROUNDS: Final = 3
_MAX_TOOLS: Final = 64

# The tool's name, and digests of the arguments and of the result.
Move = tuple[str, int, int]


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
            return digest(f"{step.verdict.reason} {step.verdict.code}") if step.probe else None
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

    def observe(self, step: Step, move: Move | None) -> Finding | None:
        recent = self.recent
        if move is None:
            recent.clear()
            return None
        is_new = move not in recent[-LONGEST_CYCLE:]
        recent.append(move)
        if len(recent) > LONGEST_CYCLE * CYCLE_ROUNDS:
            del recent[0]
        if is_new:
            self.reported = False
            return None
        message = self._same_call(step) or self._cycle()
        if message is None or self.reported:
            return None
        self.reported = True
        return Finding("FDB-010", step, message)

    def note_progress(self, move: Move) -> None:
        """Something done between two moves. It breaks a cycle unless it is the same each time round."""
        self.recent = [*self.recent[1 - LONGEST_CYCLE * CYCLE_ROUNDS :], move]

    def _same_call(self, step: Step) -> str | None:
        failed = step.verdict.outcome == "failed"
        times = FAILURES_RUNNING if failed else SUCCESSES_RUNNING
        if self.recent[-times:] != self.recent[-1:] * times:
            return None
        ending = "failure" if failed else "result"
        return f"{step.agent} made the same {step.name} call {times} times running, with the same {ending}"

    def _cycle(self) -> str | None:
        for length in range(2, LONGEST_CYCLE + 1):
            cycle = self.recent[-length:]
            if len(set(cycle)) > 1 and self.recent[-length * CYCLE_ROUNDS :] == cycle * CYCLE_ROUNDS:
                names = ", ".join(name for name, _, _ in cycle)
                return f"a cycle ({names}) went round {CYCLE_ROUNDS} times with the same results"
        return None


class ErrorStreaks(Struct, gc=False):
    """Calls to other tools do not break a tool's streak. Any other result of its own does."""

    by_tool: dict[str, tuple[int, int]] = {}

    def observe(self, step: Step) -> Finding | None:
        if step.verdict.outcome != "failed":
            self.by_tool.pop(step.name, None)
            return None
        error = result_digest(step)
        last_error, count = self.by_tool.pop(step.name, (None, 0))
        if error is None or len(self.by_tool) >= _MAX_TOOLS:
            return None
        count = count + 1 if error == last_error else 1
        self.by_tool[step.name] = error, count
        if count != FAILURES_RUNNING:
            return None
        return Finding("FDB-011", step, f"{describe_failure(step)} in the same way {count} times running")
