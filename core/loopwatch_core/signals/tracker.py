"""Takes one trace's steps in order, and makes signals and findings of them, in bounded memory.

Calls go in by their start, and agents by their end. The agent feeds it live, and the processor from spans.
"""

from collections.abc import Sequence
from operator import attrgetter
from typing import Final

from msgspec import Struct, field

from loopwatch_core.breakers.invocation import Trip
from loopwatch_core.breakers.run import MAX_INVOCATIONS, RunBreakers
from loopwatch_core.config.tool_rules import Rules
from loopwatch_core.model.findings import findings_of_signal
from loopwatch_core.model.prompts import Prompt
from loopwatch_core.model.steps import Finding, Signal, Step
from loopwatch_core.outcome.tool_names import FINAL_ANSWERS
from loopwatch_core.outcome.verdicts import OK
from loopwatch_core.signals.answers import tells_of_failure
from loopwatch_core.signals.routes import is_signal, route_of
from loopwatch_core.signals.trail import SignalTrail
from loopwatch_core.vocabulary import ACTIONS

MAX_TRAILS: Final = 128
MAX_PARALLEL_FAILURES: Final = 512  # that wait for one prompt
# An agent that has gone on this long without coming back to a failure has `continued`. Nanoseconds.
MOVED_ON_AFTER: Final = 300 * 10**9

_delivery = attrgetter("delivery")
_call_id = attrgetter("step.call_id")


class Resolved(Struct):
    """Where a tracker puts what it has decided."""

    signals: list[Signal] = []
    findings: list[Finding] = []
    reports: list[Signal] = []  # not signals: the other service counts those, and the processor joins the two


