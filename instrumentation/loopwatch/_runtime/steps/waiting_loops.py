"""Hand-written loops that wait: for the results of the calls that their model asked for, or for a stream's reader."""

from __future__ import annotations

import atexit
import threading
from collections.abc import Iterable
from contextvars import ContextVar
from time import monotonic
from typing import Final

from loopwatch._faults import guarded
from loopwatch._runtime import session as sessions
from loopwatch._runtime.steps.agents import Agent
from loopwatch._runtime.steps.models import ModelCall
from loopwatch._runtime.steps.operation import RequestedCall
from loopwatch_core.bounded import put_bounded
from loopwatch_core.model.arguments import Arguments

IDLE_SECONDS = 240.0
MAX_LOOPS = 1024
_MAX_JUDGED: Final = 4096

_driven: ContextVar[object] = ContextVar("loopwatch.loop")


class Loop:
    __slots__ = ("agent", "asked", "asked_at", "call", "mark", "topic", "touched")

    def __init__(self, agent: Agent | None, topic: int) -> None:
        self.agent = agent  # None where the loop runs inside an agent that someone else began
        self.topic = topic
        self.call: ModelCall | None = None  # the latest
        self.asked: list[RequestedCall] = []
        self.asked_at = 0  # nanoseconds
        self.touched = monotonic()
        self.mark = object()  # stands for it in a context, which must not keep it alive

    def drive(self) -> None:
        """The current thread or task is the one that sends its requests."""
        _driven.set(self.mark)

    def end_call(self) -> None:
        """A stream that is still open will not be read any further."""
        if self.call is not None and not self.call.ended:
            if self.call.step.reply is None:
                self.call.paused()
                if self.agent is not None:
                    self.agent.paused()
            self.call.end()

    def end(self) -> None:
        self.end_call()
        if self.agent is not None:
            self.agent.end()


class WaitingLoops:
    def __init__(self, session: sessions.Session) -> None:
        self.owner = session, sessions.forks
        self._lock = threading.RLock()  # the garbage collector may close a stream at any time
        self._loops: dict[Loop, list[str]] = {}  # oldest first, each with the ids of its calls
        self._by_call: dict[str, list[Loop]] = {}
        self._judged: dict[int, None] = {}
        self._closed = threading.Event()
        self._sweeper: threading.Thread | None = None

    def add(self, loop: Loop) -> None:
        with self._lock:
            self.remove(loop)
            loop.touched = monotonic()
            self._loops[loop] = [asked.call_id for asked in loop.asked]
            for asked in loop.asked:
                self._by_call.setdefault(asked.call_id, []).append(loop)
            oldest = next(iter(self._loops)) if len(self._loops) > MAX_LOOPS else None
            if self._sweeper is None:
                self._sweeper = threading.Thread(target=self._sweep, name="loopwatch-idle", daemon=True)
                self._sweeper.start()
        if oldest is not None:
            self._end([oldest])

    def remove(self, loop: Loop) -> bool:
        with self._lock:
            call_ids = self._loops.pop(loop, None)
            for call_id in call_ids or ():
                self._by_call[call_id].remove(loop)
                if not self._by_call[call_id]:
                    del self._by_call[call_id]
            return call_ids is not None

    def take(self, call_ids: Iterable[str], topic: int) -> Loop | None:
        """The loop that asked for these calls. A trimmed history has another topic, so that only breaks a tie."""
        with self._lock:
            loops = list(dict.fromkeys(loop for call_id in call_ids for loop in self._by_call.get(call_id, ())))
            if len(loops) > 1:
                loops = [loop for loop in loops if loop.topic == topic]
            return loops[0] if loops and self.remove(loops[0]) else None

    def agent_asking_for(self, name: str, call_id: str | None, arguments: Arguments) -> Agent | None:
        """The loop that this thread or task drives comes first, and only there may the app change the arguments."""
        driven = _driven.get(None)
        with self._lock:
            loops = sorted(self._loops, key=lambda loop: loop.mark is not driven)
            wanted = [(loop, asked) for loop in loops if loop.agent for asked in loop.asked if asked.name == name]
        for loop, asked in wanted:
            if not asked.taken and (asked.call_id == call_id if call_id else asked.has_arguments(arguments)):
                return loop.agent
        return wanted[0][0].agent if wanted and wanted[0][0].mark is driven else None

    def driven_agent(self) -> Agent | None:
        driven = _driven.get(None)
        with self._lock:
            return next((loop.agent for loop in list(self._loops) if loop.mark is driven and loop.asked), None)

    def note_judged(self, call_id: str, topic: int) -> bool:
        """Whether that is news."""
        key = hash((call_id, topic))
        with self._lock:
            is_new = key not in self._judged
            put_bounded(self._judged, key, None, _MAX_JUDGED)
        return is_new

    @guarded
    def end_idle(self, now: float) -> None:
        self._end([loop for loop in list(self._loops) if now - loop.touched >= IDLE_SECONDS])

    @guarded
    def close(self) -> None:
        atexit.unregister(self.close)
        _waiting.pop(self.owner, None)
        if self.owner[1] == sessions.forks:  # else these are the parent's runs
            self._closed.set()
            self._end(list(self._loops))

    def _end(self, loops: list[Loop]) -> None:
        for loop in loops:
            if self.remove(loop):
                loop.end()

    def _sweep(self) -> None:
        while not self._closed.wait(IDLE_SECONDS / 8):
            self.end_idle(monotonic())


_waiting: dict[tuple[sessions.Session, int], WaitingLoops] = {}


def waiting_in(session: sessions.Session) -> WaitingLoops:
    """One for each session and process."""
    key = session, sessions.forks
    if (waiting := _waiting.get(key)) is None:
        new = WaitingLoops(session)
        if (waiting := _waiting.setdefault(key, new)) is new:
            session.on_close(waiting.close)
            atexit.register(waiting.close)  # and so before the app's own provider shuts down
    return waiting


def loop_asking_for(session: sessions.Session, name: str, call_id: str | None, arguments: Arguments) -> Agent | None:
    """The parent for a tool call outside any operation, if a hand-written loop's model has asked for it."""
    waiting = _waiting.get((session, sessions.forks))
    return waiting.agent_asking_for(name, call_id, arguments) if waiting is not None else None


def driven_loop(session: sessions.Session) -> Agent | None:
    """The parent for a filter outside any operation, while this thread or task owes a loop's model its results."""
    waiting = _waiting.get((session, sessions.forks))
    return waiting.driven_agent() if waiting is not None else None
