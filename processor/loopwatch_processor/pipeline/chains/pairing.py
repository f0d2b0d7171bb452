"""Pairs each call with the model's request for it and with its result in a later prompt.

Emitters leave out call ids, results or whole tool spans. What one of the three lacks, another may have.
"""

import re
from collections.abc import Collection

from msgspec.structs import replace

from loopwatch_core.config.tool_rules import Rules
from loopwatch_core.formats.messages import OBSERVED
from loopwatch_core.model.prompts import Prompt, ResultInPrompt, ToolRequest
from loopwatch_core.outcome import ResultSummary, verdicts
from loopwatch_core.outcome.tool_names import handoff_target
from loopwatch_core.text.names import UNKNOWN_TOOL, tool_name
from loopwatch_core.vocabulary import ACTIONS, UNKNOWN
from loopwatch_processor.pipeline.dialects.calls import TOOL_CLASSES
from loopwatch_processor.pipeline.dialects.spans import judge_record
from loopwatch_processor.pipeline.record import Record

_MAX_OPEN = 512
_LONGEST_NAME = 200
_REFUSED = re.compile(r"AI_(?:InvalidTool|NoSuchTool)")  # the Vercel AI SDK's errors


class _Slot:
    """A call whose result no prompt has shown yet."""

    __slots__ = ("asker", "call_id", "id_is_real", "invocation", "request", "step")

    def __init__(self, call_id: str, invocation: bytes, request: ToolRequest | None, asker: Record | None) -> None:
        self.call_id = call_id
        self.id_is_real = bool(call_id)
        self.invocation = invocation
        self.request = request
        self.asker = asker
        self.step: Record | None = None

    @property
    def name(self) -> str:
        return self.request.name if self.request else self.step.name if self.step else ""


