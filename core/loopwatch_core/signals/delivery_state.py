"""The first half of following a result: whether it reaches the agent that has to act.

`delivery` is None until a step settles it. Until then the other fields gather evidence, and if the run ends first,
`_CASES` weighs that evidence.
"""

from collections.abc import Callable
from typing import Final, NamedTuple

from msgspec import Struct

from loopwatch_core.config.tool_rules import ToolRule
from loopwatch_core.model.prompts import Prompt, ResultInPrompt
from loopwatch_core.model.steps import Step
from loopwatch_core.signals import delivery as compare
from loopwatch_core.vocabulary import CALLERS_FAULTS, UNKNOWN, Delivery

_NOTHING = ("empty", "blank", "null")


class DeliveryState(Struct, gc=False):
    """What is known so far of whether one step's result has reached its addressee."""

    step: Step
    addressee: str
    invocation: bytes  # where the addressee acts; for a routed signal, unknown until it is delivered
    routed: bool = False  # a route names the addressee, so nobody else will do
    is_signal: bool = True  # False for a good result, which becomes a signal only by being dropped

    delivery: Delivery | None = None
    consumer: bytes = b""  # span id of the step that got the result, or that should have

    # The addressee's prompts.
    prompted: bool = False  # the addressee has called its model since the step
    missed: bool = False  # the first of those prompts provably lacked the result
    blind: bool = False  # the result may have arrived where it cannot be seen, as in an unreadable prompt

    # Other agents.
    heard_by: str = ""  # another agent that got the result
    hearer: bytes = b""  # that agent's invocation
    handed_off: bool = False  # the caller handed the run on before the result was delivered
    passed_over: bool = False  # another part of the program ran before the addressee
    next_wave: int = 0  # the wave of that part, if it is a graph's node

    # Guardrails.
    filtered_by: str = ""  # a guardrail that had the result before the prompt did, and may have changed it
    withheld: bool = False  # the guardrail seemed to refuse, which stands unless a prompt shows the result

    lost_to: str = ""  # what is known to have discarded the result, in words for the finding

    # After delivery.
    shown: int | None = None  # digest of the message that delivered the result, while that should stay in the prompt
    pushed_out: bool = False  # a later prompt lacked that message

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
            if not self.heard_by:
                self.heard_by, self.hearer = call.agent, call.invocation
            self.consumer = self.consumer or call.span_id

    def _result_in(self, prompt: Prompt) -> ResultInPrompt | None:
        """Some providers give an id to several calls, in one turn or in many. Then the content tells them apart."""
        step = self.step
        if (last := prompt.result_of(step.call_id) if step.call_id else None) is None:
            return None
        alike = [each for each in prompt.results if each.call_id == last.call_id and each.fresh == last.fresh]
        if len(alike) == 1:
            return last
        return next((each for each in reversed(alike) if compare.holds_result(each.summary, step)), last)

    def _look_in(self, prompt: Prompt, rule: ToolRule, is_addressee: bool) -> Delivery | None:
        step = self.step
        in_prompt = self._result_in(prompt)
        if in_prompt is not None and (
            in_prompt.fresh or is_addressee or compare.holds_result(in_prompt.summary, self.step)
        ):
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
            in_prompt.fresh and not in_prompt.call_id and compare.holds_result(in_prompt.summary, self.step)
            for in_prompt in prompt.results
        ):
            return "lost" if step.verdict.reason == "null_result" else "delivered"
        return "delivered" if compare.appears_in(step, prompt.prose) else None

    def _stands_in(self, call: Step) -> bool:
        """Whether another invocation that got the result is as good as the caller's own."""
        if self.routed or self.step.explicit:
            return False
        handed_on = self.handed_off or not self.step.call_id  # by a handoff, or by plain code that had the value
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
            in_prompt = self._result_in(prompt)
            worth_keeping = self.step.verdict.outcome == "failed" and self.step.verdict.reason not in CALLERS_FAULTS
            self.shown = in_prompt.summary.digest if in_prompt is not None and worth_keeping else None

    def see_plain_code(self, code: Step) -> None:
        """Plain code, such as a graph's node, ran after the step, on the state that held its result."""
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
        """The addressee took the signal from its inbox, or pinned it to its prompt."""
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

    def see_later_prompt(self, prompt: Prompt) -> None:
        """An unresolved failure has to stay in the prompt until the agent has answered."""
        if self.shown is None or not (prompt.opening and prompt.has_history):
            return
        in_prompt = self._result_in(prompt)
        if in_prompt is None:
            gone = prompt.has_all_results and not compare.appears_in(self.step, prompt.prose)
        else:
            gone = (
                not in_prompt.fresh
                and in_prompt.summary.digest != self.shown
                and not compare.holds_result(in_prompt.summary, self.step)
            )
        if gone:
            self.pushed_out, self.shown = True, None

    def final_delivery(self, complete: bool) -> Delivery:
        """`complete` says that every span of the run is in, so that what was not seen did not happen."""
        if self.delivery is not None:
            return self.delivery
        return next((case.delivery for case in _CASES if case.applies(self, complete)), "unknown")


def _was_returned_to_plain_code(state: DeliveryState) -> bool:
    return state.step.verdict.reason == "breaker_open" and not (state.step.call_id or state.prompted)


def _went_to_another(state: DeliveryState) -> bool:
    return bool(state.heard_by) and state.is_signal


def _is_in_doubt(state: DeliveryState) -> bool:
    return state.blind or UNKNOWN in (state.heard_by, state.addressee)


def _was_asked_for(state: DeliveryState) -> bool:
    """Whether the addressee's own model asked for the call, so that its next prompt has to answer it."""
    return bool(state.step.call_id) and not state.step.inner and not state.routed


def _has_to_be_read(state: DeliveryState) -> bool:
    """Whether the program raised the signal or wrote a memory, so that no prompt is bound to hold the result."""
    step = state.step
    return step.explicit or (step.kind == "memory_write" and not step.is_plain_code and not _was_asked_for(state))


class _Case(NamedTuple):
    name: str
    delivery: Delivery
    applies: Callable[[DeliveryState, bool], bool]  # given the state, and whether the run is complete


# What became of a result that no step settled. The first case that applies decides. If none does, it is `unknown`.
_CASES: Final = (
    _Case("a breaker's stand-in went to plain code", "delivered", lambda s, _: _was_returned_to_plain_code(s)),
    _Case("spans may be missing", "unknown", lambda _, complete: not complete),
    _Case("a guardrail withheld it", "dropped", lambda s, _: s.withheld),
    _Case("its place in the trace is unknown", "unknown", lambda s, _: s.step.orphan),
    _Case("its addressee may have got it too", "unknown", lambda s, _: _went_to_another(s) and _is_in_doubt(s)),
    _Case("only another agent got it", "misrouted", lambda s, _: _went_to_another(s)),
    _Case("it may have been read unseen", "unknown", lambda s, _: _has_to_be_read(s) and s.blind),
    _Case("nobody read it", "lost", lambda s, _: _has_to_be_read(s)),
    _Case("the model asked, and was not told", "dropped", lambda s, _: _was_asked_for(s) and s.missed),
    _Case("no prompt lacked it", "unknown", lambda s, _: not s.missed),
    _Case("a prompt or an outer call may hold it", "unknown", lambda s, _: s.blind or s.step.inner),
    _Case("the addressee went on without it", "lost", lambda s, _: s.missed),
)
