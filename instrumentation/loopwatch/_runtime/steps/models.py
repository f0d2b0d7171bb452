"""Model calls."""

from collections.abc import Collection, Iterable
from time import time_ns

from loopwatch._faults import guarded
from loopwatch._runtime import session as sessions
from loopwatch._runtime.runs import checks, spans
from loopwatch._runtime.runs.run import note_answer, note_first_prompt
from loopwatch._runtime.steps import breaker_check
from loopwatch._runtime.steps.agents import Agent
from loopwatch._runtime.steps.operation import Operation, RequestedCall, Requests, open_parent
from loopwatch_core.checks.follow_ups import question_in
from loopwatch_core.formats.exchange import ProviderReply, RequestOptions
from loopwatch_core.formats.providers import provider_named
from loopwatch_core.model import prompts
from loopwatch_core.model.prompts import Prompt, Reply, ToolRequest, clip_answer
from loopwatch_core.model.replies import ReplyDetails, judge_reply, whole_input
from loopwatch_core.outcome.verdicts import Verdict, judge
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

    __slots__ = ("_details", "_shown", "_verdict", "requests_sent", "sent_back")

    _shown: PromptRecorder | None  # where the answer may have to be checked against it

    def __init__(self, session: sessions.Session, name: str, parent: Operation | None, known: ReplyDetails) -> None:
        super().__init__(session, "model", name, parent)
        self._details = known
        self._verdict: Verdict | None = None
        self.sent_back: ProviderReply | None = None  # what the provider's client got, below a framework
        self.requests_sent = 0  # by clients: one may run under another, or try again

    def sent(self, request: RequestOptions, client: object) -> None:
        """What a provider's client was asked to send."""
        known = self._details
        self.requests_sent += 1
        known.provider = known.provider or _provider_of(client)
        known.max_tokens = request.max_tokens or known.max_tokens
        known.tools = request.tools if known.tools is None else known.tools

    @guarded
    def replied(
        self,
        text: str,
        requests: Iterable[tuple[str | None, str, object]] = (),
        input_tokens: int | None = None,
        output_tokens: int | None = None,
        details: ReplyDetails | None = None,
    ) -> None:
        """Each request is a call's id, the tool's name, and the arguments as a value or as JSON text."""
        step = self.step
        asked = [
            RequestedCall(spans.as_name(call_id or ""), name, arguments, step.agent, step.invocation)
            for call_id, name, arguments in requests
        ]
        reply = step.reply = Reply([ToolRequest(each.call_id, each.name, None) for each in asked])
        reply.answer, reply.has_remarks = "" if asked else clip_answer(text), bool(asked and text.strip())
        told = details or ReplyDetails()
        told.input_tokens, told.output_tokens = input_tokens or told.input_tokens, output_tokens or told.output_tokens
        self._details = told.over(self._details)
        self._verdict = self._judge_reply([each.arguments for each in asked])
        if step.reply.hosted:  # what the provider's tools found is out of sight
            self.run.user_answers.check.lose_sight()
        self._publish(asked)
        above = self.parent
        while isinstance(above, Agent):
            above.last_reply, above = step.reply, above.parent
        if self.run.session.captures_content and self._is_the_runs_own():
            note_answer(self.run, "" if asked else text)
        if self._shown is not None and step.reply.answer:
            self._check_answer(self._shown)

    def _judge_reply(self, arguments: list[object]) -> Verdict:
        """A framework may repair arguments and rename or drop a finish reason, so the provider's own word decides."""
        step, details = self.step, self._details
        if (sent_back := self.sent_back) is not None:
            details, arguments = sent_back.details.over(details), [call.arguments for call in sent_back.calls]
            details.has_other |= bool(sent_back.calls or sent_back.text.strip())
            if step.reply is None and step.raised is not None and not details.has_other:
                step.reply = Reply([])  # which the framework could not take
        if details.input_tokens is not None:
            cached = (details.cache_read_tokens or 0) + (details.cache_write_tokens or 0)
            details.input_tokens = whole_input(details.input_tokens, cached)
        step.finish_reason, step.tokens = (
            details.finish_reason,
            (details.input_tokens or 0) + (details.output_tokens or 0),
        )
        spans.add_reply(self.span, details)
        return judge_reply(step, details, arguments)

    def _judge(self) -> Verdict:
        return self._verdict if self._verdict and self.step.raised is None else self._judge_reply([])

    def _record_unrun(self, prompt: Prompt) -> None:
        """A notice stands for the result of a call that never began. The call gets a step, so that it is a signal."""
        for in_prompt in prompt.results:
            if not in_prompt.fresh or in_prompt.summary.content_verdict.reason != "unfinished" or self.parent is None:
                continue
            with self.run.lock:
                known = self.parent.requests.of_invocation(self.step.invocation) if self.parent.requests else []
            for asked in (each for each in known if each.call_id == in_prompt.call_id and not each.taken):
                asked.taken, call = True, Operation(self.run.session, "tool", asked.name, self.parent)
                step = call.step
                step.call_id, step.invocation, step.result = asked.call_id, asked.invocation, in_prompt.summary
                call.fixed_verdict = judge("tool", step.name, step.result, None, self.run.rules.for_tool(step.name))
                call.start()
                call.end()
                self.step.start = time_ns()

    def _is_the_runs_own(self) -> bool:
        """A model that a tool or a guardrail calls speaks neither for the user nor to them."""
        above = self.parent
        while isinstance(above, Agent):
            above = above.parent
        return above is None and self.parent is not None

    def _check_answer(self, shown: PromptRecorder) -> None:
        step, run, self._shown = self.step, self.run, None
        if step.prompt is not None:
            with run.lock:
                run.user_answers.see_answer(step, checks.context_of(step.prompt, shown.contents, run.recent_calls))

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
            if self.run.user_answers.check.may_check and above.kind == "agent" and isinstance(prompt, PromptRecorder):
                self._shown = prompt
            # A model that a tool calls is not the agent's own next turn.
            step.inner = above.kind != "agent"
            step.invocation = above.invocation if above.kind == "agent" else above.span_id
        step.prompt = prompt.build(self.run.read) if prompt is not None else None
        if self.run.failures and step.prompt is not None and isinstance(prompt, PromptRecorder):
            for signal, _ in list(self.run.failures):
                if signal.explicit and any(appears_in(signal, text) for text in prompt.texts):
                    step.prompt.prose += f" {signal.verdict.code} {signal.evidence}"
        if step.prompt is not None:
            self._record_unrun(step.prompt)
        self.start()
        if self.run.user_answers.check.waiting is not None and not step.inner:
            with self.run.lock:
                self.run.user_answers.see_turn(step)
        if self.run.session.captures_content and not self.run.has_prompt and self._is_the_runs_own():
            texts = prompt.texts if isinstance(prompt, PromptRecorder) else []
            is_asked = step.prompt is not None and step.prompt.ends_with_user
            note_first_prompt(self.run, texts[-1] if texts and is_asked else "")
        if self.conversation and not self.run.has_question:
            self.run.see_question(self.conversation, question_in(step.prompt))
        if self.run.breakers.has_tripped or self.run.breakers.spending:
            breaker_check.check_run(self)


def _provider_of(client: object) -> str:
    return provider_named(client if isinstance(client, str) else f"{type(client).__module__}.{type(client).__name__}")


@guarded
def begin_model(
    model: str,
    prompt: prompts.PromptBuilder | None,
    *,
    client: object = None,
    tools: Collection[str] | None = None,
    max_tokens: object = None,
    parent: Operation | None = None,
) -> ModelCall | None:
    """Begins a model call.

    `prompt` is None where it cannot be seen. Directly inside another model call, nothing new begins.
    `client` is the object whose class names the provider. `tools` are the names on offer, or empty where the framework
    itself reads calls out of the model's text.
    """
    session = sessions.active()
    if session is None or isinstance(open_parent(parent), ModelCall):
        return None
    limit = max_tokens if isinstance(max_tokens, int) else None
    call = ModelCall(session, model, parent, ReplyDetails(tools=tools, max_tokens=limit, provider=_provider_of(client)))
    call.start_model(prompt)
    return call
