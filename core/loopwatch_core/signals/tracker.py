"""Takes one trace's steps in order, and makes signals and findings of them, in bounded memory.

Calls go in by their start, and agents by their end. The agent feeds it live, and the processor from spans.
"""

from operator import attrgetter
from typing import Final

from msgspec import Struct, field

from loopwatch_core.breakers.invocation import Trip
from loopwatch_core.breakers.run import MAX_LANES, RunBreakers
from loopwatch_core.config.tool_rules import Rules
from loopwatch_core.model.findings import findings_of_signal
from loopwatch_core.model.prompts import Prompt
from loopwatch_core.model.steps import Finding, Signal, Step
from loopwatch_core.outcome.tool_names import FINAL_ANSWERS
from loopwatch_core.signals.trail import SignalTrail
from loopwatch_core.vocabulary import ACTIONS

MAX_WATCHES: Final = 128
MAX_PARALLEL_FAILURES: Final = 512  # that wait for one prompt
# An agent that has gone on this long without coming back to a failure has `continued`. Nanoseconds.
MOVED_ON_AFTER: Final = 300 * 10**9

_delivery = attrgetter("delivery")
_call_id = attrgetter("step.call_id")


class Resolved(Struct):
    """Where a tracker puts what it has decided."""

    signals: list[Signal] = []
    findings: list[Finding] = []


