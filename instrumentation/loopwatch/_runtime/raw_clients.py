"""Hand-written loops on a provider's client, which only their messages tell of.

An adapter reads each request into a `ClientTranscript` and calls `begin_exchange`. The model calls of one conversation
are one run, and its messages tell of its tools.
"""

from time import monotonic, time_ns
from typing import Final, NamedTuple

from msgspec import Struct

from loopwatch._faults import guarded
from loopwatch._runtime import session as sessions
from loopwatch._runtime.breakers import enforcement
from loopwatch._runtime.steps.agents import Agent, begin_agent
from loopwatch._runtime.steps.calls import begin_call
from loopwatch._runtime.steps.models import ModelCall, PromptRecorder, begin_model
from loopwatch._runtime.steps.operation import RequestedCall, open_parent
from loopwatch._runtime.steps.waiting_loops import Loop, WaitingLoops, waiting_in
from loopwatch_core.outcome.exceptions import Raised


class ClientToolCall(NamedTuple):
    """A call that a model asked for."""

    call_id: str
    name: str
    arguments: object  # a value, or JSON text


class Result(NamedTuple):
    content: object
    is_error: bool


class Answer(Struct):
    text: str = ""
    calls: list[ClientToolCall] = []
    input_tokens: int | None = None
    output_tokens: int | None = None


class ClientTranscript:
    """Takes a request's messages in order."""

    def __init__(self, model: object, offers_tools: bool, wants_data: bool, conversation: object = None) -> None:
        """`wants_data` says that the one tool must be called, which is a way to ask for structured output."""
        self.model = model if isinstance(model, str) else "unknown"
        self.offers_tools, self.wants_data, self.conversation = offers_tools, wants_data, conversation
        self.prompt = PromptRecorder()
        self.is_readable = True
        self.topic = 0  # tells conversations apart where a provider gives all their calls the same ids
        self.calls: dict[str, ClientToolCall] = {}  # of the turn that is under way, by id
        self.results: dict[str, Result] = {}
        self.unanswered: list[str] = []  # ids of the results that follow the model's last message

    def prose(self, text: str, from_user: bool) -> None:
        self.prompt.prose(text, from_user)
        if from_user and not self.topic:
            self.topic = hash(text)

    def assistant(self, text: str, calls: list[ClientToolCall]) -> None:
        self.prompt.assistant(text)
        self.unanswered = []
        if not calls:
            self.calls, self.results = {}, {}
        for call in calls:
            self.calls[call.call_id] = call
            self.results.pop(call.call_id, None)

    def result(self, call_id: str, content: object, is_error: bool = False) -> None:
        self.prompt.result(call_id, "", content, is_error)
        self.results[call_id] = Result(content, is_error)
        self.unanswered.append(call_id)


AGENT_NAME: Final = "assistant"


class Exchange:
    """One request and its reply."""

    def __init__(self, call: ModelCall, loop: Loop, waiting: WaitingLoops, wants_data: bool) -> None:
        self.call = loop.call = call
        self._loop, self._waiting, self._wants_data = loop, waiting, wants_data
        self._has_answer = False

    def wait_for_reader(self) -> None:
        """The app has a stream, which it may never read."""
        self._waiting.add(self._loop)

    def touch(self) -> None:
        self._loop.touched = monotonic()

    def replied(self, answer: Answer) -> None:
        """A stream may tell it again, once the token counts have come."""
        call, loop = self.call, self._loop
        if call.ended:
            return
        call.replied(answer.text, answer.calls, answer.input_tokens, answer.output_tokens)
        self._has_answer = True
        loop.asked, loop.asked_at = [] if self._wants_data else _asked_by(call), time_ns()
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


def is_watched_above() -> bool:
    """Whether a framework's adapter has this model call already, or nothing is watched at all."""
    return isinstance(open_parent(None), ModelCall) or sessions.active() is None


def begin_exchange(transcript: ClientTranscript) -> Exchange | None:
    if (session := sessions.active()) is None:
        return None
    waiting, around = waiting_in(session), open_parent(None)
    loop = waiting.take(transcript.results, transcript.topic) if transcript.unanswered else None
    if loop is not None:
        loop.end_call()
    else:
        loop = Loop(None, transcript.topic)
        # Inside an agent, a call whose request was not seen here is its framework's.
        loop.asked = _asked_elsewhere(transcript, waiting) if around is None else []
    if loop.agent is None and (around is None or (around.step.kind == "tool" and transcript.offers_tools)):
        loop.agent = begin_agent(AGENT_NAME, conversation=transcript.conversation)
    loop.drive()
    parent = loop.agent or around
    if isinstance(parent, Agent):
        _record_calls(loop, transcript, parent, waiting)
    call = begin_model(transcript.model, transcript.prompt if transcript.is_readable else None, parent=parent)
    return Exchange(call, loop, waiting, transcript.wants_data) if call is not None else None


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


def _record_calls(loop: Loop, transcript: ClientTranscript, agent: Agent, waiting: WaitingLoops) -> None:
    for index, asked in enumerate(loop.asked):
        waiting.note_judged(asked.call_id, transcript.topic)
        if not asked.taken and (result := transcript.results.get(asked.call_id)) is not None:
            asked.taken = True
            start = loop.asked_at and loop.asked_at + index
            _record_call(ClientToolCall(asked.call_id, asked.name, asked.arguments), result, agent, start)
    agent.refusal = None


def _record_call(wanted: ClientToolCall, result: Result, agent: Agent, start: int) -> None:
    call = begin_call("tool", wanted.name, wanted.arguments, call_id=wanted.call_id, parent=agent)
    if call is None:
        return
    call.step.orphan, call.refusal = False, agent.refusal
    if start:  # it ran at some time since the model asked
        call.step.start = call.span.start = start
    if result.is_error:
        call.flagged()
    call.returned(result.content)
    call.end()


def _note_error(call: ModelCall, error: BaseException | Raised) -> None:
    if isinstance(error, Raised):
        call.step.raised = error
    else:
        call.raised(error)
