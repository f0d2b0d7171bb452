"""Codex: the rollout files under `~/.codex/sessions`, whose items are those of the Responses API."""

import re
from typing import Any, Final

from loopwatch_core.formats.entries import is_message, read_entry
from loopwatch_core.formats.fields import count, field
from loopwatch_processor.importers.importer import Fields, Imported, Importer, object_in
from loopwatch_processor.importers.spans import service
from loopwatch_processor.importers.transcripts.dialogue import Dialogue

_AGENT: Final = "codex"
_LINES: Final = ("session_meta", "response_item", "event_msg", "turn_context", "compacted")
_EXIT_CODE: Final = re.compile(r"^(?:Exit code:|Process exited with code) (-?\d{1,10})$", re.MULTILINE)
_OUTPUT: Final = "\nOutput:"


class Codex(Importer):
    name = "Codex transcript"
    if_empty = "it holds no reply of a model"
    bookkeeping = frozenset({"payload", "record_type"})

    def __init__(self, path: str) -> None:
        super().__init__(path)
        self._dialogue = Dialogue(_AGENT, path)
        self._model: Any = None

    @staticmethod
    def claims(record: Fields) -> bool:
        return record.get("type") in _LINES and type(record.get("payload")) is dict

    def read(self, record: Fields) -> Imported:
        kind, payload = record["type"], record["payload"]
        if kind == "session_meta":
            yield from self._dialogue.end_turn()
            self._dialogue = Dialogue(_AGENT, str(payload.get("id") or self.path), payload.get("id"))
            self._dialogue.resource = service(_AGENT, None, payload.get("cli_version"))
        elif kind == "turn_context":
            self._model = payload.get("model")
        elif kind == "response_item" and is_message(payload):
            entry = read_entry(payload)
            entry.results = [
                each._replace(is_error=each.is_error or _has_failed(each.content)) for each in entry.results
            ]
            yield from self._dialogue.add(payload, record.get("timestamp"), entry=entry)
            self._dialogue.describe_reply(self._model)
        elif payload.get("type") == "token_count":
            usage = field(payload, "info", "last_token_usage")
            self._dialogue.describe_reply(None, count(usage, "input_tokens"), count(usage, "output_tokens"))
        elif payload.get("type") == "turn_aborted":
            yield from self._dialogue.end_turn(was_cut=True)

    def finish(self) -> Imported:
        return self._dialogue.end_turn()


def _has_failed(content: Any) -> bool:
    """Codex states a command's exit code before its output. A bare 1 is how `rg` and `test` say no."""
    if type(content) is not str:
        return False
    if content.startswith('{"output"'):
        stated = object_in(content)
        code, output = count(stated, "metadata", "exit_code"), str(stated.get("output") or "")
    else:
        header, _, output = content.partition(_OUTPUT)
        code = int(found[1]) if (found := _EXIT_CODE.search(header, 0, 300)) else None
    return bool(code) and (code != 1 or bool(output.strip()))