class Tracker(Struct):
    """The signals of one trace that are still being followed, and the breakers of its runs."""

    trails: list[SignalTrail] = []
    unshown: dict[str, Step] = {}  # good results by call id. Nearly all are in the next prompt, and need no trail
    plain_code_agents: set[str] = set()
    agents: set[str] = set()  # that have been seen at work, where there are routes
    breakers: RunBreakers = field(default_factory=RunBreakers)

    def observe(self, step: Step, rules: Rules, out: Resolved) -> Trip | None:
        """Gives the trip, if the step tripped a run's breaker."""
        kind = step.kind
        if rules.routes and len(self.agents) < MAX_INVOCATIONS:
            self.agents.add(step.agent)
        if len(self.trails) > MAX_TRAILS and kind == "tool" and not self._concerns_a_trail(step):
            return self._observe_in_a_crowd(step, rules, out)
        if kind == "model":
            if self.unshown or self.trails:
                self._observe_model(step, rules)
        elif kind in ACTIONS or kind == "handoff":
            self._observe_call(step, rules)
        elif kind == "agent":
            self._observe_agent(step, rules)
        elif step.explicit:
            self._follow(step, step.agent, step.invocation, rules)
        trip = self.breakers.observe(step, rules, out.findings)
        if self.trails:
            self._release_settled(step.end, out)
        return trip

    def finish(self, complete: bool, out: Resolved) -> None:
        """`complete` is False after a timeout or an eviction: what was not seen may still have happened."""
        for trail in self.trails:
            # A node that writes no hand-made span may well have run.
            trail.blind |= trail.step.is_plain_code and trail.addressee not in self.plain_code_agents
            trail.blind |= trail.has_left_with_the_answer and trail.addressee not in self.agents
            _resolve(trail, complete, out, is_cut_short=not complete)
        self.trails = []

    def lose_sight(self, out: Resolved) -> None:
        """Steps are missing here, so nothing that follows can be joined to what went before."""
        self.finish(False, out)
        self.unshown, self.breakers.invocations, self.breakers.handoffs = {}, {}, None

    def see_guardrail(self, guardrail: Step, call: Step | None, out: Resolved) -> None:
        """A guardrail did not pass the result of `call` on as it was. None stands for any result that is on its way."""
        if call is not None and not any(trail.step is call for trail in self.trails):
            if call.verdict.outcome not in ("ok", "empty") or (call.call_id and call.call_id not in self.unshown):
                return  # it has been in a prompt already, or is settled
            self.unshown.pop(call.call_id, None)
            self.trails.append(SignalTrail(call, call.agent, call.invocation, is_signal=False))
        elif call is None:
            self._follow_unshown(None)
        for trail in self.trails:
            if trail.delivery is None and (call is None or trail.step is call):
                trail.see_guardrail(guardrail, call is not None)
        self._release_settled(guardrail.end, out)

    def see_loss(self, call: Step, lost_to: str, out: Resolved) -> None:
        """The framework discarded the result of `call`. That counts if no model has been shown it."""
        trail = next((trail for trail in self.trails if trail.step is call), None)
        if trail is None and call.verdict.outcome == "ok" and not call.call_id:
            self.trails.append(trail := SignalTrail(call, call.agent, call.invocation, is_signal=False))
        if trail is not None and trail.delivery is None and not trail.heard_by:
            trail.delivery, trail.lost_to = "dropped", lost_to
            self._release_settled(call.end, out)

    def _concerns_a_trail(self, call: Step) -> bool:
        if (
            call.is_plain_code
            or call.verdict.outcome == "blocked"
            or call.blocked_by
            or any(map(_delivery, self.trails))
        ):
            return True
        return bool(call.call_id) and call.call_id in map(_call_id, self.trails)

    def _observe_in_a_crowd(self, call: Step, rules: Rules, out: Resolved) -> Trip | None:
        """Hundreds of failures wait for a prompt. Going through them for each call would take most of the time."""
        waiting, self.trails = self.trails, []
        self._observe_call(call, rules)
        waiting += self.trails
        self.trails = waiting
        if len(waiting) > MAX_PARALLEL_FAILURES:
            _resolve(waiting.pop(0), False, out)
        return self.breakers.observe(call, rules, out.findings)

    def _follow_unshown(self, prompt: Prompt | None) -> None:
        unshown = self.unshown
        for in_prompt in prompt.results if prompt is not None else ():
            if in_prompt.call_id in unshown:
                result = unshown[in_prompt.call_id].result
                if result is not None and result.digest == in_prompt.summary.digest and in_prompt.fresh:
                    del unshown[in_prompt.call_id]
        if unshown:
            self.trails += (
                SignalTrail(step, step.agent, step.invocation, is_signal=False) for step in unshown.values()
            )
            unshown.clear()

    def _observe_model(self, call: Step, rules: Rules) -> None:
        invocation, prompt = self.breakers.invocation(call.invocation), call.prompt
        if prompt is None and call.verdict.outcome == "failed":
            return
        if self.unshown:
            self._follow_unshown(prompt)
        for trail in self.trails:
            if trail.delivery is None:
                trail.see_prompt(call, rules.for_tool(trail.step.name), _shows_all_news(prompt, invocation.last_call))
            if trail.response.heir and any(_has_passed_into(trail, other) for other in self.trails):
                trail.response.is_final = True
            if trail.is_signal:
                trail.see_turn(call, invocation.last_call)

    def _observe_call(self, call: Step, rules: Rules) -> None:
        if call.name in FINAL_ANSWERS:
            return
        if self.trails and call.verdict.outcome == "failed":  # it is the signal for the sub-agents that failed in it
            self.trails = [trail for trail in self.trails if not _is_sub_agent_of(trail.step, call)]
        follows_answer = bool(self.trails) and self.breakers.invocation(call.invocation).answered
        for trail in self.trails:
            _show_call(trail, call, rules, follows_answer)
        if call.is_plain_code and len(self.plain_code_agents) < MAX_INVOCATIONS:
            self.plain_code_agents.add(call.agent)
        if call.kind == "handoff":
            return
        if call.is_remote and _is_a_report(call):
            self.trails.append(SignalTrail(call, call.agent, call.invocation, is_report=True))
        elif call.verdict.outcome == "ok" or not self._follow(call, call.agent, call.invocation, rules):
            is_awaited = call.call_id and call.result is not None and call.verdict.outcome != "paused"
            if is_awaited and not call.inner and len(self.unshown) < MAX_TRAILS:
                self.unshown[call.call_id] = call

    def _observe_agent(self, agent: Step, rules: Rules) -> None:
        outcome = agent.verdict.outcome
        for trail in self.trails:
            if (agent.node or agent.is_plain_code) and trail.delivery is None:
                trail.see_plain_code(agent)
            ends_it = trail.invocation == agent.invocation or trail.step.run == agent.span_id
            if ends_it and outcome in ("failed", "paused", "blocked") and not agent.verdict.silent:
                trail.see_end(agent)
            elif agent.inner and agent.delegator and trail.is_signal:
                trail.see_return(agent)
        if outcome == "failed" and agent.delegator:
            self._follow(agent, agent.delegator, agent.delegator_invocation, rules)
        elif agent.result is not None and agent.raised is None and agent.node:  # judged by what it wrote to the state
            self._follow(agent, agent.agent, agent.invocation, rules)

    def _follow(self, step: Step, caller: str, invocation: bytes, rules: Rules) -> bool:
        """Follows the step if it is a signal, and says whether it is."""
        route = route_of(step, rules)
        if not is_signal(step, route):
            return False
        routed = bool(route) and route != caller
        trail = SignalTrail(step, route or caller, b"?" if routed else invocation, routed)
        if step.verdict.reason == "guardrail" or step.blocked_by:
            trail.delivery = "dropped"
        self.unshown.pop(step.call_id, None)
        self.trails.append(trail)
        return True

    def _release_settled(self, now: int, out: Resolved) -> None:
        waiting = []
        for trail in self.trails:
            moved_on = (trail.response.continued or trail.missed) and now - trail.step.end > MOVED_ON_AFTER
            if not (trail.is_settled or moved_on):
                waiting.append(trail)
            elif trail.is_signal or trail.delivery != "delivered":
                _resolve(trail, True, out)
        while len(waiting) > MAX_TRAILS:
            oldest = next((trail for trail in waiting if trail.delivery or trail.prompted or not trail.is_signal), None)
            if oldest is None and len(waiting) <= MAX_PARALLEL_FAILURES:
                break
            oldest = oldest or waiting[0]
            waiting = [trail for trail in waiting if trail is not oldest]
            _resolve(oldest, oldest.prompted and not oldest.response.answered, out)
        self.trails = waiting


