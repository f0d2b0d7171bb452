"""The policy versions that a run has used, whether it read them itself or they were read for it beforehand."""

import time
from contextvars import ContextVar
from typing import Final, NamedTuple

from loopwatch._export.span import Span
from loopwatch_core.attributes import POLICY_VERSION
from loopwatch_core.shared import policies

_CONVERSATION: Final = "gen_ai.conversation.id"
_HOLDS_FOR: Final = 60.0  # a reading older than this must not keep a rollback from a run
_MOST_READINGS: Final = 64


class Version(NamedTuple):
    number: int
    value: str = ""
    is_json: bool = False


class EarlyRead:
    """One that was made outside any run."""

    __slots__ = ("at", "conversation", "is_taken", "version")

    def __init__(self, version: Version, conversation: str) -> None:
        self.version, self.conversation = version, conversation
        self.at = time.monotonic()
        self.is_taken = False

    def is_for(self, conversation: str) -> bool:
        return self.conversation in ("", conversation) or not (conversation or self.is_taken)


_readings: ContextVar[dict[str, EarlyRead] | None] = ContextVar("loopwatch.policies", default=None)


class PolicyVersions:
    __slots__ = ("_numbers", "_text", "conversation", "held")

    def __init__(self) -> None:
        self.held: dict[str, Version] = {}  # what every further read in this run gets
        self.conversation = ""  # by which a version was chosen
        self._numbers: dict[str, int] = {}
        self._text = ""

    def add(self, name: str, number: int) -> None:
        if self._numbers.get(name) != number:
            self._numbers[name] = number
            self._text = policies.stamp(self._numbers.copy())

    def put_on(self, span: Span, has_conversation: bool = False) -> None:
        if self._text:
            span.attributes[POLICY_VERSION] = self._text
        if self.conversation and not has_conversation:
            span.attributes[_CONVERSATION] = self.conversation


def keep_for_next_run(name: str, version: Version, conversation: str) -> None:
    others = [item for item in (_readings.get() or {}).items() if item[0] != name]
    _readings.set(dict([*others[1 - _MOST_READINGS :], (name, EarlyRead(version, conversation))]))


def inherited(kind: str, conversation: str) -> PolicyVersions | None:
    """For a run that begins. Feedback is about some other run, so it inherits nothing."""
    readings = _readings.get()
    if not readings or kind in ("user_feedback", "evaluation"):
        return None
    used = PolicyVersions()
    for name, reading in readings.items():
        if not reading.is_for(conversation):
            continue
        used.add(name, reading.version.number)
        used.conversation = used.conversation or reading.conversation
        if not reading.is_taken and time.monotonic() - reading.at < _HOLDS_FOR:
            used.held[name] = reading.version
        reading.is_taken = True
    return used
