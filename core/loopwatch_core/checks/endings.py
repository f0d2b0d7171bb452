"""Unusable replies (FDB-019), runs that did not finish (FDB-020), and a model that repeats itself (FDB-010).

A step's *owner* is the nearest call or agent around it, but for a graph's nodes. It is judged when that ends.
"""

import re
from collections.abc import Sequence
from typing import Final

from msgspec import Struct

from loopwatch_core.bounded import put_bounded
from loopwatch_core.config.tool_rules import Rules
from loopwatch_core.model.prompts import ToolRequest
from loopwatch_core.model.replies import EMPTY_REPLY, is_unusable
from loopwatch_core.model.steps import Finding, Step
from loopwatch_core.outcome.exceptions import Raised
from loopwatch_core.outcome.notices import meaning_of, notice_in
from loopwatch_core.outcome.tool_names import reads_as_look_up, reads_as_speaking
from loopwatch_core.outcome.verdicts import OK, Verdict
from loopwatch_core.text.fingerprints import error_digest

_MAX_OWNERS: Final = 256
_MAX_UNUSABLE: Final = 8  # that wait for one owner to make up for them
_MAX_TOOLS: Final = 64
_SHORTEST_SPEECH: Final = 40  # characters: a shorter reply may be an acknowledgement, which rightly recurs
# An agent that ends later than this after its model's request was waiting, as for a person. Nanoseconds.
_ENDS_AT_ONCE: Final = 60 * 10**9

_PLACEHOLDER: Final = re.compile(r"[\[<_*]+[^\n]{0,60}[\]>_*]|redacted|masked", re.IGNORECASE)  # an emitter's

SUB_AGENT_FAILED: Final = "structure.sub_agent"
STEP_LIMIT: Final = Verdict("failed", "unfinished", True, "step_limit", "flag.step_limit")
_NOT_RUN: Final = Verdict("failed", "unfinished", True, "not_run", "structure.call_not_run")
_FAULTS: Final[dict[str | None, str]] = {
    "truncated": "was cut by the token limit",
    "filtered": "was filtered or refused",
    "empty_reply": "was empty",
    "malformed_call": "held a call that could not be read",
}


def may_fire(steps: Sequence[Step], rules: Rules) -> bool:
    """A model or an agent has failed, a result is a notice, a model's last reply is no answer, or one answer recurs."""
    unanswered: set[bytes] = set()
    answers: dict[str, int] = {}
    for step in steps:
        if (verdict := step.verdict) is not OK and verdict.outcome == "failed":
            if step.kind in ("model", "agent") or verdict.reason == "unfinished":
                return True
        elif step.kind == "model":
            if (reply := step.reply) is not None and reply.answer:
                unanswered.discard(step.invocation)
                answers[reply.answer] = answers.get(reply.answer, 0) + 1
            elif reply is not None or step.prompt is not None:
                unanswered.add(step.invocation)
    return bool(unanswered) or max(answers.values(), default=0) >= rules.limits.trip_after_repeats


class _Turns(Struct, gc=False):
    """What one owner's models have done so far."""

    last: Step | None = None  # model call
    is_latest: bool = False  # nothing has been done since that call
    unusable: list[Step] = []  # replies that no later one has made up for
    ran: set[str] = set()  # the tools that ran when a model asked
    hides_tools: bool = False  # a tool may have run unseen
    same: int = 1  # how often running the last reply has been given
    failed_inside: Step | None = None  # the latest agent in it whose failure has been reported