def quiet_start(steps: Sequence[Step]) -> int:
    """How many of the first steps hold no signal: each call worked, and none was missing from a prompt."""
    unshown: dict[str, Step] = {}
    invocation, quiet = steps[0].invocation if steps else b"", 0
    for index, step in enumerate(steps):
        if step.invocation != invocation:  # agents side by side have no one point at which all is quiet
            return 0
        if step.kind == "model":
            if step.prompt is None and step.verdict.outcome != "failed":
                unshown.clear()  # nothing can show that they were dropped
            elif step.prompt is None or not _shows_each(step.prompt, unshown):
                return quiet
            quiet = index  # this call stays, since the calls that it asked for may be eventful
        elif step.kind == "tool" and step.verdict is OK and step.call_id not in unshown:
            unshown[step.call_id] = step
        elif step.kind != "agent" or step.delegator:
            return quiet
    return len(steps)


def _shows_each(prompt: Prompt, unshown: dict[str, Step]) -> bool:
    for in_prompt in prompt.results:
        if in_prompt.fresh:
            step = unshown.pop(in_prompt.call_id, None)
            if step is None or step.result is None or step.result.digest != in_prompt.summary.digest:
                return False
    return not unshown


def _shows_all_news(prompt: Prompt | None, last_call: Step | None) -> bool:
    """Whether a result that is not found in this prompt is really not there."""
    if prompt is None:
        return False
    before = last_call.prompt if last_call is not None else None
    if last_call is None or before is None:
        return prompt.prose_size <= len(prompt.prose) and not prompt.instructions
    if prompt.instructions != before.instructions:
        return False  # it may have been written into those
    if not (prompt.results or prompt.has_history or prompt.opening == before.opening):
        return False  # a side call, such as one that writes a title
    asked = {request.call_id for request in last_call.reply.requests} if last_call.reply is not None else None
    for in_prompt in prompt.results:
        if in_prompt.fresh and (
            not in_prompt.call_id or (asked is not None and not prompt.opening and in_prompt.call_id not in asked)
        ):
            return False  # it answers a call that cannot be told apart, or one whose span is missing
    carried_over = before.prose_size if prompt.opening and prompt.opening == before.opening else 0
    return prompt.prose_size - carried_over <= len(prompt.prose)


def _show_call(trail: SignalTrail, call: Step, rules: Rules, follows_answer: bool) -> None:
    if trail.delivery is None:
        if call.is_plain_code:
            trail.see_plain_code(call)
        elif call.kind == "handoff" and call.invocation == trail.invocation:
            trail.see_handoff()
        elif trail.step.call_id and not call.inner:
            trail.see_retry(call, rules.for_tool(trail.step.name))
    if trail.is_signal:
        trail.see_call(call, rules.for_tool(trail.step.name), follows_answer)


def _is_a_report(call: Step) -> bool:
    """Whether a call that worked brought back another service's admission of a failure."""
    if call.verdict.outcome != "ok" or call.result is None or not call.call_id or call.inner:
        return False
    return tells_of_failure(call.result.excerpt)


def _has_passed_into(trail: SignalTrail, outer: SignalTrail) -> bool:
    """Whether the worker's report made the call that it served fail. That call's signal then carries it on."""
    call, step = outer.step, trail.step
    is_around = call.invocation == trail.response.heir and call.start <= step.start and step.end <= call.end
    return is_around and outer.is_signal and call.kind == "tool"


def _is_sub_agent_of(step: Step, call: Step) -> bool:
    is_within = call.start <= step.start and step.end <= call.end
    return step.kind == "agent" and step.inner and step.call_id == call.call_id and is_within


def _resolve(trail: SignalTrail, complete: bool, out: Resolved, is_cut_short: bool = False) -> None:
    delivery = trail.final_delivery(complete)
    if not trail.is_signal and delivery != "dropped":
        return
    if delivery == "dropped" and trail.step.verdict.reason == "breaker_open":
        delivery = "lost"  # the call never ran, so there was no result to drop
    if trail.withheld and delivery == "dropped":
        trail.step.blocked_by = trail.step.blocked_by or trail.filtered_by
    response, heard_by = trail.final_response(delivery, complete), trail.heard_by if delivery == "misrouted" else ""
    if is_cut_short and delivery == "delivered" and response != "recovered":
        response = "unknown"  # a response that comes first in the order may be in what was not seen
    signal = Signal(trail.step, trail.addressee, delivery, response, trail.consumer, heard_by)
    if trail.is_report and delivery != "dropped":
        out.reports.append(signal)
        return
    out.signals.append(signal)
    why = f": {trail.lost_to}" if trail.lost_to else trail.filtered_by and f", after {trail.filtered_by} ran"
    out.findings.extend(findings_of_signal(signal, trail.pushed_out, why, trail.response.relayed_to))