class Pairing:
    """Changes the steps that it is given, which must be in order of their start."""

    def __init__(self, rules: Rules, may_infer: bool, stands_alone: bool) -> None:
        self.inferred: list[Record] = []
        self._rules = rules
        self._may_infer = may_infer
        self._stands_alone = stands_alone  # the trace is one model call, so its fresh results have no other span
        self._slots: list[_Slot] = []
        self._last_call: dict[bytes, Record] = {}
        self._unasked: dict[bytes, list[Record]] = {}  # retrievals and sub-agents since an invocation's last model call
        self._spans_by_id: dict[str, Record] = {}
        self._has_tool_spans = False

    def run(self, steps: list[Record], after_gaps: Collection[bytes]) -> None:
        self._spans_by_id = {step.call_id: step for step in steps if step.call_id}
        self._has_tool_spans = any(step.kind == "tool" for step in steps)
        for step in steps:
            if step.span_id in after_gaps:
                self._slots, self._last_call, self._unasked = [], {}, {}
            if step.kind == "model":
                self._see_model(step)
            elif (step.kind in ACTIONS or step.kind == "handoff") and not (step.inner or step.is_plain_code):
                self._see_call(step)
            elif step.delegator and not step.inner:
                self._unasked.setdefault(step.delegator_invocation, []).append(step)
        self._pass_ids_inward(steps)

    def _see_call(self, step: Record) -> None:
        slot = self._request_for(step)
        if slot is None:
            if step.kind != "tool" and not step.call_id:
                self._unasked.setdefault(step.invocation, []).append(step)
                return
            slot = _Slot(step.call_id, step.invocation, None, None)
            self._slots.append(slot)
        elif slot.asker is not None and slot.request is not None:
            # In a graph the call runs in another node than the one whose model asked for it.
            if slot.asker.agent != UNKNOWN or step.agent == UNKNOWN:
                step.agent = slot.asker.agent
            step.invocation = slot.invocation
            step.call_id = slot.call_id
            step.arguments = step.arguments or slot.request.arguments
            if step.name in TOOL_CLASSES:
                step.name = tool_name(slot.request.name[:_LONGEST_NAME]) or step.name
            if step.kind == "handoff" and not step.name.isidentifier():
                step.name = handoff_target(tool_name(slot.request.name[:_LONGEST_NAME])) or step.name
        slot.step = step
        del self._slots[:-_MAX_OPEN]

    def _request_for(self, step: Record) -> _Slot | None:
        if step.call_id:
            for slot in self._slots:
                if slot.call_id == step.call_id and (slot.invocation == step.invocation or slot.step is None):
                    return slot
        # An id that is on no request may be the emitter's own, but a request whose id is on a span is that span's.
        named = [slot for slot in self._slots if _asks_for(slot, step) and slot.call_id not in self._spans_by_id]
        named.sort(key=lambda slot: (not _same_arguments(slot, step), slot.invocation != step.invocation))
        free = next((slot for slot in named if slot.step is None), None)
        retried = (
            slot
            for slot in named
            if not step.call_id and slot.step and slot.step.raised and slot.step.end <= step.start
        )
        return free or next((slot for slot in retried if _same_arguments(slot, step)), None)

    def _see_model(self, call: Record) -> None:
        if call.prompt is not None and call.prompt.results:
            if not call.prompt.has_history:
                call.prompt = _with_old_results_marked(call.prompt, self._last_call.get(call.invocation))
            self._see_results(call, call.prompt.results)
        if call.prompt is not None and call.prompt.has_history and self._slots:
            self._slots = [slot for slot in self._slots if slot.invocation != call.invocation or slot.id_is_real]
        self._last_call[call.invocation] = call
        self._unasked.pop(call.invocation, None)
        if call.reply is not None:
            for index, request in enumerate(call.reply.requests):
                slot = _Slot(request.call_id, call.invocation, request, call)
                slot.call_id = slot.call_id or f"{call.span_id.hex()}.{index}"
                # An id that is used again, or that was never answered, now means the new call.
                self._slots = [
                    old
                    for old in self._slots[-_MAX_OPEN:]
                    if old.call_id != slot.call_id or old.invocation != slot.invocation
                ]
                self._slots.append(slot)

    def _see_results(self, call: Record, results: list[ResultInPrompt]) -> None:
        by_id = {in_prompt.call_id: in_prompt for in_prompt in results}
        answered, waiting = [], []
        for slot in self._slots:
            in_prompt = by_id.get(slot.call_id) if slot.id_is_real else None
            if (
                in_prompt is not None
                and (in_prompt.fresh or slot.invocation == call.invocation)
                and not self._has_nearer_owner(slot, call)
            ):
                answered.append((slot, in_prompt))
                del by_id[slot.call_id]
            else:
                waiting.append(slot)
        self._slots = waiting
        loose = [
            in_prompt
            for in_prompt in results
            if in_prompt.fresh and (not in_prompt.call_id or by_id.get(in_prompt.call_id) is in_prompt)
        ]
        if loose:
            answered += self._pair_loose(call, loose)
        for slot, in_prompt in answered:
            self._answer(slot, in_prompt, call)

    def _has_nearer_owner(self, slot: _Slot, call: Record) -> bool:
        """Agents that run side by side may number their calls alike."""
        if slot.invocation == call.invocation:
            return False
        return any(other.invocation == call.invocation and other.call_id == slot.call_id for other in self._slots)

    def _pair_loose(self, call: Record, loose: list[ResultInPrompt]) -> list[tuple[_Slot, ResultInPrompt]]:
        """Fresh results whose id is missing, or is on no request and no span."""
        last = self._last_call.get(call.invocation)
        slots = [slot for slot in self._slots if slot.invocation == call.invocation and _is_since(slot, last)]
        pairs = _match(slots, loose)
        assert call.prompt is not None
        self._agree_on_ids(call, loose, pairs)
        could_be_new = self._stands_alone or (last is not None and (last.reply is None or not last.reply.answer))
        if not slots and could_be_new and not call.prompt.ends_with_user:
            pairs += [
                (_Slot(in_prompt.call_id, call.invocation, call.prompt.request_for(in_prompt), None), in_prompt)
                for in_prompt in loose
            ]
        return pairs

    def _agree_on_ids(
        self, call: Record, loose: list[ResultInPrompt], pairs: list[tuple[_Slot, ResultInPrompt]]
    ) -> None:
        """Gives each paired call and its result in the prompt one id, by which the tracker will join them."""
        assert call.prompt is not None
        renamed = {
            id(in_prompt): slot for slot, in_prompt in pairs if in_prompt.call_id in ("", OBSERVED) or slot.request
        }
        for slot, in_prompt in pairs:
            self._slots.remove(slot)
            if id(in_prompt) not in renamed or not slot.call_id:
                slot.call_id = (
                    in_prompt.call_id
                    if id(in_prompt) not in renamed
                    else f"{call.span_id.hex()}:{loose.index(in_prompt)}"
                )
            if slot.step is not None:
                slot.step.call_id = slot.call_id
        results = [replace(e, call_id=renamed[id(e)].call_id) if id(e) in renamed else e for e in call.prompt.results]
        call.prompt = replace(call.prompt, results=results)

    def _answer(self, slot: _Slot, in_prompt: ResultInPrompt, call: Record) -> None:
        step = slot.step
        if step is None:
            if self._may_infer and not self._has_unpaired_span(slot):
                self.inferred.append(self._infer(slot, in_prompt.summary, call))
        elif step.verdict.outcome == "unverified" and not step.trusted and _reveals(in_prompt.summary):
            step.result, step.revealed = in_prompt.summary, True
            judge_record(step, self._rules)

    def _has_unpaired_span(self, slot: _Slot) -> bool:
        """Whether the call may have a span after all, under another name or at another time."""
        span = self._spans_by_id.get(slot.call_id)
        if span is not None and (slot.asker is None or span.start >= slot.asker.start or span.inner):
            return True
        return any(
            other.request is None and other.invocation == slot.invocation and not other.id_is_real
            for other in self._slots
        )

    def _infer(self, slot: _Slot, shown: ResultSummary, call: Record) -> Record:
        asker, name = slot.asker or call, tool_name(slot.name[:_LONGEST_NAME]) or UNKNOWN
        start = min(asker.end, call.start) if slot.asker else call.start
        step = Record(
            call.span_id, "tool", name, start, call.start, agent=asker.agent, invocation=asker.invocation, run=asker.run
        )
        step.call_id = slot.call_id or f"{call.span_id.hex()}+{len(self.inferred)}"
        step.arguments = slot.request.arguments if slot.request else None
        step.inferred, step.orphan, step.owner = True, call.orphan, call.owner
        step.origin, step.conversation, step.arrived = call.origin, call.conversation, call.arrived
        step.result = shown if _reveals(shown) else None
        if (target := handoff_target(name)) is not None:
            step.kind, step.name, step.tool_name, step.verdict = "handoff", target or name, name, verdicts.OK
        judge_record(step, self._rules)
        # Its span may tell of it, somewhere else. A call that the framework refused to make has none, and is no secret.
        was_refused = asker.verdict.reason == "malformed_call" or _REFUSED.match(shown.excerpt)
        if step.verdict.silent and (self._has_tool_spans or call.orphan or was_refused):
            step.verdict = replace(step.verdict, silent=False)
        for inside in self._unasked.get(step.invocation, ()) if step.kind == "tool" else ():
            _put_inside(inside, step)
        return step

    @staticmethod
    def _pass_ids_inward(steps: list[Record]) -> None:
        """A call inside another call can reach the model only through the outer one's result."""
        if any(step.outer for step in steps):
            by_span = {step.span_id: step for step in steps}
            for step in steps:
                if outer := by_span.get(step.outer):
                    _put_inside(step, outer)


