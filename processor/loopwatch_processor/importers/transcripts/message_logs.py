"""Plain logs of messages: whole conversations, requests with their responses, or one message after another."""

from typing import Any, Final

import xxhash

from loopwatch_core.formats.entries import MessageEntry, is_message, read_entry
from loopwatch_core.formats.fields import field
from loopwatch_core.formats.messages import Message, messages_in
from loopwatch_processor.importers.importer import Fields, Imported, Importer, first, object_in, objects_in
from loopwatch_processor.importers.spans import utf8
from loopwatch_processor.importers.transcripts.dialogue import Dialogue

_AGENT: Final = "assistant"
_LISTS: Final = ("messages", "input", "contents", "conversation", "conversations", "history", "traj", "trajectory")
_REQUESTS: Final = ("request", "body", "request_body", "kwargs", "params")
_RESPONSES: Final = ("response", "response_body", "completion")
_MAX_OPEN: Final = 256


class MessageLogs(Importer):
    name = "message log"
    if_empty = "it holds no reply of a model"

    def __init__(self, path: str) -> None:
        super().__init__(path)
        self._open: dict[Any, Dialogue] = {}  # by the digest of their messages or their last response's id
        self._loose: Dialogue | None = None
        self._last_role = ""
        self._count = 0

    @staticmethod
    def claims(record: Fields) -> bool:
        return is_message(record) or bool(_sent(_request(record))) or _is_response(record)

    def read(self, record: Fields) -> Imported:
        request = _request(record)
        if is_message(record) or not (sent := _sent(request) or _asked(request)):
            yield from self._read_loose(record)
            return
        if instructions := first(request, "system", "instructions"):
            sent = [{"role": "system", "content": instructions}, *sent]
        response = _response(record)
        messages = sent + _received(response)
        entries = [read_entry(message) for message in messages]
        digests = _digests(entries)
        # Each request repeats the conversation so far, so only what follows an earlier record is new.
        known = next((count for count in range(len(sent) - 1, 0, -1) if digests[count - 1] in self._open), 0)
        earlier = request.get("previous_response_id")
        dialogue = self._open.pop(digests[known - 1] if known else str(earlier), None)
        if dialogue is None:
            # A finished conversation has the same ids in a copy of its file. Two logs of requests may begin alike.
            key = self.path if response or entries[-1].role != "assistant" else xxhash.xxh3_64_hexdigest(utf8(entries))
            dialogue = self._new(record, key, is_whole=not (earlier or request.get("conversation")))
        for message, entry in zip(messages[known:], entries[known:], strict=True):
            yield from dialogue.add(message, entry=entry)
            if entry.role == "assistant":
                dialogue.describe_reply(request.get("model"))
        usage = object_in(response.get("usage"))
        dialogue.describe_reply(
            None, first(usage, "prompt_tokens", "input_tokens"), first(usage, "completion_tokens", "output_tokens")
        )
        is_kept_by_the_provider = response.get("object") == "response" and (earlier or response.get("store"))
        yield from self._keep(digests[-1], dialogue, str(response.get("id")) if is_kept_by_the_provider else None)

    def finish(self) -> Imported:
        for dialogue in dict.fromkeys([*self._open.values(), self._loose]):
            yield from dialogue.end_turn() if dialogue else ()

    def _keep(self, digest: int, dialogue: Dialogue, response_id: str | None) -> Imported:
        if same := self._open.pop(response_id or digest, None):
            yield from same.end_turn()
        self._open[response_id or digest] = dialogue
        if len(self._open) > _MAX_OPEN:
            yield from self._open.pop(next(iter(self._open))).end_turn()

    def _read_loose(self, record: Fields) -> Imported:
        """Nothing says where one conversation ends, so none is taken for whole."""
        self._loose = self._loose or self._new({}, self.path, is_whole=False)
        for message in [record] if is_message(record) else _received(record):
            entry = read_entry(message)
            if entry.role == "system" and self._last_role in ("assistant", "tool"):
                yield from self._loose.end_turn()
            self._last_role = entry.role
            yield from self._loose.add(message, entry=entry)

    def _new(self, record: Fields, key: str, is_whole: bool) -> Dialogue:
        self._count += 1
        conversation = first(record, "conversation_id", "session_id", "thread_id")
        return Dialogue(_AGENT, f"{key} {self._count}", conversation, is_whole)


def _request(record: Fields) -> Fields:
    return object_in(first(record, *_REQUESTS)) or record


def _sent(request: Fields) -> list[Message]:
    for key in _LISTS:
        if key in request and any(map(is_message, listed := objects_in(request[key]))):
            return listed
    return []


def _asked(request: Fields) -> list[Message]:
    """The Responses API takes plain text too."""
    return [{"role": "user", "content": request["input"]}] if type(request.get("input")) is str else []


def _response(record: Fields) -> Fields:
    response = object_in(first(record, *_RESPONSES)) or (record if "choices" in record or "output" in record else {})
    return object_in(response.get("body")) or response


def _is_response(record: Fields) -> bool:
    response = _response(record)
    return response.get("object") in ("chat.completion", "response") and bool(_received(response))


def _received(response: Fields) -> list[Message]:
    if choices := objects_in(response.get("choices")):
        message = object_in(choices[0].get("message"))
        return [message | {"role": "assistant", "finish_reason": choices[0].get("finish_reason")}] if message else []
    messages = list(filter(is_message, messages_in(response)))
    if messages and (reason := field(response, "incomplete_details", "reason")):
        messages[-1] = messages[-1] | {"finish_reason": reason}
    return messages


def _digests(entries: list[MessageEntry]) -> list[int]:
    """Of the conversation up to each message. A reply may be sent back in another form than it came in."""
    running, digests = xxhash.xxh3_64(), []
    for entry in entries:
        ids = [call.call_id or call.name for call in entry.calls] + [result.call_id for result in entry.results]
        if entry.text or ids:
            running.update(utf8([entry.role, entry.text, ids]))
        digests.append(running.intdigest())
    return digests
