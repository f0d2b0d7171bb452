"""Hand-written loops on a provider's client, which only their messages tell of.

An adapter reads each request into a `ClientTranscript` and calls `begin_exchange`. The model calls of one conversation
are one run, and its messages tell of its tools.
"""

from collections.abc import Collection
from time import monotonic, time_ns
from typing import Final, NamedTuple

from loopwatch._faults import guarded
from loopwatch._runtime import session as sessions
from loopwatch._runtime.breakers import enforcement
from loopwatch._runtime.steps.agents import Agent, begin_agent
from loopwatch._runtime.steps.calls import begin_call
from loopwatch._runtime.steps.models import ModelCall, PromptRecorder, begin_model
from loopwatch._runtime.steps.operation import RequestedCall, open_parent
from loopwatch._runtime.steps.undeclared import SeenTool
from loopwatch._runtime.steps.waiting_loops import Loop, WaitingLoops, waiting_in
from loopwatch_core.formats.exchange import ProviderReply, RequestOptions, WrittenCall
from loopwatch_core.model.replies import goes_on
from loopwatch_core.outcome.exceptions import Raised


class ReturnedResult(NamedTuple):
    content: object
    is_error: bool


class ClientTranscript:
    """Takes a request's messages in order."""

    def __init__(self) -> None:
        self.prompt = PromptRecorder()
        self.ends_with_model = False
        self.topic = 0  # tells conversations apart where a provider gives all their calls the same ids
        self.calls: dict[str, WrittenCall] = {}  # of the turn that is under way, by id
        self.results: dict[str, ReturnedResult] = {}
        self.unanswered: list[str] = []  # ids of the results that follow the model's last message

    def prose(self, text: str, from_user: bool) -> None:
        self.prompt.prose(text, from_user)
        self.ends_with_model = False
        if from_user and not self.topic:
            self.topic = hash(text)

    def assistant(self, text: str, calls: list[WrittenCall]) -> None:
        self.prompt.assistant(text)
        self.unanswered, self.ends_with_model = [], True
        if not calls:
            self.calls, self.results = {}, {}
        for call in calls:
            self.calls[call.call_id] = call
            self.results.pop(call.call_id, None)

    def result(self, call_id: str, content: object, is_error: bool = False) -> None:
        self.prompt.result(call_id, "", content, is_error)
        self.results[call_id] = ReturnedResult(content, is_error)
        self.unanswered.append(call_id)
        self.ends_with_model = False


AGENT_NAME: Final = "assistant"


class ReplyListener:
    """Hears of a client's reply. A framework's adapter has the model call, and lacks what the framework drops."""

    def __init__(self, call: ModelCall) -> None:
        self.call, self._number = call, call.requests_sent

    @property
    def has_client_below(self) -> bool:
        return self._number != self.call.requests_sent

    def wait_for_reader(self) -> None:
        """The app has a stream, which it may never read."""

    def touch(self) -> None:
        """The stream is still being read."""

    def replied(self, reply: ProviderReply) -> None:
        """A stream may tell it again. The latest request counts, which is that of the client nearest the provider."""
        if not self.has_client_below:
            self.call.sent_back = reply

    def end(self, error: BaseException | Raised | None = None) -> None:
        """The reply is over."""


class Exchange(ReplyListener):
    """One request of a hand-written loop, and its reply."""

    def __init__(self, call: ModelCall, loop: Loop, waiting: WaitingLoops, wants_data: bool) -> None:
        super().__init__(call)
        loop.call = call
        self._loop, self._waiting, self._wants_data = loop, waiting, wants_data
        self._has_answer = False
        self.tool_names: Collection[object] = ()  # of the tools on offer; empty where they are not all known

    def wait_for_reader(self) -> None:
        self._waiting.add(self._loop)

    def touch(self) -> None:
        self._loop.touched = monotonic()

    def replied(self, reply: ProviderReply) -> None:
        call, loop = self.call, self._loop
        if call.ended:
            return
        # A call may be run as soon as its chunk has come, and before the rest.
        taken = {asked.call_id for asked in loop.asked if asked.taken} if self._has_answer else ()
        call.replied(reply.text, reply.calls, details=reply.details)
        self._has_answer = True
        if reply.details.error is not None:  # the app may send the same results again
            return
        loop.asked, loop.asked_at = [] if self._wants_data else _asked_by(call), time_ns()
        for asked in loop.asked:
            asked.taken = asked.call_id in taken
            asked.is_made_up = bool(self.tool_names) and asked.name not in self.tool_names
        loop.tools.expect(loop.asked)
        if not loop.asked and goes_on(reply.details.finish_reason):
            loop.asked = [RequestedCall(_rest_of_turn(loop.topic), "", None, AGENT_NAME, b"", taken=True)]
        if loop.asked:
            self._waiting.add(loop)

    def answered(self, message: str) -> enforcement.RunEnded | None:
        """The request is not sent, as a breaker has ended the run. See `enforcement.answered`."""
        ended = enforcement.answered(self.call, message)
        self._waiting.remove(self._loop)
        self._loop.end()
        return ended

    @guarded
    def end(self, error: BaseException | Raised | None = None) -> None:
        call, loop = self.call, self._loop
        if call.ended:
            return
        if error is not None and not self._has_answer:
            _note_error(call, error)
        elif not self._has_answer:
            loop.asked = []
        call.end()
        if loop.agent is not None:
            loop.agent.step.raised = call.step.raised
        # After a failure, the app may send the same results again.
        if loop.asked and call.step.verdict.outcome != "paused":
            self._waiting.add(loop)
        else:
            self._waiting.remove(loop)
            loop.end()


