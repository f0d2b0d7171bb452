"""The breakers of the runs in one trace: what trips them, and which calls they then stop.

Ask `meets` before a step, and tell `observe` of it afterwards. The agent does that live, and the processor over spans.
The only clock is the steps' own times.
"""

from typing import Final

from msgspec import Struct

from loopwatch_core.bounded import put_bounded
from loopwatch_core.breakers import messages as advice
from loopwatch_core.breakers.invocation import InvocationBreakers, Trip, stopping, update_breakers
from loopwatch_core.checks.budgets import Spending, feedback_share, has_budget
from loopwatch_core.checks.loops import ErrorStreaks, Repeats, move_of
from loopwatch_core.config.tool_rules import Limits, Rules
from loopwatch_core.model.steps import Finding, Step
from loopwatch_core.outcome.tool_names import FINAL_ANSWERS
from loopwatch_core.text.fingerprints import digest
from loopwatch_core.vocabulary import ACTIONS

MAX_INVOCATIONS: Final = 256


class RunBreakers(Struct):
    """The breakers and budgets of the runs in one trace."""

    invocations: dict[bytes, InvocationBreakers] = {}
    handoffs: Repeats | None = None  # every agent's moves since the first handoff
    spending: dict[bytes, Spending] = {}  # by run, where there is a budget
    ended: dict[bytes, Trip] = {}  # runs that are to go no further
    has_tripped: bool = False

    def meets(self, step: Step, rules: Rules) -> Trip | None:
        """The open breaker that would stop a step which is about to begin. It changes nothing."""
        if step.kind == "model":
            return self._meets_model(step, rules.limits) if self.ended or self.spending else None
        if not self.has_tripped or step.kind not in ACTIONS or step.inner or step.name in FINAL_ANSWERS:
            return None
        invocation, ending = self.invocations.get(step.invocation), self.ended.get(step.run)
        # The calls that a model asked for within the budget still run.
        asker = (
            invocation.last_call
            if ending and ending.cause == "tokens" and invocation and invocation.last_call
            else step
        )
        own = stopping(invocation.open, step) if invocation is not None and invocation.open else None
        if ending is None or asker.start < ending.at:
            return own
        return ending if own is None or ending.is_enforced(rules) else own

    def observe(self, step: Step, rules: Rules, findings: list[Finding]) -> Trip | None:
        """Takes a step that has ended, adds what it shows to `findings`, and gives the trip if it caused one."""
        if step.kind == "model":
            trip = self._observe_model(step, rules.limits, findings)
        elif (step.kind in ACTIONS or step.kind == "handoff") and step.name not in FINAL_ANSWERS:
            trip = self._observe_call(step, rules, findings)
        else:
            return None
        if trip is not None:
            self.has_tripped = True
            if trip.ends_run:
                self.end(step.run, trip)
        return trip

    def count_blocked(self, call: Step) -> int:
        """Notes that a breaker of any level stopped the call, and says in how many turns its tool has been stopped."""
        return self.invocation(call.invocation).count_blocked(call)

    def end(self, run: bytes, trip: Trip) -> None:
        self.has_tripped = True
        put_bounded(self.ended, run, trip, MAX_INVOCATIONS)

    def invocation(self, key: bytes) -> InvocationBreakers:
        if (invocation := self.invocations.get(key)) is None:
            put_bounded(
                self.invocations, key, invocation := InvocationBreakers(Repeats(), ErrorStreaks()), MAX_INVOCATIONS
            )
        return invocation

    # Model calls

    def _meets_model(self, call: Step, limits: Limits) -> Trip | None:
        if _resumes_chat(call, self.invocations.get(call.invocation)):
            return None
        if (ending := self.ended.get(call.run)) is not None:
            return ending if call.start >= ending.at else None
        spent = self.spending.get(call.run)
        return _out_of_turns(call, limits) if spent is not None and spent.is_out_of_turns(limits) else None

    def _observe_model(self, call: Step, limits: Limits, findings: list[Finding]) -> Trip | None:
        invocation, prompt, reply = (
            self.invocations.get(call.invocation) or self.invocation(call.invocation),
            call.prompt,
            call.reply,
        )
        if prompt is None and call.verdict.outcome == "failed":
            return None
        if invocation.answered and (prompt is None or prompt.ends_with_user):  # a new user turn starts afresh
            if _resumes_chat(call, invocation):
                self.spending.pop(call.run, None)
                self.ended.pop(call.run, None)
            invocation = self.invocations[call.invocation] = InvocationBreakers(Repeats(), ErrorStreaks())
            self.handoffs = None
        invocation.last_call, invocation.attempted = call, ""
        invocation.answered = reply is not None and not reply.requests
        if self.handoffs is not None and reply is not None and reply.answer:
            self.handoffs.note_progress((call.agent, 0, digest(reply.answer)))
        return self._spend(call, limits, findings) if has_budget(limits) and call.run not in self.ended else None

    def _spend(self, call: Step, limits: Limits, findings: list[Finding]) -> Trip | None:
        if (spent := self.spending.get(call.run)) is None:
            put_bounded(self.spending, call.run, spent := Spending(), MAX_INVOCATIONS)
        trip = _out_of_turns(call, limits) if spent.is_out_of_turns(limits) else None
        spent.turns += 1
        spent.tokens += call.tokens
        if trip is None and spent.is_out_of_tokens(limits):
            why = f"the run has used {spent.tokens} tokens, and its budget is {limits.max_tokens}"
            trip = Trip("tokens", why, advice.STOP, call.end, ends_run=True)
        if trip is not None:
            findings.append(Finding("FDB-013", call, trip.why))
        elif (most := limits.max_feedback_share) and call.prompt is not None and not spent.crowded:
            share = feedback_share(call.prompt)
            spent.crowded = share > most
            if spent.crowded:
                crowded = (
                    f"failed results are {share:.0%} of the prompt of {call.agent}, and their budget is {most:.0%}"
                )
                findings.append(Finding("FDB-013", call, crowded))
        return trip

    # Calls

    def _observe_call(self, call: Step, rules: Rules, findings: list[Finding]) -> Trip | None:
        invocation, verdict = self.invocations.get(call.invocation) or self.invocation(call.invocation), call.verdict
        is_retry = bool(call.call_id) and call.call_id == invocation.attempted
        invocation.answered, invocation.attempted = False, call.call_id if call.raised is not None else ""
        if call.inner or is_retry or verdict.reason == "breaker_open":
            return None
        if call.kind == "handoff":
            return self._observe_handoff(call, rules.limits, findings)
        self._look_for_loops(call, invocation, rules, findings)
        failed = verdict.outcome == "failed"
        if not (
            failed or invocation.errors.by_tool or invocation.repeats.stuck or invocation.open or invocation.blocked
        ):
            return None
        if (repeated := invocation.errors.observe(call, rules.limits)) is not None:
            findings.append(repeated)
        invocation.failures_running = invocation.failures_running + 1 if failed else 0
        return update_breakers(invocation, call, rules)

    def _look_for_loops(
        self, call: Step, invocation: InvocationBreakers, rules: Rules, findings: list[Finding]
    ) -> None:
        failed = call.verdict.outcome == "failed"
        is_polled = rules.tools and rules.for_tool(call.name).polling and not failed
        move = None if is_polled else move_of(call)
        if not (failed or is_polled):
            turn = invocation.last_call.span_id if invocation.last_call is not None else b""
            if (standstill := invocation.progress.observe(call, turn, rules.limits.trip_after_repeats)) is not None:
                findings.append(standstill)
        if self.handoffs is not None:  # so that work between two handoffs counts as progress
            self.handoffs.note_progress(move or (call.name, call.start, call.end))
        if (loop := invocation.repeats.observe(call, move, rules.limits)) is not None:
            findings.append(loop)

    def _observe_handoff(self, call: Step, limits: Limits, findings: list[Finding]) -> Trip | None:
        """Agents that pass a run round in a circle make no call that could be stopped, so it is the run that ends."""
        self.handoffs = self.handoffs or Repeats()
        if (loop := self.handoffs.observe(call, move_of(call), limits)) is None:
            return None
        findings.append(loop)
        return None if call.run in self.ended else Trip("stuck_loop", loop.message, advice.STOP, call.end, True)


def _resumes_chat(call: Step, invocation: InvocationBreakers | None) -> bool:
    """Whether the user has spoken again to the run's outermost agent. An inner agent's prompts only look like that."""
    prompt = call.prompt
    is_outermost = invocation is not None and invocation.answered and call.invocation == call.run
    return is_outermost and prompt is not None and prompt.ends_with_user and prompt.has_history


def _out_of_turns(call: Step, limits: Limits) -> Trip:
    why = f"the run has used its budget of {limits.max_turns} model calls"
    return Trip("turns", why, advice.STOP, call.start, ends_run=True)
