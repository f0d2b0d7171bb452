"""Takes tool calls from spans as they arrive. The judge's thread adds them, and that of `BreakerSync` takes them."""

import logging
from collections import deque
from collections.abc import Callable
from typing import Final

from loopwatch_core.bounded import WarningLimiter
from loopwatch_core.breakers.fleet.policy import ANSWERED, BreakerId
from loopwatch_core.config.tool_rules import Rules
from loopwatch_core.model.steps import Origin
from loopwatch_core.vocabulary import DRILL
from loopwatch_processor.common.terminal import plain
from loopwatch_processor.fleet.breakers.calls import CALL_KINDS, BreakerCall, Deduplicator, call_of
from loopwatch_processor.pipeline.record import Record

log = logging.getLogger(__name__)

_FUTURE: Final = 30.0  # how far an emitter's clock may be ahead
_RECENT: Final = 15.0  # answers no older than this may be counted as of one moment
_TRIAL_CALLS: Final = 10
_MOST_TALLIES: Final = 10_000
_MOST_WAITING: Final = 100_000
_WARN_EVERY: Final = 600.0


class _Tool:
    __slots__ = ("has_duplicates", "scopes", "tallies")

    def __init__(self) -> None:
        self.has_duplicates = False
        self.scopes: set[str] = set()
        self.tallies: list[_Tally] = []


class _Tally:
    """One emitter's answers from one tool. Once its first calls have shown no duplicates, they are merely counted."""

    __slots__ = ("answers", "breaker", "examined", "is_simple", "last_end", "taken", "tool", "trace_id")

    def __init__(self, breaker: BreakerId, tool: _Tool) -> None:
        self.breaker = breaker
        self.tool = tool
        self.is_simple = False
        self.examined = self.answers = self.taken = 0
        self.last_end = 0.0
        self.trace_id = b""  # of the latest


class CallFeed:
    def __init__(self, rules: Rules, window: float, now: float, on_news: Callable[[], None]) -> None:
        """`on_news` is called when a failure or a probe is waiting."""
        self.dropped = 0
        self._rules = rules
        self._window = window
        self._recent = min(_RECENT, window / 2)
        self._started = now
        self._on_news = on_news
        self._tallies: dict[tuple[Origin, str], _Tally] = {}
        self._tools: dict[BreakerId, _Tool] = {}
        self._deduplicator = Deduplicator()
        self._waiting: deque[BreakerCall] = deque()
        self._warnings = WarningLimiter(_WARN_EVERY)

    def use_rules(self, rules: Rules) -> None:
        self._rules = rules
        for tally in self._tallies.copy().values():
            tally.is_simple = False  # its tool may have a `breaker_key` now, which its next call finds out

    def on_arrival(self, trace_id: bytes, records: list[Record], received_at: float) -> None:
        """This runs for every span, so an ordinary good call costs one look-up and no call."""
        unusual = None
        for record in records:
            if record.kind in CALL_KINDS:
                ended = record.end * 1e-9
                if received_at < self._started:  # read again after a restart
                    continue
                if received_at - ended > self._window:
                    self._warn_of_clock(record, received_at)
                    continue
                tally = self._tallies.get((record.origin, record.name))
                if (
                    tally is not None
                    and tally.is_simple
                    and record.verdict.outcome in ANSWERED
                    and record.role == "step"
                    and -_FUTURE < received_at - ended < self._recent
                    and not (record.breaker_key or record.breaker.lease)
                ):
                    if ended > tally.last_end:
                        tally.last_end = ended if ended < received_at else received_at
                    tally.trace_id = trace_id
                    tally.answers += 1
                elif unusual is None:
                    unusual = [record]
                else:
                    unusual.append(record)
        if unusual is not None:
            self._examine_all(trace_id, unusual, received_at)

    def take(self) -> list[BreakerCall]:
        calls = [self._waiting.popleft() for _ in range(len(self._waiting))]
        for tally in self._tallies.copy().values():
            if new := tally.answers - tally.taken:
                tally.taken += new
                calls.append(
                    BreakerCall(tally.breaker, "answer", tally.last_end, tally.last_end, tally.trace_id, count=new)
                )
        return calls

    def _examine_all(self, trace_id: bytes, records: list[Record], now: float) -> None:
        self._started = 0.0  # the journal's past has been read, and the clock may yet be set back
        if len(records) > 1:  # of duplicates, the first counts, so let that be the one that shows a failure
            records.sort(key=lambda record: record.verdict.outcome in ANSWERED)
        for record in records:
            if record.origin.environment == DRILL:
                continue
            if record.end * 1e-9 - now > _FUTURE:
                self._warn_of_clock(record, now)
            elif (call := call_of(trace_id, record, self._rules)) is not None:
                self._examine(call, record, now)

    def _examine(self, call: BreakerCall, record: Record, now: float) -> None:
        tally = self._tallies.get((record.origin, record.name)) or self._new_tally(call.breaker.whole_tool, record)
        tool = tally.tool
        first = self._deduplicator.first_of(call, record, len(tool.scopes) > 1, now)
        tally.examined += 1
        if not tool.has_duplicates and (first is not None or record.role == "remark"):
            self._expect_duplicates(tool)
        elif tally.examined >= _TRIAL_CALLS and not tool.has_duplicates and record.kind == "tool":
            tally.is_simple = not self._rules.for_tool(record.name).breaker_key
        if first is not None:
            if call.effect != "failure" or first.effect == "failure" or first.is_ours:
                return
            call.count, first.effect = int(first.effect == "nothing"), "failure"
        self._hand_on(call, now)

    def _hand_on(self, call: BreakerCall, now: float) -> None:
        if call.effect == "nothing" and not call.lease:
            return
        if len(self._waiting) >= _MOST_WAITING:
            self.dropped += 1
            if self.dropped % _MOST_WAITING == 1:
                log.warning("the store is too slow, so fleet breakers have missed %d call(s) so far", self.dropped)
            return
        call.began, call.ended = min(call.began, now), min(call.ended, now)
        self._waiting.append(call)
        if call.effect == "failure" or call.lease:
            self._on_news()

    def _new_tally(self, breaker: BreakerId, record: Record) -> _Tally:
        if len(self._tallies) >= _MOST_TALLIES:
            for old in self._tools.values():
                old.tallies.clear()  # or their cycles would wait for the garbage collector
            self._tallies, self._tools = {}, {}
        tool = self._tools.setdefault(breaker, _Tool())
        tally = self._tallies[record.origin, record.name] = _Tally(breaker, tool)
        tool.tallies.append(tally)
        tool.scopes.add(record.origin.scope)
        if len(tool.scopes) > 1 and not tool.has_duplicates:
            self._expect_duplicates(tool)
        return tally

    def _expect_duplicates(self, tool: _Tool) -> None:
        tool.has_duplicates = True
        for tally in tool.tallies:
            tally.is_simple = False

    def _warn_of_clock(self, record: Record, now: float) -> None:
        if self._warnings.allows(now=now):
            ahead = record.end * 1e-9 - now
            log.warning(
                "spans of %s end %.0f s in the %s, so fleet breakers ignore them; check both clocks",
                plain(record.origin.service),
                abs(ahead),
                "future" if ahead > 0 else "past",
            )
