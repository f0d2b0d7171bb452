"""Hand-written loops that wait: for the results of the calls that their model asked for, or for a stream's reader."""

from __future__ import annotations

import atexit
import threading
from collections.abc import Collection, Hashable, Iterable
from contextvars import ContextVar
from itertools import islice
from time import monotonic
from typing import Final

from loopwatch._faults import guarded, warn_once
from loopwatch._runtime import session as sessions
from loopwatch._runtime.steps.agents import Agent
from loopwatch._runtime.steps.models import ModelCall
from loopwatch._runtime.steps.operation import RequestedCall
from loopwatch._runtime.steps.undeclared import UndeclaredTools, undeclared_tools
from loopwatch_core.bounded import put_bounded
from loopwatch_core.model.arguments import Arguments

IDLE_SECONDS = 240.0
MAX_LOOPS = 16_384
_MAX_JUDGED: Final = 65_536

_driven: ContextVar[object] = ContextVar("loopwatch.loop")


class Loop:
    __slots__ = ("agent", "asked", "asked_at", "call", "mark", "tools", "topic", "touched")

    def __init__(self, agent: Agent | None, topic: int) -> None:
        self.agent = agent  # None where the loop runs inside an agent that someone else began
        self.topic = topic
        self.call: ModelCall | None = None  # the latest
        self.asked: list[RequestedCall] = []
        self.tools = UndeclaredTools()
        self.asked_at = 0  # nanoseconds
        self.touched = monotonic()
        self.mark = object()  # stands for it in a context, which must not keep it alive

    def drive(self) -> None:
        """The current thread or task is the one that sends its requests."""
        _driven.set(self.mark)
        undeclared_tools.set(self.tools)

    def end_call(self) -> None:
        """A stream that is still open will not be read any further."""
        if self.call is not None and not self.call.ended:
            if self.call.step.reply is None:
                self.call.paused()
                if self.agent is not None:
                    self.agent.paused()
            self.call.end()

    def end(self) -> None:
        self.tools.close()
        self.end_call()
        if self.agent is not None:
            self.agent.end()


class WaitingLoops:
    def __init__(self, session: sessions.Session) -> None:
        self.owner = session, sessions.forks
        self._lock = threading.RLock()  # the garbage collector may close a stream at any time
        self._loops: dict[Loop, list[Hashable]] = {}  # oldest first, each with its keys in the index
        # By a call's id, by that and the topic, and by a tool's name and the digest of its arguments.
        self._index: dict[Hashable, dict[Loop, None]] = {}
        self._by_mark: dict[object, Loop] = {}
        self._unread: dict[Loop, None] = {}  # those whose arguments are not in the index yet, as few are asked for
        self._judged: dict[int, None] = {}
        self._closed = threading.Event()
        self._sweeper: threading.Thread | None = None

    def add(self, loop: Loop) -> None:
        with self._lock:
            self.remove(loop)
            loop.touched = monotonic()
            self._loops[loop], self._by_mark[loop.mark], self._unread[loop] = [], loop, None
            for asked in loop.asked:
                self._file(loop, asked.call_id)
                self._file(loop, (loop.topic, asked.call_id))
            oldest = next(iter(self._loops)) if len(self._loops) > MAX_LOOPS else None
            if self._sweeper is None:
                self._sweeper = threading.Thread(target=self._sweep, name="loopwatch-idle", daemon=True)
                self._sweeper.start()
        if oldest is not None:
            warn_once(f"over {MAX_LOOPS:,} conversations wait for their tools, so the oldest may count as two runs")
            self._end([oldest])

    def _file(self, loop: Loop, key: Hashable) -> None:
        if (keys := self._loops.get(loop)) is not None and key not in keys:
            keys.append(key)
            self._index.setdefault(key, {})[loop] = None

    def remove(self, loop: Loop) -> bool:
        with self._lock:
            keys = self._loops.pop(loop, None)
            self._by_mark.pop(loop.mark, None)
            self._unread.pop(loop, None)
            for key in keys or ():
                del self._index[key][loop]
                if not self._index[key]:
                    del self._index[key]
            return keys is not None

    def take(self, call_ids: Collection[str], topic: int) -> Loop | None:
        """The loop that asked for these calls. A trimmed history has another topic, so that only breaks a tie.

        Where ids repeat and conversations open alike, it is the one that this thread or task drives.
        """
        with self._lock:
            loops = self._first_two(call_ids)
            if len(loops) > 1:
                keys, driven = [(topic, call_id) for call_id in call_ids], self._by_mark.get(_driven.get(None))
                is_driven = driven is not None and any(driven in self._index.get(key, ()) for key in keys)
                loops = [driven] if driven is not None and is_driven else self._first_two(keys)
            return loops[0] if loops and self.remove(loops[0]) else None

    def _first_two(self, keys: Iterable[Hashable]) -> list[Loop]:
        return list(dict.fromkeys(loop for key in keys for loop in islice(self._index.get(key, ()), 2)))[:2]

    def agent_asking_for(self, name: str, call_id: str | None, arguments: Arguments) -> Agent | None:
        """The loop that this thread or task drives comes first, and only there may the app change the arguments."""

        def asks(loop: Loop) -> bool:
            wanted = (asked for asked in loop.asked if loop.agent and asked.name == name and not asked.taken)
            return any(asked.call_id == call_id if call_id else asked.has_arguments(arguments) for asked in wanted)

        with self._lock:
            driven = self._by_mark.get(_driven.get(None))
            if driven is not None and asks(driven):
                return driven.agent
            while self._unread and not call_id:
                del self._unread[unread := next(iter(self._unread))]
                for asked in unread.asked:
                    self._file(unread, (asked.name, asked.read_arguments().digest))
            others = list(self._index.get(call_id or (name, arguments.digest), ()))
        if (other := next(filter(asks, others), None)) is not None:
            return other.agent
        return driven.agent if driven is not None and any(asked.name == name for asked in driven.asked) else None

    def driven_agent(self) -> Agent | None:
        driven = self._by_mark.get(_driven.get(None))
        return driven.agent if driven is not None and driven.asked else None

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