class Endings:
    """Takes the steps of a trace as they end. It may correct a step's verdict, and gives the findings that are due."""

    __slots__ = ("_owners",)

    def __init__(self) -> None:
        self._owners: dict[bytes, _Turns] = {}  # by span id

    def see(self, step: Step, owner: bytes, rules: Rules, answer: str = "") -> list[Finding]:
        """`answer` is the text that an agent returned, where that is seen."""
        if step.kind == "model":
            return self._see_model(step, self._of(owner), rules)
        if step.kind != "agent":
            return self._see_call(step, owner)
        if not step.node:
            return self._see_agent(step, owner, answer)
        turns = self._owners.get(owner)
        if turns is not None and turns.last is not None and step.start >= turns.last.end:
            turns.is_latest = False  # the node may have answered in the model's place, or run its calls
        return []

    def hide_tools(self, owner: bytes) -> None:
        """Not every tool that runs in this owner is seen, so a request with no step may have been met."""
        self._of(owner).hides_tools = True

    def waits_for(self, call: Step) -> bool:
        """Whether a finding about this model call may still come."""
        return any(each is call for turns in self._owners.values() for each in turns.unusable)

    def finish(self) -> list[Finding]:
        """For the model calls whose owner's end will not be seen."""
        owners, self._owners = self._owners, {}
        return [_unusable(call) for turns in owners.values() for call in turns.unusable]

    def _see_model(self, call: Step, turns: _Turns, rules: Rules) -> list[Finding]:
        last, outcome = turns.last, call.verdict.outcome
        if outcome == "failed" and call.verdict == EMPTY_REPLY and _follows_a_tools_own_answer(call, last):
            call.verdict, outcome = OK, "ok"
        if turns.unusable and (outcome != "failed" or is_unusable(call)):  # of several attempts, the last counts
            turns.unusable = [each for each in turns.unusable if not _is_new_attempt(call, each)]
        if outcome == "failed":
            if is_unusable(call):
                turns.unusable = [*turns.unusable[1 - _MAX_UNUSABLE :], call]
            if _is_side_call(call, last):
                return []
        turns.last, turns.is_latest = call, True
        turns.same = turns.same + 1 if last is not None and _repeats(call, last) else 1
        if turns.same != rules.limits.trip_after_repeats or turns.same == 1:
            return []
        return [Finding("FDB-010", call, f"{call.agent} gave the same reply {turns.same} times running, with no call")]

    def _see_call(self, call: Step, owner: bytes) -> list[Finding]:
        within = None if call.inferred else self._owners.pop(call.span_id, None)
        found = [_unusable(each) for each in within.unusable] if within is not None else []
        if within is not None and (sub_agent := within.failed_inside) is not None:
            if within.last is None and _gave_nothing(call):
                stated = sub_agent.verdict
                call.verdict = Verdict("failed", stated.reason, True, stated.code, SUB_AGENT_FAILED)
            self._of(owner).failed_inside = sub_agent
        elif call.verdict.reason == "unfinished" and call.verdict.code == _NOT_RUN.code:
            found.append(Finding("FDB-020", call, f"{call.agent} asked for {call.name}, and it never ran"))
        turns = self._owners.get(owner)
        if turns is None or (last := turns.last) is None or call.start < last.start or not _is_the_models(call):
            return found
        turns.is_latest = False
        turns.hides_tools |= call.inferred
        if len(turns.ran) < _MAX_TOOLS:
            turns.ran.add(call.name)
        if last.reply is not None and last.reply.cut and _ran_as(call, last.reply.requests[-1]):
            turns.unusable = [each for each in turns.unusable if each is not last]
            found.append(Finding("FDB-019", call, f"{call.name} ran with arguments that had been cut off"))
        return found

    def _see_agent(self, agent: Step, owner: bytes, answer: str) -> list[Finding]:
        turns = self._owners.pop(agent.span_id, None) or _Turns()
        if agent.verdict.outcome in ("paused", "blocked"):
            return []
        found = [_unusable(call) for call in turns.unusable]
        if why := _judge_end(agent, turns, answer):
            inside = turns.failed_inside
            if inside is None or inside.raised != agent.raised or inside.verdict != agent.verdict:  # else it passed up
                found.append(Finding("FDB-020", agent, f"{agent.agent} {why}"))
        if owner:
            outer = self._of(owner)
            outer.is_latest = False
            if agent.verdict.outcome == "failed":
                outer.failed_inside = agent
            elif outer.failed_inside is not None and outer.failed_inside.end <= agent.start:
                outer.failed_inside = None  # another attempt made up for it
        return found

    def _of(self, owner: bytes) -> _Turns:
        if (turns := self._owners.get(owner)) is None:
            put_bounded(self._owners, owner, turns := _Turns(), _MAX_OWNERS)
        return turns


def _unusable(call: Step) -> Finding:
    fault = _FAULTS.get(call.verdict.reason, "was an error")
    return Finding(
        "FDB-019", call, f"the reply of {call.name} to {call.agent} {fault}, and no later one made up for it"
    )


def _judge_end(agent: Step, turns: _Turns, answer: str) -> str:
    """Says how an agent failed to finish, if it did, and gives it that verdict."""
    last = turns.last if turns.is_latest else None
    if agent.raised is not None:
        return _judge_raised(agent, agent.raised, last)
    if answer and (notice := notice_in(answer)) is not None and notice.means == STEP_LIMIT.code:
        agent.verdict = Verdict("failed", "unfinished", True, notice.means, notice.id)
    if agent.verdict.reason == "unfinished":
        return "was stopped by its step limit" if agent.verdict.code == STEP_LIMIT.code else "left a call unrun"
    if (
        last is None
        or agent.verdict.outcome == "failed"
        or (answer.strip() and last.verdict.reason != "malformed_call")
    ):
        return ""
    reply = last.reply
    if reply is not None and not reply.answer and is_unusable(last):
        agent.verdict = Verdict("failed", last.verdict.reason, True, last.verdict.code, last.verdict.rule)
        return "ended with no answer"
    if reply is None or turns.hides_tools or agent.end - last.end > _ENDS_AT_ONCE:
        return ""
    unrun = next((request.name for request in reply.requests if _would_have_run(request.name, turns.ran)), None)
    if unrun is None:
        return ""
    agent.verdict = _NOT_RUN
    return f"ended with no answer, while it waited for {unrun if unrun in turns.ran else 'a tool'}"


