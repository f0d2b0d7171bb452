"""Gemini CLI: the session files under `~/.gemini/tmp`, as one document or as JSON Lines."""

from typing import Any, Final

from loopwatch_core.formats.entries import read_entry
from loopwatch_core.formats.fields import count
from loopwatch_processor.importers.importer import Fields, Imported, Importer, first, objects_in
from loopwatch_processor.importers.spans import service
from loopwatch_processor.importers.transcripts.dialogue import Dialogue

_AGENT: Final = "gemini-cli"
_REWRITABLE: Final = 64  # messages


class GeminiCli(Importer):
    name = "Gemini CLI transcript"
    if_empty = "it holds no reply of a model"
    bookkeeping = frozenset({"$set", "$rewindTo", "type"})  # what was rewound did happen

    def __init__(self, path: str) -> None:
        super().__init__(path)
        self._dialogue = Dialogue(_AGENT, path)
        self._session: Any = None
        self._held: dict[str, Fields] = {}  # a message is written again, under its id, when it has gained something

    @staticmethod
    def claims(record: Fields) -> bool:
        if "sessionId" in record and ("projectHash" in record or "startTime" in record):
            return "projectHash" in record or any(map(_is_message, objects_in(record.get("messages"))))
        return _is_message(record)

    def read(self, record: Fields) -> Imported:
        is_message = _is_message(record)
        if not is_message and (record["sessionId"] != self._session or "messages" in record):
            yield from self.finish()
            self._session = record["sessionId"]
            self._dialogue = Dialogue(_AGENT, str(self._session), self._session)
            self._dialogue.resource = service(_AGENT)
        for message in [record] if is_message else objects_in(record.get("messages")):
            self._held[str(message.get("id") or id(message))] = message
            if len(self._held) > _REWRITABLE:
                yield from self._add(self._held.pop(next(iter(self._held))))

    def finish(self) -> Imported:
        while self._held:
            yield from self._add(self._held.pop(next(iter(self._held))))
        yield from self._dialogue.end_turn()

    def _add(self, message: Fields) -> Imported:
        dialogue, time, content = self._dialogue, message.get("timestamp"), message.get("content")
        parts = content if type(content) is list else [content] if content else []
        if message.get("type") == "user":
            yield from dialogue.add({"role": "user", "parts": parts}, time)
        elif message.get("type") == "gemini":
            calls = objects_in(message.get("toolCalls"))
            asked = [{"functionCall": {key: call.get(key) for key in ("id", "name", "args")}} for call in calls]
            said = [
                part for part in parts if not (type(part) is dict and ("functionCall" in part or part.get("thought")))
            ]
            yield from dialogue.add({"role": "model", "parts": said + asked}, time)
            tokens = message.get("tokens")
            dialogue.describe_reply(message.get("model"), count(tokens, "input"), count(tokens, "output"))
            for call in calls:
                if call.get("status") != "cancelled" and (result := _result(call)):
                    yield from dialogue.add(result, call.get("timestamp"))
            if calls and all(call.get("status") == "cancelled" for call in calls):
                yield from dialogue.end_turn(was_cut=True)


def _is_message(record: Fields) -> bool:
    is_line = "id" in record and "timestamp" in record and "content" in record and "role" not in record
    return record.get("type") == "gemini" or (is_line and record.get("type") == "user")


def _result(call: Fields) -> Fields | None:
    """The model gets `{"output": ...}` or `{"error": ...}`."""
    given = call.get("result")
    results = read_entry({"role": "user", "parts": given if type(given) is list else [given]}).results
    content = results[0].content if results else given
    if type(content) is dict and len(content) == 1:
        content = first(content, "output", "error") if {"output", "error"} & content.keys() else content
    if content is None:
        return None
    return {
        "role": "tool",
        "tool_call_id": call.get("id"),
        "content": content,
        "is_error": call.get("status") == "error",
    }
