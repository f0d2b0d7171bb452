"""Model calls."""

from collections.abc import Iterable

from loopwatch._faults import guarded
from loopwatch._runtime import session as sessions
from loopwatch._runtime.runs import checks, spans
from loopwatch._runtime.runs.run import note_answer, note_first_prompt
from loopwatch._runtime.steps import breaker_check
from loopwatch._runtime.steps.agents import Agent
from loopwatch._runtime.steps.operation import Operation, RequestedCall, Requests, open_parent
from loopwatch_core.checks.follow_ups import question_in
from loopwatch_core.checks.grounding import check_answer
from loopwatch_core.model import prompts
from loopwatch_core.model.prompts import Reply, ToolRequest, clip_answer
from loopwatch_core.signals.delivery import appears_in


class PromptRecorder(prompts.PromptBuilder):
    """Takes a prompt's messages in order, for `begin_model`.

    Core keeps only the last message's text, and an explicit signal may be pasted into any.
    """

    __slots__ = ("said", "texts")

    def __init__(self) -> None:
        super().__init__()
        self.texts: list[str] = []
        self.said: list[str] = []

    def prose(self, text: str, from_user: bool) -> None:
        super().prose(text, from_user)
        self.texts.append(text)

    def assistant(self, text: str = "") -> None:
        super().assistant(text)
        self.said.append(text)

    def contents(self) -> list[object]:
        return [*self.texts, *self.said, *(content for _, _, content, _ in self._results)]


class ModelCall(Operation):
    """One request to a model. Its prompt shows which signals were delivered."""

    __slots__ = ("_shown",)

    _shown: list[object] | None  # the prompt's contents, where the answer is to be checked against them

    @guarded
    def replied(
        self,
        text: str,
        requests: Iterable[tuple[str | None, str, object]] = (),
        input_tokens: int | None = None,
        output_tokens: int | None = None,
    ) -> None:
        """Each request is a call's id, the tool's name, and the arguments as a value or as JSON text."""
        step = self.step
        asked = [
            RequestedCall(spans.as_name(call_id or ""), name, arguments, step.agent, step.invocation)
            for call_id, name, arguments in requests
        ]
        step.reply = Reply(
            [ToolRequest(each.call_id, each.name, None) for each in asked], "" if asked else clip_answer(text)
        )
        spans.add_usage(self.span, input_tokens, output_tokens)
        step.tokens = (input_tokens or 0) + (output_tokens or 0)
        self._publish(asked)
        above = self.parent
        while isinstance(above, Agent):
            above.last_reply, above = step.reply, above.parent
        if self.run.session.captures_content and self._is_the_runs_own():
            note_answer(self.run, "" if asked else text)
        if self._shown is not None and step.reply.answer:
            self._check_answer(self._shown)

    def _is_the_runs_own(self) -> bool:
        """A model that a tool or a guardrail calls speaks neither for the user nor to them."""
        above = self.parent
        while isinstance(above, Agent):
            above = above.parent
        return above is None and self.parent is not None

    def _check_answer(self, shown: list[object]) -> None:
        step, gap, self._shown = self.step, self.run.gap, None
        if gap is not None and step.prompt is not None:
            context = checks.context_of(step.prompt, shown, self.run.recent_calls())
            if (finding := check_answer(step, gap, context)) is not None:
                spans.add_finding(self.span, finding)

    def _publish(self, asked: list[RequestedCall]) -> None:
        """In a graph, it is another node that makes the calls."""
        holder = self.parent
        with self.run.lock:
            while holder is not None:
                holder.requests = holder.requests or Requests()
                holder.requests.replace(self.step.invocation, asked)
                holder = holder.parent if holder.step.node else None

    def start_model(self, prompt: prompts.PromptBuilder | None) -> None:
        step, self._shown = self.step, None
        if self.parent is not None:
            above = self.parent.step
            if self.run.gap is not None and above.kind == "agent" and isinstance(prompt, PromptRecorder):
                self._shown = prompt.contents()
            # A model that a tool calls is not the agent's own next turn.
            step.invocation = above.invocation if above.kind == "agent" else above.span_id
        step.prompt = prompt.build(self.run.read) if prompt is not None else None
        if self.run.failures and step.prompt is not None and isinstance(prompt, PromptRecorder):
            for signal, _ in list(self.run.failures):
                if signal.explicit and any(appears_in(signal, text) for text in prompt.texts):
                    step.prompt.prose += f" {signal.verdict.code} {signal.evidence}"
        self.start()
        if self.run.session.captures_content and not self.run.has_prompt and self._is_the_runs_own():
            texts = prompt.texts if isinstance(prompt, PromptRecorder) else []
            is_asked = step.prompt is not None and step.prompt.ends_with_user
            note_first_prompt(self.run, texts[-1] if texts and is_asked else "")
        if self.conversation and not self.run.has_question:
            self.run.see_question(self.conversation, question_in(step.prompt))
        if self.run.breakers.has_tripped or self.run.breakers.spending:
            breaker_check.check_run(self)


@guarded
def begin_model(
    model: str, prompt: prompts.PromptBuilder | None, *, parent: Operation | None = None
) -> ModelCall | None:
    """Begins a model call.

    `prompt` is None where it cannot be seen. Directly inside another model call, nothing new begins.
    """
    session = sessions.active()
    if session is None or isinstance(open_parent(parent), ModelCall):
        return None
    call = ModelCall(session, "model", model, parent)
    call.start_model(prompt)
    return call