def _judge_raised(agent: Step, raised: Raised, last: Step | None) -> str:
    """An error from a tool or from the app's code is reported where it arose."""
    meaning = meaning_of(raised)
    if meaning:
        agent.verdict = Verdict("failed", "unfinished", False, agent.verdict.code, f"raised.{meaning}")
        if meaning == STEP_LIMIT.code:
            return "was stopped by its step limit"
        return "cannot go on, as its history holds a call that never got a result"
    if last is None or last.verdict.outcome != "failed":
        return ""
    if not is_unusable(last) and last.reply is not None and (last.reply.answer or last.reply.requests):
        return ""  # some emitters put a tool's error on the model call too
    return f"ended with no answer, as its call of {last.name} failed ({last.verdict.reason})"


def _would_have_run(name: str, ran: set[str]) -> bool:
    """A last request may be structured output, or a call for the client to run. Those are no tools of the loop."""
    is_look_up = name.islower() and reads_as_look_up(name) and not name.startswith(("extract", "parse", "show", "sel"))
    return name in ran or (bool(ran) and is_look_up)


def _is_the_models(call: Step) -> bool:
    """A framework's bookkeeping, such as saving the chat, and its guardrails run whatever the model said."""
    return call.kind in ("tool", "handoff") or (bool(call.call_id) and not call.inner)


def _ran_as(call: Step, request: ToolRequest) -> bool:
    if call.verdict.outcome in ("failed", "blocked", "paused"):
        return False
    return call.call_id == request.call_id if call.call_id and request.call_id else call.name == request.name


def _gave_nothing(call: Step) -> bool:
    is_nothing = call.result is not None and call.result.content_verdict.state in ("blank", "null", "empty")
    return is_nothing and call.verdict.outcome in ("ok", "empty", "unverified")


def _follows_a_tools_own_answer(call: Step, last: Step | None) -> bool:
    """Whether there was nothing left to say: a tool has spoken, or the model did so as it asked for an action."""
    prompt = call.prompt
    if prompt is None or prompt.ends_with_user:
        return False
    fresh = [result for result in prompt.results if result.fresh]
    if any(result.summary.content_verdict.state == "failed" for result in fresh):
        return False
    reply = last.reply if last is not None and last.invocation == call.invocation else None
    names = [each.name for each in reply.requests] if reply else [prompt.request_for(each).name for each in fresh]
    if reply is not None and reply.has_remarks and not any(map(reads_as_look_up, names)):
        return True
    return any(map(reads_as_speaking, names))


def _is_new_attempt(call: Step, failed: Step) -> bool:
    """Whether a call asks again or goes on with the same conversation. A title or a summary on the side does not."""
    now, before = call.prompt, failed.prompt
    if call.start < failed.end:
        return False
    if call.invocation != failed.invocation:  # a fallback in another node gets the same prompt
        return now is not None and before is not None and (now.opening, now.prose) == (before.opening, before.prose)
    if now is None or before is None or now.has_history or now.results or not now.opens_with_system:
        return True
    return now.opening == before.opening or now.prose == before.prose


def _is_side_call(call: Step, last: Step | None) -> bool:
    """Whether the agent has its answer already, and this call began a conversation of its own."""
    has_answer = last is not None and last.invocation == call.invocation and last.reply and last.reply.answer
    return bool(has_answer) and call.prompt is not None and not call.prompt.has_history


def _repeats(call: Step, last: Step) -> bool:
    """Whether one conversation went on, and got the same reply. A classifier's calls are no conversation."""
    reply, earlier, now, before = call.reply, last.reply, call.prompt, last.prompt
    if reply is None or earlier is None or reply.requests or earlier.requests or reply.answer != earlier.answer:
        return False
    if not reply.answer and call.verdict.outcome != "failed":  # the provider paused its turn
        return False
    if _PLACEHOLDER.fullmatch(reply.answer):
        return False
    if now is None or before is None or not now.has_history or call.invocation != last.invocation:
        return False
    if not now.ends_with_user:
        return True
    has_grown = now.prose_size - before.prose_size >= len(now.prose)
    is_nudge = not before.has_history or error_digest(now.prose) == error_digest(before.prose)
    return has_grown and (is_nudge or not 0 < len(reply.answer) < _SHORTEST_SPEECH)
