"""Most emitters send the whole history with each model call. Only what follows a trace's last prompt is read.

The earlier part is still compared, by its digest, since a trim that changes it is what the rules look for.
"""

from operator import attrgetter
from typing import Final, NamedTuple, Protocol

import msgspec
from xxhash import xxh3_64

from loopwatch_core.formats.messages import OBSERVED, Message, continues, read_prompt
from loopwatch_core.model.prompts import Prompt
from loopwatch_processor.pipeline.dialects.result_cache import ResultCache

_MAX_BYTES: Final = 40 * 1024**2
_BYTES_OF_AN_ENTRY: Final = 500
_BYTES_OF_A_RESULT: Final = 300
_REFUSALS_PER_ENTRY: Final = 64

_encode = msgspec.json.Encoder().encode
_excerpt = attrgetter("summary.excerpt")


class PromptHistory(Protocol):
    """The messages of one prompt, as a row of pieces."""

    def __len__(self) -> int: ...

    def encoded(self, start: int, end: int) -> bytes:
        """Those pieces, such that two neighbouring stretches add up to the whole."""

    def form(self, end: int) -> int:
        """A digest of what else gives the first pieces their meaning."""

    def messages(self, start: int) -> list[Message]:
        """From that piece on. There are none if it stands in the middle of a message."""


class ListedHistory(list[Message]):
    """Messages that have been decoded. Each is a piece."""

    def encoded(self, start: int, end: int) -> bytes:
        return _encode(self[start:end])[1:-1] + b","

    def form(self, end: int) -> int:
        return 0

    def messages(self, start: int) -> list[Message]:
        return self[start:]


class LastPrompt(NamedTuple):
    size: int  # of its history, in pieces or bytes
    digest: int
    prompt: Prompt
    weight: int


class LastPrompts:
    """The last prompt of each open trace, as far as memory allows. For one thread."""

    def __init__(self, result_cache: ResultCache) -> None:
        self.last: dict[bytes, LastPrompt] = {}
        self._read = result_cache.of_data
        self._weight = self._refusals = 0

    def read(self, trace_id: bytes, history: PromptHistory) -> Prompt | None:
        prompt, last, size = None, self.last.get(trace_id), len(history)
        running, known = xxh3_64(), 0
        if last is not None and last.size < size:
            running.update(history.encoded(0, known := last.size))
            if running.intdigest() ^ history.form(known) == last.digest and continues(new := history.messages(known)):
                prompt = read_prompt(new, self._read, name_calls=False, start=last.prompt)
        prompt = prompt or read_prompt(history.messages(0), self._read, name_calls=False)
        # What a user's text seemed to hold is a result only while that text is the last message.
        if prompt is not None and not (prompt.results and prompt.results[-1].call_id == OBSERVED):
            running.update(history.encoded(known, size))
            self.remember(trace_id, size, running.intdigest() ^ history.form(size), prompt)
        return prompt

    def read_alone(self, history: PromptHistory) -> Prompt | None:
        """For a call that has no other span beside it."""
        return read_prompt(history.messages(0), self._read, name_calls=True)

    def remember(self, trace_id: bytes, size: int, digest: int, prompt: Prompt) -> None:
        if not prompt.has_history:
            return  # a side call, or a first turn, which is quickly read again
        last, weight = self.last.get(trace_id), _BYTES_OF_AN_ENTRY + prompt.prose.__sizeof__()
        if results := prompt.results:
            weight += _BYTES_OF_A_RESULT * len(results) + sum(map(str.__sizeof__, map(_excerpt, results)))
        growth = weight - last.weight if last is not None else weight
        if self._weight + growth <= _MAX_BYTES:
            self._weight += growth
            self.last[trace_id] = LastPrompt(size, digest, prompt, weight)
            return
        # Runs take turns, so dropping the oldest would drop each just before it is needed.
        self.forget(trace_id)
        self._refusals += 1
        if self._refusals > _REFUSALS_PER_ENTRY * len(self.last):  # some are of traces whose end was never told
            self.clear()

    def clear(self) -> None:
        self.last.clear()
        self._weight = self._refusals = 0

    def forget(self, trace_id: bytes) -> None:
        if (last := self.last.pop(trace_id, None)) is not None:
            self._weight -= last.weight
