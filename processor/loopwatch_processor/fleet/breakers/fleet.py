"""The fleet breakers of one replica, as the rest of the processor sees them.

`FleetSavings` marks other emitters' calls that an open breaker would have stopped. It is a sink, ahead of the metrics.
"""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from typing import Final, NamedTuple

from msgspec.structs import replace

from loopwatch_core.breakers.fleet.policy import BreakerId, BreakerPolicy
from loopwatch_core.breakers.fleet.states import USE_WITHIN, Breaker
from loopwatch_core.config import Settings
from loopwatch_core.config.tool_rules import Rules
from loopwatch_processor.common.terminal import plain
from loopwatch_processor.fleet.breakers.calls import breaker_of
from loopwatch_processor.fleet.breakers.feed import CallFeed
from loopwatch_processor.fleet.breakers.operations import BreakerOperations
from loopwatch_processor.fleet.breakers.state_cache import TRUSTED_FOR, StateCache, state_series
from loopwatch_processor.fleet.breakers.store import BreakerChange, BreakerStore
from loopwatch_processor.fleet.breakers.sync import BreakerSync
from loopwatch_processor.metrics import catalogue
from loopwatch_processor.metrics.exposition import Values
from loopwatch_processor.metrics.series import Family
from loopwatch_processor.pipeline.chains.judged import Judged
from loopwatch_processor.pipeline.record import Evaluation, Record
from loopwatch_processor.store.database import Database, StoreError

log = logging.getLogger(__name__)

_POLL_EVERY: Final = 0.2  # for what other replicas have changed
_SHORTEST_GAP: Final = 0.05  # a storm of failures is taken in batches
_PAUSE_AFTER_ERROR: Final = 1.0
_STOP_SECONDS: Final = 2.0
_SERIES_KEPT_FOR: Final = 86400.0


class Grant(NamedTuple):
    use_within: float = 0.0  # 0 refuses the lease
    ask_again_in: float = 0.0


