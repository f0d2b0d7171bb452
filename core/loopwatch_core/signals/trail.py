"""Follows one result: first to the agent that has to act, then through what that agent does.

Those are two state machines, `DeliveryState` and `ResponseState`. Here are the events that move both.
"""

from msgspec import field

from loopwatch_core.config.tool_rules import ToolRule
from loopwatch_core.model.prompts import Prompt
from loopwatch_core.model.steps import Step
from loopwatch_core.outcome.tool_names import asks_a_person, handoff_target
from loopwatch_core.signals.answers import stance_of
from loopwatch_core.signals.delivery_state import DeliveryState
from loopwatch_core.signals.response_state import ResponseState
from loopwatch_core.vocabulary import Delivery, Response


class SignalTrail(DeliveryState, gc=False):
    """One result that is being followed: the state of its delivery, and that of the response to it."""

    response: ResponseState = field(default_factory=ResponseState)
    is_report: bool = False  # the call worked, and its result tells of a failure in another service

    @property
    def has_left_with_the_answer(self) -> bool:
        """Whether only its own caller heard it, and did not hide it. The addressee may be whoever asked that agent."""
        response = self.response
        is_told = response.answered and response.admitted is not False and not response.relayed_to
        return self.routed and is_told and self.heard_by == self.step.agent and not self.passed_over

    @property
    def is_settled(self) -> bool:
        """Whether nothing that may still happen can change its verdict."""
        if self.delivery is None:
            return False
        return self.delivery != "delivered" or self.response.recovered or not self.is_signal

    def see_retry(self, call: Step, rule: ToolRule) -> None:
        """Code made the same call again, or its fallback, before the model heard of the first attempt."""
        step = self.step
        is_same = call.call_id == step.call_id and call.name in (step.name, rule.fallback)
        if is_same and call.start >= step.end and not self.prompted:
            if not self.is_signal:
                self.delivery = "delivered"
            elif call.verdict.outcome in ("ok", "empty"):
                self._deliver("delivered", call)
                self.response.recovered = True

    def see_end(self, agent: Step) -> None:
        """The addressee's invocation, or the whole run, ended in an error or a pause."""
        may_end_it = self.step.raised is not None or self.step.verdict.reason == "breaker_open"
        if self.delivery is not None:
            self.response.escalated = True
        elif agent.verdict.outcome == "failed" and may_end_it and not self.prompted:
            self._deliver("delivered", agent)
            self.response.escalated = True
        elif not self.prompted:
            self.blind = True

    def see_handoff(self) -> None:
        """The caller handed the run on before the result was delivered."""
        self.handed_off = self.response.handed_off = True

    def see_return(self, agent: Step) -> None:
        """An agent that served a call has ended. Its answer goes to the caller, and not to the user."""
        if self.response.answered and self.response.speaker == agent.invocation:
            self.response.heir = agent.delegator_invocation

    @property
    def _holder(self) -> bytes | None:
        """The invocation whose response counts: the addressee's, or meanwhile that of another that got the result."""
        if self.delivery is None:
            return self.hearer or None
        return self.invocation if self.delivery == "delivered" else None

    def _deliver(self, verdict: Delivery, consumer: Step) -> None:
        if self.hearer and not self.response.recovered:  # what another agent made of it is not the addressee's response
            self.response = ResponseState(handed_off=self.handed_off)
        super()._deliver(verdict, consumer)

    def see_turn(self, call: Step, last_call: Step | None) -> None:
        """A model was called, after `last_call` in its own invocation."""
        response, prompt = self.response, call.prompt
        if self.delivery is None and self.routed and response.admitted and self._is_told(call):
            self._deliver("delivered", call)
            response = self.response
        holder = self._holder
        if holder is None or response.is_final:
            return
        if response.answered and call.invocation == (response.speaker or holder):
            if not _goes_on(prompt, last_call):
                response.is_final = self.delivery is not None
                return
            if call.invocation == holder:
                if response.admitted and last_call is not None and _is_aside(last_call):
                    self.shown = None  # a summary has kept it
                response.take_back_answer()
        if call.invocation == holder:
            if prompt is not None and not response.answered and call.span_id != self.consumer:
                self.see_later_prompt(prompt)
            response.see_reply(self.step, call)
            if call.verdict.reason == "breaker_open":  # the user is told that the run has ended
                response.escalated = True
        elif (
            self._is_taken_up_by(call) and call.reply and call.reply.answer and not self._is_bystander(call, last_call)
        ):
            response.see_later_answer(self.step, call)

    def _is_taken_up_by(self, step: Step) -> bool:
        """Whether the addressee has passed the signal on, to the rest of the run that this step is part of."""
        response = self.response
        return response.is_passed_on and step.run == self.step.run and not (step.inner or response.is_final)

    def _is_told(self, call: Step) -> bool:
        """Whether the addressee's prompt has the report in which another agent admitted the failure."""
        if call.agent != self.addressee or call.prompt is None:
            return False
        news = (in_prompt.summary.excerpt for in_prompt in call.prompt.results if in_prompt.fresh)
        return any(stance_of(text, self.step) == "admitted" for text in (*news, call.prompt.prose))

    def _is_bystander(self, call: Step, last_call: Step | None) -> bool:
        """Whether this agent was busy with calls of its own, beside the one that had the signal."""
        if call.invocation == self.response.heir or last_call is None or last_call.reply is None:
            return False
        requests = last_call.reply.requests
        was_under_way = last_call.start < self.response.passed_at
        return was_under_way and bool(requests) and all(handoff_target(each.name) is None for each in requests)

    def see_call(self, call: Step, rule: ToolRule, follows_answer: bool) -> None:
        """Any agent made a call."""
        response, holder = self.response, self._holder
        if holder is None or response.recovered:
            return
        if call.kind in ("memory_read", "memory_write") and not call.call_id and call.name != self.step.name:
            return  # bookkeeping that the model did not ask for
        if call.start <= self.step.start and self.step.end <= call.end and call.invocation != holder:
            return  # the call that the addressee serves, which the agent shows only when it has ended
        is_own = not call.inner and (call.invocation == holder or call.is_plain_code or self._is_sent_back(call))
        if is_own and follows_answer:
            response.take_back_answer()
        if call.kind == "handoff":
            if is_own and not response.is_passed_on:
                response.handed_off, response.passed_at = True, call.end
            return
        counts = is_own or self._is_taken_up_by(call)
        if counts and (call.verdict.outcome == "paused" or asks_a_person(call.name)):
            response.escalated = True
            return
        response.continued |= is_own
        response.worked_since |= counts and not is_own
        if counts and call.name in (self.step.name, rule.fallback) and response.see_new_attempt(self.step, call):
            self.shown = None  # a newer result has taken its place
        elif not response.is_final:
            response.see_other_call(self.step, call)

    def _is_sent_back(self, call: Step) -> bool:
        """A router acts by having the work done again, in the invocation that it came from."""
        return self.routed and call.name == self.step.name

    def final_delivery(self, complete: bool) -> Delivery:
        delivery = super().final_delivery(complete)
        if delivery == "misrouted" and not self.routed and self.response.is_handled:
            return "delivered"  # as in a group chat, where any member may take a failure up
        return delivery

    def final_response(self, delivery: Delivery, complete: bool) -> Response:
        if delivery != "delivered":
            return "unknown" if delivery == "unknown" else "not_applicable"
        response = self.response.final(self.step, complete)
        # An agent cannot ignore what has been taken out of its prompt.
        return "continued" if response == "ignored" and self.pushed_out and self.response.continued else response


def _is_aside(call: Step) -> bool:
    """Whether a model was given one pasted text and no conversation, as a summariser is."""
    return call.prompt is not None and not (call.prompt.has_history or call.prompt.results)


def _goes_on(prompt: Prompt | None, last_call: Step | None) -> bool:
    """Whether a prompt that follows an answer carries on the same turn, with no word from the user."""
    if prompt is None or last_call is None or last_call.reply is None:
        return False
    if any(in_prompt.fresh for in_prompt in prompt.results) and not prompt.ends_with_user:
        return True
    said = last_call.reply.answer[-80:]
    return _is_aside(last_call) and len(said) > 20 and said in prompt.prose
