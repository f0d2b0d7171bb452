"""A request to a model and its reply, as a provider's client sends and gets them, in no provider's format."""

from typing import NamedTuple

from msgspec import Struct

from loopwatch._runtime.steps.models import PromptBuilder


class Wanted(NamedTuple):
    """A call that a model asked for."""

    call_id: str
    name: str
    arguments: object  # a value, or JSON text


class Result(NamedTuple):
    content: object
    is_error: bool


class Answer(Struct):
    text: str = ""
    calls: list[Wanted] = []
    input_tokens: int | None = None
    output_tokens: int | None = None


class Transcript:
    """Takes a request's messages in order."""

    def __init__(self, model: object, offers_tools: bool, wants_data: bool, conversation: object = None) -> None:
        """`wants_data` says that the one tool must be called, which is a way to ask for structured output."""
        self.model = model if isinstance(model, str) else "unknown"
        self.offers_tools, self.wants_data, self.conversation = offers_tools, wants_data, conversation
        self.prompt = PromptBuilder()
        self.is_readable = True
        self.topic = 0  # tells conversations apart where a provider gives all their calls the same ids
        self.calls: dict[str, Wanted] = {}  # of the turn that is under way, by id
        self.results: dict[str, Result] = {}
        self.unanswered: list[str] = []  # ids of the results that follow the model's last message

    def prose(self, text: str, from_user: bool) -> None:
        self.prompt.prose(text, from_user)
        if from_user and not self.topic:
            self.topic = hash(text)

    def assistant(self, text: str, calls: list[Wanted]) -> None:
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