class Tracker(Struct):
    watches: list[SignalTrail] = []
    unechoed: dict[str, Step] = {}  # good results by call id. Nearly all are in the next prompt, and need no watch
    probed: set[str] = set()
    breakers: RunBreakers = field(default_factory=RunBreakers)

    def observe(self, step: Step, rules: Rules, out: Resolved) -> Trip | None:
        """Gives the trip, if the step tripped a run's breaker."""
        kind = step.kind
        if len(self.watches) > MAX_WATCHES and kind == "tool" and not self._concerns_a_watch(step):
            return self._observe_in_a_crowd(step, rules, out)
        if kind == "model":
            if self.unechoed or self.watches:
                self._observe_model(step, rules)
        elif kind in ACTIONS or kind == "handoff":
            self._observe_call(step, rules)
        elif kind == "agent":
            self._observe_agent(step, rules)
        elif step.explicit:
            self._watch(step, step.agent, step.lane, rules)
        trip = self.breakers.observe(step, rules, out.findings)
        if self.watches:
            self._release_settled(step.end, out)
        return trip

    def finish(self, complete: bool, out: Resolved) -> None:
        """`complete` is False after a timeout or an eviction: what was not seen may still have happened."""
        for watch in self.watches:
            # A node that is never probed may well have run.
            watch.blind |= watch.step.probe and watch.addressee not in self.probed
            _resolve(watch, complete, out, is_cut_short=not complete)
        self.watches = []

    def lose_sight(self, out: Resolved) -> None:
        """Steps are missing here, so nothing that follows can be joined to what went before."""
        self.finish(False, out)
        self.unechoed, self.breakers.lanes, self.breakers.handoffs = {}, {}, None

    def see_guardrail(self, guardrail: Step, call: Step | None, out: Resolved) -> None:
        """A guardrail did not pass the result of `call` on as it was. None stands for any result that is on its way."""
        if call is not None and not any(watch.step is call for watch in self.watches):
            if call.verdict.outcome not in ("ok", "empty") or (call.call_id and call.call_id not in self.unechoed):
                return  # it has been in a prompt already, or is settled
            self.unechoed.pop(call.call_id, None)
            self.watches.append(SignalTrail(call, call.agent, call.lane, is_signal=False))
        elif call is None:
            self._watch_unechoed(None)
        for watch in self.watches:
            if watch.delivery is None and (call is None or watch.step is call):
                watch.see_guardrail(guardrail, call is not None)
        self._release_settled(guardrail.end, out)

    def _concerns_a_watch(self, call: Step) -> bool:
        if call.probe or call.verdict.outcome == "blocked" or call.blocked_by or any(map(_delivery, self.watches)):
            return True
        return bool(call.call_id) and call.call_id in map(_call_id, self.watches)

    def _observe_in_a_crowd(self, call: Step, rules: Rules, out: Resolved) -> Trip | None:
        """Hundreds of failures wait for a prompt. Going through them for each call would take most of the time."""
        waiting, self.watches = self.watches, []
        self._observe_call(call, rules)
        waiting += self.watches
        self.watches = waiting
        if len(waiting) > MAX_PARALLEL_FAILURES:
            _resolve(waiting.pop(0), False, out)
        return self.breakers.observe(call, rules, out.findings)

    def _watch_unechoed(self, prompt: Prompt | None) -> None:
        unechoed = self.unechoed
        for echo in prompt.echoes if prompt is not None else ():
            if echo.call_id in unechoed:
                result = unechoed[echo.call_id].result
                if result is not None and result.digest == echo.reading.digest and echo.fresh:
                    del unechoed[echo.call_id]
        if unechoed:
            self.watches += (SignalTrail(step, step.agent, step.lane, is_signal=False) for step in unechoed.values())
            unechoed.clear()

    def _observe_model(self, call: Step, rules: Rules) -> None:
        lane, prompt = self.breakers.lane(call.lane), call.prompt
        if prompt is None and call.verdict.outcome == "failed":
            return
        if self.unechoed:
            self._watch_unechoed(prompt)
        for watch in self.watches:
            if watch.delivery is None:
                watch.see_prompt(call, rules.for_tool(watch.step.name), _shows_all_news(prompt, lane.last_call))
            elif watch.lane == call.lane and prompt is not None:
                watch.see_later_prompt(prompt)
            if watch.is_signal and watch.delivery == "delivered" and watch.lane == call.lane:
                watch.see_reply(call)
                watch.escalated |= call.verdict.reason == "breaker_open"  # the user is told that the run has ended

    def _observe_call(self, call: Step, rules: Rules) -> None:
        if call.name in FINAL_ANSWERS:
            return
        follows_answer = bool(self.watches) and self.breakers.lane(call.lane).answered
        for watch in self.watches:
            _show_call(watch, call, rules, follows_answer)
        if call.probe and len(self.probed) < MAX_LANES:
            self.probed.add(call.agent)
        if call.kind == "handoff":
            return
        if call.verdict.outcome == "ok" or not self._watch(call, call.agent, call.lane, rules):
            is_awaited = call.call_id and call.result is not None and call.verdict.outcome != "paused"
            if is_awaited and not call.inner and len(self.unechoed) < MAX_WATCHES:
                self.unechoed[call.call_id] = call

    def _observe_agent(self, agent: Step, rules: Rules) -> None:
        outcome = agent.verdict.outcome
        for watch in self.watches:
            if (agent.node or agent.probe) and watch.delivery is None:
                watch.see_plain_code(agent)
            ends_it = watch.lane == agent.lane or watch.step.run == agent.span_id
            if ends_it and outcome in ("failed", "paused", "blocked"):
                watch.see_end(agent)
        if outcome == "failed" and agent.delegator:
            self._watch(agent, agent.delegator, agent.delegator_lane, rules)
        elif agent.result is not None and agent.raised is None and agent.node:  # judged by what it wrote to the state
            self._watch(agent, agent.agent, agent.lane, rules)

    def _watch(self, step: Step, caller: str, lane: bytes, rules: Rules) -> bool:
        """Follows the step if it is a signal, and says whether it is."""
        outcome = step.verdict.outcome
        route = step.feedback_to or rules.route(step.name, step.agent)
        if step.verdict.reason == "breaker_open":  # the standard result is for the caller
            route = None
        if outcome not in ("failed", "blocked") and not (outcome == "empty" and route):
            return False
        routed = bool(route) and route != caller
        watch = SignalTrail(step, route or caller, b"?" if routed else lane, routed)
        if step.verdict.reason == "guardrail" or step.blocked_by:
            watch.delivery = "dropped"
        self.unechoed.pop(step.call_id, None)
        self.watches.append(watch)
        return True

    def _release_settled(self, now: int, out: Resolved) -> None:
        waiting = []
        for watch in self.watches:
            moved_on = (watch.continued or watch.missed) and now - watch.step.end > MOVED_ON_AFTER
            if not (watch.is_settled or moved_on):
                waiting.append(watch)
            elif watch.is_signal or watch.delivery != "delivered":
                _resolve(watch, True, out)
        while len(waiting) > MAX_WATCHES:
            oldest = next((watch for watch in waiting if watch.delivery or watch.prompted or not watch.is_signal), None)
            if oldest is None and len(waiting) <= MAX_PARALLEL_FAILURES:
                break
            oldest = oldest or waiting[0]
            waiting = [watch for watch in waiting if watch is not oldest]
            _resolve(oldest, oldest.prompted and not oldest.answered, out)
        self.watches = waiting


