"""Which message answers which call. smolagents merges a step's results into one text, with no ids."""

from dataclasses import dataclass
from typing import Any

from loopwatch._runtime import PromptRecorder, StateKey
from loopwatch.frameworks._common import field

_OBSERVATION = "Observation:\n"


@dataclass
class _Asked:
    request: Any  # smolagents' ToolCall
    name: str  # of the tool that is to run
    begun: bool = False
    observation: str | None = None
    error: BaseException | None = None

    def redirect(self, fallback: str) -> None:
        self.name, self.begun = fallback, False


class Transcript:
    """One run's. It holds nothing that the agent's own memory does not."""

    def __init__(self) -> None:
        self._asked: list[_Asked] = []  # in the step that is under way
        self._by_step: dict[int, tuple[Any, list[_Asked]]] = {}  # the step is kept, so that its id stays its own
        self._by_message: dict[int, tuple[Any, Any]] = {}  # of the prompt that is being written

    def asked(self, request: Any) -> None:
        self._asked.append(_Asked(request, request.name))

    def claim(self, name: str, arguments: Any) -> _Asked | None:
        for asked in self._asked:
            if not asked.begun and asked.name == name and (asked.request.arguments or {}) == arguments:
                asked.begun = True
                return asked
        return None

    def observed(self, output: Any) -> None:
        for asked in self._asked:
            if asked.request is output.tool_call:
                asked.observation = output.observation

    def step_ended(self, step: Any) -> None:
        asked, self._asked = [each for each in self._asked if each.begun], []
        self._by_step.setdefault(id(step), (step, asked))

    def wrote(self, step: Any, messages: Any) -> None:
        self._by_message.update({id(message): (message, step) for message in messages})

    def prompt_of(self, messages: Any) -> PromptRecorder:
        prompt = PromptRecorder()
        by_message, self._by_message = self._by_message, {}
        replies: list[str] = []
        for message, following in zip(messages, [*messages[1:], None], strict=False):
            role, text = field(message, "role"), text_of(message)
            step = by_message.get(id(message), (None, None))[1]
            if role in ("assistant", "tool-call"):
                prompt.assistant(text)
            elif role != "tool-response":
                prompt.prose(text, from_user=role == "user")
            else:
                replies.append(text.removeprefix(_OBSERVATION))
                if step is None or by_message.get(id(following), (None, None))[1] is not step:
                    self._add_results(prompt, step, "\n".join(replies), is_last=following is None)
                    replies = []
        return prompt

    def _add_results(self, prompt: PromptRecorder, step: Any, text: str, is_last: bool) -> None:
        prompt.assistant()  # a step that failed may have left no message of the model's
        calls = self._by_step.get(id(step), (None, []))[1]
        if not calls:  # what some code printed, in which only a result's words can be looked for
            prompt.prose(text, from_user=False)
            if not is_last:  # as in the prompt for a plan. Of prose, only the last message is searched
                prompt.result("", "", text)
        for call in calls:
            if (shown := _part_for(call, calls, step, text)) is not None:
                prompt.result(call.request.id, call.request.name, shown)


def _part_for(call: _Asked, calls: list[_Asked], step: Any, text: str) -> str | None:
    if len(calls) == 1:
        return text
    if step.error is not None:  # the first error is all that is kept of the step
        return text if call.error is step.error else None
    if _stands_in(call, text):
        return call.observation
    for other in calls:
        if other.observation and _stands_in(other, text):
            text = text.replace(other.observation, "", 1)
    return text.strip()


def _stands_in(call: _Asked, text: str) -> bool:
    return call.observation == "" or f"\n{call.observation}\n" in f"\n{text}\n"


def text_of(message: Any) -> str:
    content = field(message, "content") or ""
    if isinstance(content, str):
        return content
    return "".join(field(part, "text") or "" for part in content) if isinstance(content, list) else ""


TRANSCRIPT = StateKey[Transcript]()  # of a run
REQUEST = StateKey[_Asked | None]()  # that a call answers
