"""What a model was shown and what it said, reduced to what the rules need."""

from collections.abc import Callable
from typing import Any, Final

from msgspec import Struct
from msgspec.structs import replace

from loopwatch_core.model.arguments import Arguments
from loopwatch_core.outcome import ResultSummary
from loopwatch_core.outcome.reasons import failure
from loopwatch_core.text.excerpts import clip
from loopwatch_core.text.fingerprints import digest

# History is resent with every call. Reading only its end keeps a long run's cost linear.
OLDER_RESULTS_KEPT: Final = 12
_PROSE_END: Final = 768
_ANSWER_HEAD: Final = 3000
_ANSWER_TAIL: Final = 1000


class ResultInPrompt(Struct, gc=False):
    """A tool's result as it stands in a prompt."""

    call_id: str
    name: str
    summary: ResultSummary
    fresh: bool  # it follows the model's last message, so the model has not answered it yet


class ToolRequest(Struct, gc=False):
    """A call that the model asked for."""

    call_id: str
    name: str
    arguments: Arguments | None


class Prompt(Struct, gc=False, omit_defaults=True):
    """What a model was shown: the tools' results, and the little that the rules need of the rest."""

    results: list[ResultInPrompt]
    has_all_results: bool = True  # False if older ones were left out
    prose: str = ""  # the ends of the last message, unless that is a tool's
    prose_size: int = 0  # of everything that the system and the user said
    opening: int = 0  # digest of the first message, if the system or the user wrote it
    has_history: bool = False  # it holds earlier messages of the model
    ends_with_user: bool = False
    instructions: int = 0  # digest of the system instructions, where they are sent beside the messages
    asked: tuple[tuple[str, str], ...] = ()  # ids and names of the model's last calls, where needed
    opens_with_system: bool = False

    def result_of(self, call_id: str) -> ResultInPrompt | None:
        for in_prompt in reversed(self.results):  # some providers number their calls afresh in each turn
            if in_prompt.call_id == call_id:
                return in_prompt
        return None

    def add_result(self, call_id: str, summary: ResultSummary) -> None:
        self.results.append(ResultInPrompt(call_id, "", summary, fresh=True))

    def followed_by(self, in_prompt: ResultInPrompt) -> "Prompt":
        """What a builder gives for these messages, then one of the model's, then that result."""
        results = self.results[-OLDER_RESULTS_KEPT:]
        has_all_results = self.has_all_results and len(results) == len(self.results)
        at = len(results)
        while at and (last := results[at - 1]).fresh:
            results[at := at - 1] = ResultInPrompt(last.call_id, last.name, last.summary, False)
        results.append(in_prompt)
        return Prompt(
            results, has_all_results, "", self.prose_size, self.opening, True, False, 0, (), self.opens_with_system
        )

    def request_for(self, in_prompt: ResultInPrompt) -> ToolRequest:
        """The call that a fresh result answers, as far as the prompt itself tells."""
        names = [name for call_id, name in self.asked if call_id == in_prompt.call_id]
        fresh = [other for other in self.results if other.fresh]
        last_asked = {name for _, name in self.asked[-len(fresh) :]}
        name = names[-1] if names else last_asked.pop() if len(last_asked) == 1 else ""
        return ToolRequest(in_prompt.call_id, in_prompt.name or name, None)


class Reply(Struct, gc=False):
    """What a model said: the calls that it asked for, or its answer."""

    requests: list[ToolRequest]
    answer: str = ""  # what it said, if it asked for no call
    has_remarks: bool = False  # it said something beside its requests
    cut: bool = False  # the arguments of its last request are not whole
    hosted: bool = False  # the provider ran tools of its own, whose results no prompt shows


def clip_answer(text: str) -> str:
    return clip(text, _ANSWER_HEAD, _ANSWER_TAIL)


class PromptBuilder:
    """Takes a prompt's messages in order, whatever format they came in."""

    __slots__ = (
        "_answered",
        "_has_history",
        "_last_role",
        "_last_text",
        "_opening",
        "_opens_with_system",
        "_prose_size",
        "_results",
        "_start",
    )

    def __init__(self, start: Prompt | None = None) -> None:
        """`start` is an earlier prompt that this one continues with a message of the model's."""
        self._start = start
        self._results: list[tuple[str, str, Any, bool]] = []
        self._answered = 0
        self._has_history = self._opens_with_system = False
        self._last_role = self._last_text = ""
        self._opening, self._prose_size = (start.opening, start.prose_size) if start else (0, 0)

    @property
    def awaits_results(self) -> bool:
        """Whether the last message was a result, or one of the model's that did not end in words."""
        return self._last_role in ("assistant", "tool") and not self._last_text

    def prose(self, text: str, from_user: bool) -> None:
        if not self._last_role:
            self._opening, self._opens_with_system = digest(text[:256]), not from_user
        self._prose_size += len(text)
        self._last_role = "user" if from_user else "system"
        self._last_text = text

    def assistant(self, text: str = "") -> None:
        self._has_history = True
        self._answered = len(self._results)
        self._last_role = "assistant"
        self._last_text = text

    def result(self, call_id: str, name: str, content: Any, is_error: bool = False) -> None:
        self._results.append((call_id, name, content, is_error))
        self._last_role = "tool"
        self._last_text = ""

    def build(self, read: Callable[[Any], ResultSummary]) -> Prompt | None:
        """None if there was no message at all, which is how some emitters say that content capture is off."""
        if not self._last_role:
            return None
        answered = self._answered
        index = first = answered - OLDER_RESULTS_KEPT if answered > OLDER_RESULTS_KEPT else 0
        results, has_all_results = [], first == 0
        if (start := self._start) is not None:
            kept = start.results[max(0, len(start.results) + answered - OLDER_RESULTS_KEPT) :]
            results = [
                ResultInPrompt(in_prompt.call_id, in_prompt.name, in_prompt.summary, False)
                if in_prompt.fresh
                else in_prompt
                for in_prompt in kept
            ]
            has_all_results = has_all_results and start.has_all_results and len(kept) == len(start.results)
        for call_id, name, content, is_error in self._results[first:] if first else self._results:
            results.append(
                ResultInPrompt(call_id, name, _flagged(read(content)) if is_error else read(content), index >= answered)
            )
            index += 1
        prose = self._last_text and clip(self._last_text, _PROSE_END, _PROSE_END)
        ends_with_user = self._last_role == "user"
        prompt = Prompt(
            results, has_all_results, prose, self._prose_size, self._opening, self._has_history, ends_with_user
        )
        prompt.opens_with_system = start.opens_with_system if start else self._opens_with_system
        return prompt


def _flagged(summary: ResultSummary) -> ResultSummary:
    stated = summary.content_verdict if summary.content_verdict.state == "failed" else failure(summary.excerpt)
    return replace(summary, content_verdict=replace(stated, doubt=None, flagged=True))