def _with_old_results_marked(prompt: Prompt, last_call: Record | None) -> Prompt:
    """An emitter that leaves the model's own messages out of the history makes every result in it look fresh."""
    if last_call is None or last_call.prompt is None or not prompt.opening == last_call.prompt.opening != 0:
        return prompt
    old, asked = last_call.prompt.results, len(last_call.reply.requests) if last_call.reply is not None else 0
    repeats = [each.summary.digest for each in old] == [each.summary.digest for each in prompt.results[: len(old)]]
    if not old or not repeats or len(prompt.results) < len(old) + asked:
        return prompt
    return replace(prompt, results=[*(replace(each, fresh=False) for each in old), *prompt.results[len(old) :]])


def _put_inside(step: Record, outer: Record) -> None:
    """If the outer call failed too, it is the signal for both."""
    is_told = step.told_by_outer or outer.told_by_outer or outer.verdict.outcome == "failed"
    step.call_id, step.inner = outer.call_id, True
    if step.kind == "agent":
        step.delegator, step.delegator_invocation = (
            "" if is_told or not step.delegator else outer.agent,
            outer.invocation,
        )
    else:
        step.agent, step.invocation, step.told_by_outer = outer.agent, outer.invocation, is_told


def _reveals(shown: ResultSummary) -> bool:
    """Frameworks pass "" for both None and an empty list."""
    return shown.size > 0


def _asks_for(slot: _Slot, step: Record) -> bool:
    request = slot.request
    if request is None:
        return False
    if step.kind == "handoff":
        return handoff_target(request.name) is not None
    return step.name in (request.name, UNKNOWN_TOOL, *TOOL_CLASSES) or request.name.endswith("_" + step.name)


def _same_arguments(slot: _Slot, step: Record) -> bool:
    asked = slot.request.arguments if slot.request else None
    if asked is None or step.arguments is None:
        return False
    # Some emitters give a lone argument's value without its name.
    return asked.digest == step.arguments.digest or f':"{step.arguments.excerpt}"}}' in asked.excerpt


def _is_since(slot: _Slot, last_call: Record | None) -> bool:
    if slot.asker is not None:
        return slot.asker is last_call
    return last_call is None or (slot.step is not None and slot.step.start >= last_call.start)


def _match(slots: list[_Slot], results: list[ResultInPrompt]) -> list[tuple[_Slot, ResultInPrompt]]:
    """By content, then by order if as many are left on each side."""
    pairs = []
    slots, results = list(slots), list(results)
    for slot in list(slots):
        result = slot.step.result if slot.step else None
        in_prompt = next(
            (e for e in results if result and e.summary.digest == result.digest and _may_pair(slot, e)), None
        )
        if in_prompt is not None:
            pairs.append((slot, in_prompt))
            slots.remove(slot)
            results = [other for other in results if other is not in_prompt]
    if len(slots) == len(results):
        pairs += [
            (slot, in_prompt) for slot, in_prompt in zip(slots, results, strict=True) if _may_pair(slot, in_prompt)
        ]
    return pairs


def _may_pair(slot: _Slot, in_prompt: ResultInPrompt) -> bool:
    if in_prompt.name and slot.name not in ("", UNKNOWN_TOOL, in_prompt.name):
        return False
    # An id that is on a span and on no request may be the emitter's own.
    return not slot.id_is_real or slot.request is None or in_prompt.call_id in ("", OBSERVED)