def _shows_all_news(prompt: Prompt | None, last_call: Step | None) -> bool:
    """Whether a result that is not found in this prompt is really not there."""
    if prompt is None:
        return False
    before = last_call.prompt if last_call is not None else None
    if last_call is None or before is None:
        return prompt.prose_size <= len(prompt.prose) and not prompt.instructions
    if prompt.instructions != before.instructions:
        return False  # it may have been written into those
    if not (prompt.echoes or prompt.has_history or prompt.opening == before.opening):
        return False  # a side call, such as one that writes a title
    asked = {request.call_id for request in last_call.reply.requests} if last_call.reply is not None else None
    for echo in prompt.echoes:
        if echo.fresh and (
            not echo.call_id or (asked is not None and not prompt.opening and echo.call_id not in asked)
        ):
            return False  # it answers a call that cannot be told apart, or one whose span is missing
    carried_over = before.prose_size if prompt.opening and prompt.opening == before.opening else 0
    return prompt.prose_size - carried_over <= len(prompt.prose)


def _show_call(watch: SignalTrail, call: Step, rules: Rules, follows_answer: bool) -> None:
    if watch.delivery is None:
        if call.probe:
            watch.see_plain_code(call)
        elif call.kind == "handoff" and call.lane == watch.lane:
            watch.escalated = True
        elif watch.step.call_id and not call.inner:
            watch.see_retry(call, rules.for_tool(watch.step.name))
    elif watch.delivery == "delivered" and not call.inner and _may_respond(call, watch):
        if follows_answer:
            watch.take_back_answer()
        watch.see_call(call, rules.for_tool(watch.step.name))


def _may_respond(call: Step, watch: SignalTrail) -> bool:
    """A router acts by having the work done again, in the lane that it came from."""
    if call.kind in ("memory_read", "memory_write") and not call.call_id and call.name != watch.step.name:
        return False  # bookkeeping that the model did not ask for
    return call.lane == watch.lane or call.probe or (watch.routed and call.name == watch.step.name)


def _resolve(watch: SignalTrail, complete: bool, out: Resolved, is_cut_short: bool = False) -> None:
    delivery = watch.final_delivery(complete)
    if not watch.is_signal and delivery != "dropped":
        return
    if delivery == "dropped" and watch.step.verdict.reason == "breaker_open":
        delivery = "lost"  # the call never ran, so there was no result to drop
    if watch.withheld and delivery == "dropped":
        watch.step.blocked_by = watch.step.blocked_by or watch.filtered_by
    response, heard_by = watch.final_response(delivery, complete), watch.heard_by if delivery == "misrouted" else ""
    if is_cut_short and delivery == "delivered" and response != "recovered":
        response = "unknown"  # a response that comes first in the order may be in what was not seen
    signal = Signal(watch.step, watch.addressee, delivery, response, watch.consumer, heard_by)
    out.signals.append(signal)
    out.findings.extend(findings_of_signal(signal, watch.heard_by, watch.pushed_out, watch.filtered_by))
