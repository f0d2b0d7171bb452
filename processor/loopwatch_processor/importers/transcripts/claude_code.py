"""Claude Code: the session files under `~/.claude/projects`, and what `--output-format stream-json` prints."""

from typing import Any, Final

from loopwatch_core.bounded import put_bounded
from loopwatch_core.formats.entries import read_entry
from loopwatch_core.formats.fields import count
from loopwatch_processor.importers.importer import Fields, Imported, Importer, first, object_in
from loopwatch_processor.importers.spans import service
from loopwatch_processor.importers.transcripts.dialogue import Dialogue

_AGENT: Final = "claude-code"
_INTERRUPTED: Final = "[Request interrupted by user"
_OWN_NOTICE: Final = "<synthetic>"  # the model of a message that Claude Code wrote itself
_INPUT_TOKENS: Final = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
_MAX_OPEN: Final = 256
_REMEMBERED_LINES: Final = 20_000


class ClaudeCode(Importer):
    name = "Claude Code transcript"
    if_empty = "it holds no reply of a model"
    bookkeeping = frozenset({"type"})  # summaries, snapshots and progress, of which each version adds more

    def __init__(self, path: str) -> None:
        super().__init__(path)
        self._dialogues: dict[tuple[str, str], Dialogue] = {}  # by session and sub-agent
        self._threads: dict[str, str] = {}  # the sub-agent of each recent line

    @staticmethod
    def claims(record: Fields) -> bool:
        is_line = not record.keys().isdisjoint(("sessionId", "session_id", "uuid", "timestamp"))
        return is_line and record.get("type") in ("user", "assistant") and type(record.get("message")) is dict

    def read(self, record: Fields) -> Imported:
        line = f"{record.get('uuid')} {record.get('sessionId')}"
        if record.get("uuid") and line in self._threads and record.get("timestamp"):
            return  # written again, as after a compaction
        thread = self._thread_of(record)
        put_bounded(self._threads, line, thread, _REMEMBERED_LINES)
        session = first(record, "sessionId", "session_id")
        key = str(session), thread
        dialogue = self._dialogues.pop(key, None) or self._new(record, session, thread)
        self._dialogues[key] = dialogue
        if len(self._dialogues) > _MAX_OPEN:
            yield from self._dialogues.pop(next(iter(self._dialogues))).end_turn()
        message, time = {"role": record["type"], **record["message"]}, record.get("timestamp")
        entry = read_entry(message)
        if record.get("isApiErrorMessage"):
            yield from dialogue.fail(entry.text, time)
        elif entry.role == "user" and entry.text.startswith(_INTERRUPTED) and not entry.results:
            yield from dialogue.end_turn(was_cut=True)
        elif message.get("model") != _OWN_NOTICE:
            yield from dialogue.add(message, time, message.get("id"), entry)
            if usage := object_in(message.get("usage")):
                tokens_in = sum(count(usage, key) or 0 for key in _INPUT_TOKENS)
                dialogue.describe_reply(message.get("model"), tokens_in, count(usage, "output_tokens"))

    def finish(self) -> Imported:
        for dialogue in self._dialogues.values():
            yield from dialogue.end_turn()

    def _thread_of(self, record: Fields) -> str:
        """Empty for the main agent. Early versions tell sub-agents apart only by each line's parent."""
        if not record.get("isSidechain"):
            return str(record.get("parent_tool_use_id") or "")
        parent = f"{record.get('parentUuid')} {record.get('sessionId')}"
        return str(record.get("agentId") or self._threads.get(parent) or record.get("uuid"))

    def _new(self, record: Fields, session: Any, thread: str) -> Dialogue:
        key = f"{session} {thread}" if record.get("timestamp") else f"{self.path} {session} {thread}"
        dialogue = Dialogue(f"{_AGENT}-subagent" if thread else _AGENT, key, None if thread else session)
        dialogue.resource = service(_AGENT, None, record.get("version"))
        return dialogue
