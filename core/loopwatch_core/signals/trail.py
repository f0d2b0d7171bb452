"""Follows one result: first to the agent that has to act, then through what that agent does.

Those are two state machines, `DeliveryState` and `ResponseState`. Here are the events that move both.
"""

from msgspec import field

from loopwatch_core.config.tool_rules import ToolRule
from loopwatch_core.model.steps import Step
from loopwatch_core.outcome.tool_names import asks_a_person
from loopwatch_core.signals.delivery_state import DeliveryState
from loopwatch_core.signals.response_state import ResponseState
from loopwatch_core.vocabulary import Delivery, Response


class SignalTrail(DeliveryState, gc=False):
    """One result that is being followed: the state of its delivery, and that of the response to it."""

    response: ResponseState = field(default_factory=ResponseState)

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
        self.handed_off = self.response.escalated = True

    def see_call(self, call: Step, rule: ToolRule) -> None:
        """The addressee made a call after the result was delivered."""
        if call.kind == "handoff" or call.verdict.outcome == "paused" or asks_a_person(call.name):
            self.response.escalated = True
            return
        self.response.continued = True
        if call.name in (self.step.name, rule.fallback):
            self.shown = None  # a newer result has taken its place
            self.response.see_new_attempt(self.step, call)

    def final_response(self, delivery: Delivery, complete: bool) -> Response:
        if delivery != "delivered":
            return "unknown" if delivery == "unknown" else "not_applicable"
        return self.response.final(self.step, complete)
