"""Follows one result: first to the agent that has to act, then through what that agent does."""

from msgspec import Struct

from loopwatch_core.checks.loops import result_digest
from loopwatch_core.config.tool_rules import ToolRule
from loopwatch_core.model.prompts import Prompt
from loopwatch_core.model.steps import Step
from loopwatch_core.outcome import ResultSummary
from loopwatch_core.outcome.tool_names import asks_a_person
from loopwatch_core.signals import delivery as compare
from loopwatch_core.signals.answers import admits_failure, plainly_admits_failure
from loopwatch_core.vocabulary import CALLERS_FAULTS, UNKNOWN, Delivery, Response

_NOTHING = ("empty", "blank", "null")


class SignalTrail(Struct, gc=False):
    step: Step
    addressee: str
    invocation: bytes  # where the addressee acts; for a routed signal, unknown until it is delivered
    routed: bool = False  # a route names the addressee, so nobody else will do
    is_signal: bool = True  # False for a good result, which becomes a signal only by being dropped

    delivery: Delivery | None = None
    consumer: bytes = b""
    heard_by: str = ""  # another agent that got it
    prompted: bool = False  # the addressee has called its model since
    missed: bool = False  # and that prompt provably lacked it
    blind: bool = False  # or it could not be read
    passed_over: bool = False  # another part of the program ran before the addressee
    next_wave: int = 0  # that part's, if it is a node
    shown: int | None = None  # digest of the message that delivered it, while that should stay in the prompt
    pushed_out: bool = False
    filtered_by: str = ""  # a guardrail that had it before the prompt did, and may have changed it
    withheld: bool = False  # and that looked like a refusal, which stands unless a prompt shows the result

    recovered: bool = False
    repeated: bool = False
    escalated: bool = False
    continued: bool = False
    answered: bool = False
    admitted: bool | None = None

    @property
    def is_settled(self) -> bool:
        """Whether nothing that may still happen can change its verdict."""
        if self.delivery is None:
            return False
        return self.delivery != "delivered" or self.recovered or not self.is_signal

    # Delivery

    def see_prompt(self, call: Step, rule: ToolRule, can_prove_absence: bool) -> None:
        step, prompt = self.step, call.prompt
        is_addressee = call.agent == self.addressee if self.routed else call.invocation == self.invocation
        verdict = None if prompt is None else self._look_in(prompt, rule, is_addressee)
        if verdict is None:
            if is_addressee and call.start >= step.end:
                self._note_absence(call, can_prove_absence)
        elif is_addressee or self._stands_in(call):
            self._deliver(verdict, call)
        elif verdict == "delivered":
            self.heard_by = self.heard_by or call.agent
            self.consumer = self.consumer or call.span_id

    def _look_in(self, prompt: Prompt, rule: ToolRule, is_addressee: bool) -> Delivery | None:
        step = self.step
        in_prompt = prompt.result_of(step.call_id) if step.call_id else None
        if in_prompt is not None and (in_prompt.fresh or is_addressee or self._is_own(in_prompt.summary)):
            if step.verdict.reason == "breaker_open":
                return "delivered"
            if not step.inner:
                return compare.compare(step, in_prompt.summary, rule)
            if in_prompt.summary.content_verdict.state == "failed" or compare.appears_in(
                step, in_prompt.summary.excerpt
            ):
                return "delivered"
            # The outer call may have made up for it. One that came back with nothing has not.
            return (
                "lost"
                if step.verdict.outcome == "failed" and in_prompt.summary.content_verdict.state in _NOTHING
                else None
            )
        if any(
            in_prompt.fresh and not in_prompt.call_id and self._is_own(in_prompt.summary)
            for in_prompt in prompt.results
        ):
            return "lost" if step.verdict.reason == "null_result" else "delivered"
        return "delivered" if compare.appears_in(step, prompt.prose) else None

    def _is_own(self, shown: ResultSummary) -> bool:
        result = self.step.result
        return (result is not None and result.digest == shown.digest) or compare.appears_in(self.step, shown.excerpt)

    def _stands_in(self, call: Step) -> bool:
        """Whether another invocation that got the result is as good as the caller's own."""
        if self.routed or self.step.explicit:
            return False
        handed_on = self.escalated or not self.step.call_id  # by a handoff, or by plain code that had the value
        return not self.is_signal or handed_on or call.agent == self.addressee

    def _note_absence(self, call: Step, can_prove_absence: bool) -> None:
        if not self.prompted:
            self.missed = can_prove_absence
            self.consumer = self.consumer or call.span_id
        self.blind |= not can_prove_absence
        self.prompted = True

    def _deliver(self, verdict: Delivery, consumer: Step) -> None:
        self.delivery, self.consumer, self.invocation = verdict, consumer.span_id, consumer.invocation
        prompt = consumer.prompt
        if verdict == "delivered" and self.is_signal and prompt is not None and prompt.opening:
            in_prompt = prompt.result_of(self.step.call_id) if self.step.call_id else None
            worth_keeping = self.step.verdict.outcome == "failed" and self.step.verdict.reason not in CALLERS_FAULTS
            self.shown = in_prompt.summary.digest if in_prompt is not None and worth_keeping else None

    def see_plain_code(self, code: Step) -> None:
        """A graph's node or a probe ran after the step, on the state that held its result."""
        if not self.routed or code.start < self.step.end or code.agent == self.step.agent:
            return
        if self.step.explicit or (code.wave and code.wave == self.step.wave):
            return  # the state does not hold it, or not yet
        if code.agent != self.addressee:
            if not self.passed_over:
                self.passed_over, self.next_wave = True, code.wave
            if not self.heard_by and (code.kind == "agent" or self.step.is_plain_code):
                self.heard_by, self.consumer = code.agent, code.span_id
        elif not self.prompted and (not self.passed_over or (code.wave and code.wave == self.next_wave)):
            self._deliver("delivered", code)

    def take(self, reader: Step) -> None:
        """The addressee took it from its inbox, or pinned it to its prompt."""
        if self.delivery is None:
            self._deliver("delivered", reader)
        self.shown = None

    def see_guardrail(self, guardrail: Step, had_it: bool) -> None:
        """`had_it` is False if the guardrail was given something larger, such as the whole history."""
        if self.withheld or self.prompted:
            return
        self.withheld = had_it and guardrail.verdict.outcome in ("blocked", "failed")
        if self.withheld or guardrail.name not in self.filtered_by.split(" and "):
            earlier = f"{self.filtered_by} and " if self.filtered_by and not self.withheld else ""
            self.filtered_by = earlier + guardrail.name
        if had_it and guardrail.blocked_by:
            self.filtered_by, self.delivery, self.consumer = guardrail.blocked_by, "dropped", guardrail.span_id

    def see_retry(self, call: Step, rule: ToolRule) -> None:
        """Code made the same call again, or its fallback, before the model heard of the first attempt."""
        step = self.step
        is_same = call.call_id == step.call_id and call.name in (step.name, rule.fallback)
        if is_same and call.start >= step.end and not self.prompted:
            if not self.is_signal:
                self.delivery = "delivered"
            elif call.verdict.outcome in ("ok", "empty"):
                self._deliver("delivered", call)
                self.recovered = True

    def see_end(self, agent: Step) -> None:
        """The addressee's invocation, or the whole run, ended in an error or a pause."""
        may_end_it = self.step.raised is not None or self.step.verdict.reason == "breaker_open"
        if self.delivery is not None:
            self.escalated = True
        elif agent.verdict.outcome == "failed" and may_end_it and not self.prompted:
            self._deliver("delivered", agent)
            self.escalated = True
        elif not self.prompted:
            self.blind = True

    def final_delivery(self, complete: bool) -> Delivery:
        """`complete` says that every span of the run is in, so that what was not seen did not happen."""
        step = self.step
        if self.delivery is not None:
            return self.delivery
        if step.verdict.reason == "breaker_open" and not (step.call_id or self.prompted):
            return "delivered"  # plain code made the call, and had the standard result in return
        if complete and self.withheld:
            return "dropped"
        if not complete or step.orphan:
            return "unknown"
        if self.heard_by and self.is_signal:
            return "unknown" if self.blind or UNKNOWN in (self.heard_by, self.addressee) else "misrouted"
        if step.explicit:
            return "unknown" if self.blind else "lost"
        if step.call_id and not step.inner and not self.routed:
            return "dropped" if self.missed else "unknown"
        if step.kind == "memory_write" and not step.is_plain_code:
            return "unknown" if self.blind else "lost"
        return "lost" if self.missed and not self.blind and not step.inner else "unknown"

    # Response

    def see_call(self, call: Step, rule: ToolRule) -> None:
        step = self.step
        if call.kind == "handoff" or call.verdict.outcome == "paused" or asks_a_person(call.name):
            self.escalated = True
            return
        self.continued = True
        if call.name not in (step.name, rule.fallback):
            return
        self.shown = None  # a newer result has taken its place
        mine, theirs = step.arguments, call.arguments
        if mine is None or theirs is None:
            return
        worked = call.verdict.outcome == "ok" or (call.verdict.outcome == "empty" and step.verdict.outcome != "empty")
        if worked and mine.overlaps(theirs):
            self.recovered = True
        elif mine.same_as(theirs) and call.name == step.name:
            is_same = result_digest(step) is not None and result_digest(call) == result_digest(step)
            self.repeated |= is_same or call.verdict.reason == "breaker_open"

    def see_reply(self, call: Step) -> None:
        reply = call.reply
        if self.answered or reply is None:
            return
        if reply.requests:
            self.continued = True
        else:
            self.answered = True
            self.admitted = admits_failure(reply.answer, self.step.evidence)
            if self.admitted and self.continued:
                self.admitted = plainly_admits_failure(reply.answer)

    def take_back_answer(self) -> None:
        """A call followed with no word from the user, so what looked like an answer was the model thinking aloud."""
        self.answered, self.admitted = False, None

    def see_later_prompt(self, prompt: Prompt) -> None:
        """An unresolved failure has to stay in the prompt until the agent has answered."""
        if self.shown is None or self.answered or not (prompt.opening and prompt.has_history):
            return
        in_prompt = prompt.result_of(self.step.call_id)
        if in_prompt is None:
            gone = prompt.has_all_results and not compare.appears_in(self.step, prompt.prose)
        else:
            gone = (
                not in_prompt.fresh and in_prompt.summary.digest != self.shown and not self._is_own(in_prompt.summary)
            )
        if gone:
            self.pushed_out, self.shown = True, None

    def final_response(self, delivery: Delivery, complete: bool) -> Response:
        if delivery != "delivered":
            return "unknown" if delivery == "unknown" else "not_applicable"
        if self.recovered:
            return "recovered"
        if self.repeated:
            return "repeated"
        if self.escalated or self.admitted:
            return "escalated"
        if self.continued:
            return "continued"
        if self.step.explicit:  # the addressee's answer may be no more than the name of the next agent
            return "unknown"
        return "ignored" if complete and self.answered and self.admitted is False else "unknown"