def _rest_of_turn(topic: int) -> str:
    """Stands for a call's id, where the provider has paused its turn and the app is to send the reply back."""
    return f"paused {topic}"


def exchange_under_framework(request: RequestOptions, client: object) -> ReplyListener | None:
    """If a framework's adapter has this model call already."""
    if not isinstance(call := open_parent(None), ModelCall):
        return None
    call.sent(request, client)
    return ReplyListener(call)


def begin_exchange(request: RequestOptions, transcript: ClientTranscript, client: object) -> Exchange | None:
    if (session := sessions.active()) is None:
        return None
    waiting, around = waiting_in(session), open_parent(None)
    loop = waiting.take(transcript.results, transcript.topic) if transcript.unanswered else None
    if transcript.ends_with_model:
        loop = waiting.take([_rest_of_turn(transcript.topic)], transcript.topic)
    if loop is not None:
        loop.end_call()
    else:
        loop = Loop(None, transcript.topic)
        # Inside an agent, a call whose request was not seen here is its framework's.
        loop.asked = _asked_elsewhere(transcript, waiting) if around is None else []
    if loop.agent is None and (around is None or (around.step.kind == "tool" and request.tools)):
        loop.agent = begin_agent(AGENT_NAME, conversation=request.conversation)
    loop.drive()
    parent, seen = loop.agent or around, loop.tools.close()
    if isinstance(parent, Agent):
        _record_calls(loop, transcript, parent, waiting, seen)
    call = begin_model(request.model or "unknown", transcript.prompt if request.has_messages else None, parent=parent)
    if call is None:
        return None
    call.sent(request, client)
    return Exchange(call, loop, waiting, request.wants_data)


def _asked_by(call: ModelCall) -> list[RequestedCall]:
    """The very records that a traced tool marks as taken."""
    requests = call.parent.requests if isinstance(call.parent, Agent) else None
    with call.run.lock:
        return requests.of_invocation(call.step.invocation) if requests is not None else []


def _asked_elsewhere(transcript: ClientTranscript, waiting: WaitingLoops) -> list[RequestedCall]:
    """By another process, or too long ago. Results that the model has answered are history."""
    calls = (transcript.calls[call_id] for call_id in transcript.unanswered if call_id in transcript.calls)
    return [
        RequestedCall(*call, AGENT_NAME, b"") for call in calls if waiting.note_judged(call.call_id, transcript.topic)
    ]


def _record_calls(
    loop: Loop, transcript: ClientTranscript, agent: Agent, waiting: WaitingLoops, seen: dict[str, SeenTool]
) -> None:
    for index, asked in enumerate(loop.asked):
        waiting.note_judged(asked.call_id, transcript.topic)
        if not asked.taken and (result := transcript.results.get(asked.call_id)) is not None:
            asked.taken = True
            start = loop.asked_at and loop.asked_at + index
            wanted = WrittenCall(asked.call_id, asked.name, asked.arguments)
            _record_call(wanted, result, agent, start, seen.get(asked.call_id))
    agent.refusal = None


def _record_call(wanted: WrittenCall, result: ReturnedResult, agent: Agent, start: int, seen: SeenTool | None) -> None:
    call = begin_call("tool", wanted.name, wanted.arguments, call_id=wanted.call_id, parent=agent)
    if call is None:
        return
    call.step.orphan, call.refusal = False, agent.refusal
    with call.run.lock:
        call.run.endings.hide_tools(call.owner)
    if start:  # it ran at some time since the model asked
        call.step.start = call.span.start = start
    if seen is not None:
        call.below, call.function = seen
    if result.is_error:
        call.flagged()
    call.returned(result.content)
    call.end()


def _note_error(call: ModelCall, error: BaseException | Raised) -> None:
    if isinstance(error, Raised):
        call.step.raised = error
    else:
        call.raised(error)