class Fleet:
    """One replica's fleet breakers: their feed, their cached state, and the thread that syncs them with the store."""

    def __init__(self, settings: Settings, database: Database, clock: Callable[[], float] = time.time) -> None:
        self._settings = settings
        self._rules = settings.rules
        self._policy = BreakerPolicy.of(settings)
        self._clock = clock
        self._faults = 0
        self._is_failing = False
        self._news = threading.Event()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._work, name="breakers", daemon=True)
        self._syncing = threading.Lock()
        self._counting = threading.Lock()
        self._transitions = Family(catalogue.BREAKER_TRANSITIONS, settings.max_label_values)
        self._store = BreakerStore(database, self._on_change)
        self._feed = CallFeed(self._rules, self._policy.window, clock(), self._hurry)
        self.cache = StateCache(clock)
        self._breaker_sync = BreakerSync(self._store, self.cache, self._policy, settings.retention, clock)
        self.operations = BreakerOperations(self._store, self.cache, self._policy, clock)
        self.on_arrival = self._feed.on_arrival  # for the judge's thread; it does no I/O

    def use_rules(self, rules: Rules) -> None:
        self._rules = rules
        self._feed.use_rules(rules)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        """Saves the windows, unless the store is too slow."""
        self._stopping.set()
        self._news.set()
        if self._thread.is_alive():
            self._thread.join(_STOP_SECONDS)

    def sync(self, share: bool = True) -> bool:
        """One round of what the thread does. False if it failed."""
        try:
            with self._syncing:
                self._breaker_sync.sync(self._feed.take(), share)
        except Exception as error:
            self._report(error)
            return False
        if self._is_failing:
            self._is_failing = False
            log.info("fleet breakers work again")
        return True

    def would_have_stopped(self, record: Record) -> bool:
        """Whether a breaker was open when this call began. For the judge's thread."""
        cache = self.cache
        if not cache.has_spells or (name := breaker_of(record, self._rules)) is None:
            return False
        began = record.start / 1e9
        return cache.was_open(name, began) or cache.was_open(name.whole_tool, began)

    def lease(self, name: BreakerId, lease: str, pace: float, used: bool) -> Grant:
        """Raises StoreError."""
        now, policy = self._clock(), self._policy
        if used:
            self._store.change(name, lambda breaker: breaker.using(lease, self._clock(), policy))
            return Grant()
        breaker = self.cache.get(name)
        # A whole fleet may ask at once, and most can be refused from the cache.
        if breaker.leasing(lease, pace, now, policy) != breaker:
            breaker = self._store.change(name, lambda breaker: breaker.leasing(lease, pace, self._clock(), policy))
            self._hurry()
        if breaker.grants(lease, now):
            return Grant(USE_WITHIN, USE_WITHIN / 2)
        vacancy = breaker.vacancy_for(pace, now)
        return Grant(ask_again_in=0.0 if vacancy is None else max(vacancy, _SHORTEST_GAP))

    @property
    def errors(self) -> int:
        """Each kind has a log line."""
        return self._faults + self._feed.dropped + self._breaker_sync.refused_trips

    def metrics(self) -> Iterator[tuple[catalogue.Metric, Values]]:
        here, settings = self.cache.agents(), self._settings
        called, agents = list(self._breaker_sync.local.windows), here + self._breaker_sync.agents_elsewhere
        states = state_series(self.cache.breakers, called, agents, settings.max_label_values)
        yield catalogue.BREAKER_STATE, states if self.cache.is_current else {}
        warm_if_before = self._clock() - settings.warmup
        transitions = self._transitions.series.copy().items()
        yield (
            catalogue.BREAKER_TRANSITIONS,
            {labels: series.total if series.created <= warm_if_before else 0 for labels, series in transitions},
        )
        enforcing = sum(count for agent, count in here.items() if agent.blocks or agent.except_tools)
        yield catalogue.WATCHERS, {("enforce",): enforcing, ("observe",): here.total() - enforcing}

    def _hurry(self) -> None:
        if not self._news.is_set():
            self._news.set()

    def _work(self) -> None:
        while not self._stopping.is_set():
            self._news.clear()
            self._stopping.wait(_SHORTEST_GAP if self.sync(share=False) else _PAUSE_AFTER_ERROR)
            self._news.wait(_POLL_EVERY - _SHORTEST_GAP)
        self.sync()

    def _report(self, error: Exception) -> None:
        self._faults += 1
        if self._is_failing:
            return
        self._is_failing = True
        if isinstance(error, StoreError):
            log.error("%s If that lasts for %g s, fleet breakers let every call through.", error, TRUSTED_FOR)
        else:
            log.error("fleet breakers have failed; please report this", exc_info=error)

    def _on_change(self, change: BreakerChange, breaker: Breaker) -> None:
        now = self._clock()
        with self._counting:
            self._transitions.expire(now - _SERIES_KEPT_FOR)
            self._transitions.count((*change.breaker[:3], change.state), now, b"", b"")
        self._hurry()
        is_timed = breaker.until and change.state != "half_open"
        log.log(
            logging.WARNING if change.state in ("open", "forced_open") else logging.INFO,
            "fleet breaker %s went from %s to %s%s: %s%s%s",
            *(plain(str(change.breaker)), change.previous, change.state),
            f" for {breaker.until - breaker.since:.0f} s" if is_timed else "",
            plain(change.why),
            f" (by {plain(change.who)})" if change.who else "",
            f" trace_id={change.trace_id}" if change.trace_id else "",
        )


class FleetSavings:
    """The sink of the pipeline that marks the calls that an open breaker would have stopped."""

    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet

    def on_judged(self, judged: Judged) -> None:
        if not self._fleet.cache.has_spells:
            return
        for step in judged.steps:
            is_unmarked = step.kind == "tool" and not (step.resolves_itself or step.breaker.level)
            if is_unmarked and self._fleet.would_have_stopped(step):
                if not step.breaker.mode:  # else it is listed already, for the trip that it caused
                    judged.breakers.append(step)
                step.breaker = replace(step.breaker, level="fleet", mode=step.breaker.mode or "observe")

    def on_evaluation(self, evaluation: Evaluation) -> None:
        """They say nothing of tools."""
