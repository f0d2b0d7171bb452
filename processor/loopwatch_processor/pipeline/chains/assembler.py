"""Holds the open chains, and decides when each is judged. Time is passed in."""

import heapq
import logging
import math
from collections import Counter, deque
from collections.abc import Callable
from itertools import groupby
from operator import attrgetter, methodcaller
from pathlib import Path
from typing import NamedTuple

from loopwatch_core.attributes import SCOPE
from loopwatch_core.bounded import WarningLimiter
from loopwatch_core.config.tool_rules import Rules
from loopwatch_processor.pipeline.chains import memory as weights
from loopwatch_processor.pipeline.chains.background import BackgroundJudge
from loopwatch_processor.pipeline.chains.chain import MAX_REMEMBERED_SPANS, Chain
from loopwatch_processor.pipeline.chains.early_counts import count_early
from loopwatch_processor.pipeline.chains.eviction import to_evict
from loopwatch_processor.pipeline.chains.foreign_duplicates import OwnRuns, service_of
from loopwatch_processor.pipeline.chains.judged import Judged
from loopwatch_processor.pipeline.chains.spill import Spill
from loopwatch_processor.pipeline.chains.strays import Echoes, ScatteredRuns
from loopwatch_processor.pipeline.chains.tombstones import Tombstone, Tombstones
from loopwatch_processor.pipeline.chains.tree import Tree
from loopwatch_processor.pipeline.record import Record

log = logging.getLogger(__name__)

CAUSES = ("ended", "timeout", "evicted", "shadow")  # of closing a chain
MAX_SPANS_PER_TRACE = 150_000
_FILLED_AFTER_EVICTION = 0.95
_NOT_IN_THE_JOURNAL = -1  # so a checkpoint holds the chain, however young
_GATHER_EVERY = 1.0
_DISK_PER_MEMORY = 16
_SPILLED_AT_ONCE = 4 * 1024**2  # of weight

_parent = attrgetter("parent")
_touched = attrgetter("touched")
_scope = attrgetter("origin.scope")


class Horizons(NamedTuple):
    settle: float
    run_timeout: float
    spans_per_trace: int = MAX_SPANS_PER_TRACE  # that wait to be judged
    memory: int = 128 * 1024**2  # of all open traces

    @property
    def patience(self) -> float:
        """How long a step waits for the span that names its agent, and an ended agent for its parent."""
        return min(max(8 * self.settle, 5.0), max(self.run_timeout, self.settle))

    @property
    def release(self) -> float:
        """How long a run that goes on keeps its records."""
        return max(self.run_timeout / 2, self.patience)


NO_HURRY = Horizons(math.inf, math.inf, 2_000_000, 4 * 1024**3)


class Assembler:
    """The open chains, and the times at which each is due."""

    def __init__(self, rules: Rules, horizons: Horizons, emit: Callable[[Judged], None]) -> None:
        self.chains: dict[bytes, Chain] = {}  # oldest first
        self.tombstones = Tombstones()
        self.spill = Spill()
        self.background = BackgroundJudge()
        self.open_spans = self.open_bytes = 0  # spans wherever they are, and bytes in memory
        self.limit_hits: Counter[str] = Counter()
        self.closed: Counter[str] = Counter()  # by cause
        self.errors = 0
        self._own_runs = OwnRuns()
        self._echoes, self._scattered = Echoes(), ScatteredRuns()
        self._gathered_at = -math.inf
        self._taken_echoes: set[bytes] | None = None  # among the chains that were taken out, once some were
        self._scale = weights.MemoryEstimator()
        self._now = 0.0
        self._warnings = WarningLimiter(600)
        self._rules = rules
        self._horizons = horizons
        self._settle, self._patience = horizons.settle, horizons.patience
        self._emit = emit
        # When a review is due, the trace id, and when its chain was opened. Most chains need only the first, and
        # those come due in the order in which they were added.
        self._first_reviews: deque[tuple[float, bytes, float]] = deque()
        self._reviews: list[tuple[float, bytes, float]] = []  # a heap

    def use_rules(self, rules: Rules) -> None:
        self._rules = rules

    def spill_to(self, folder: Path) -> None:
        """From now on, what memory cannot hold waits there."""
        self.spill = Spill(folder, _DISK_PER_MEMORY * self._horizons.memory)

    def chain_for(self, trace_id: bytes, now: float, journal_position: int) -> Chain:
        chain = self.chains.get(trace_id)
        if chain is None:
            chain = Chain(trace_id, now, now, journal_position)
            if (tombstone := self.tombstones.get(trace_id)) is not None:
                chain.seen, chain.inferred_calls = tombstone.split_ids(), list(tombstone.inferred_calls)
                chain.resumed, chain.late, chain.signals_owed = True, tombstone.had_root, tombstone.signals_owed
                chain.run_counted = tombstone.run_counted
                chain.weight += weights.SPAN_ID * len(chain.seen)
            self.adopt(chain, now)
        elif not chain.seen:
            self._reweighing(chain, self.spill.wake)
        return chain

    def adopt(self, chain: Chain, now: float) -> None:
        self._hold(chain)
        if self._settle < math.inf:
            self._first_reviews.append((now + self._settle, chain.trace_id, chain.opened))

    def add(self, chain: Chain, records: list[Record], now: float) -> None:
        """The records are of one instrumentation scope."""
        if chain.inferred_calls and chain.resumed:
            for record in records:
                # It was counted already, from the messages around it.
                if record.kind == "tool" and (record.call_id or record.name) in chain.inferred_calls:
                    chain.inferred_calls.remove(record.call_id or record.name)
                    record.role = "plain"
        if records[-1].origin.scope == SCOPE:
            chain.has_own_spans = True
            self._own_runs.note(records)
        chain.touched, held = now, self._held(chain) if self.spill.of else len(chain.pending)
        if chain.counted_up_to == held:  # no call waits to be counted, and these have yet to settle
            chain.counted_at = now
        chain.pending += records
        self.open_spans += len(records)
        if chain.root_arrived is None and not all(map(_parent, records)):
            chain.root_arrived = now
            if records[-1].kind == "model" or held + len(records) == 1:
                self._note_stray(chain, records[-1])
        weight = self._scale.weigh(chain.pending, len(records))
        chain.weight += weight
        self.open_bytes += weight
        if held + len(records) > self._horizons.spans_per_trace:
            self._now = now
            if (task := self.background.tasks.get(chain.trace_id)) is None:
                self._close_early(chain, "spans_per_trace")
            elif held - task.length > self._horizons.spans_per_trace:  # it grows faster than it is judged
                self._guarded(chain, self._collect)
        if self._echoes.services or self._scattered.lone:
            self._follow_strays(chain, records)

    def _note_stray(self, chain: Chain, root: Record) -> None:
        if self._held(chain) == 1 and not chain.resumed:
            self._scattered.note(chain.trace_id, root)
        if root.kind == "model" and not root.parent and self._echoes.watch(root.origin.service):
            for other in list(self.chains.values()):
                if other is not chain:
                    self._follow_strays(other, other.pending)

    def _follow_strays(self, chain: Chain, records: list[Record]) -> None:
        if self._held(chain) > 1:
            self._scattered.lone.pop(chain.trace_id, None)
        for trace_id in self._echoes.see(chain.trace_id, records):
            if (echo := self.chains.get(trace_id)) is not None:
                self._guarded(echo, lambda echo: self._close(echo, "shadow"))
            elif self._taken_echoes is not None:
                self._taken_echoes.add(trace_id)

    def _gather_scattered_runs(self) -> None:
        self._gathered_at = self._now
        for (outer_id, outer), *others in self._scattered.take_runs():
            run = self.chains[outer_id]
            for trace_id, record in others:
                if (inner := self.chains.get(trace_id)) is None:  # it has turned out to be an echo
                    continue
                record.parent, run.seen[record.span_id] = outer.span_id, None
                run.journal_position = min(run.journal_position, inner.journal_position)
                self._guarded(inner, lambda inner: self._close(inner, "shadow"))
                self.add(run, [record], run.touched)

    def tick(self, now: float) -> None:
        self._now = now
        if self._scattered.news and (
            self._scattered.is_filling or (self._settle < math.inf and now >= self._gathered_at + _GATHER_EVERY)
        ):
            self._gather_scattered_runs()
        if self.background.tasks:
            self._collect_all(wait=False)
        first, later = self._first_reviews, self._reviews
        while (is_first := bool(first) and first[0][0] <= now) or (later and later[0][0] <= now):
            _, trace_id, opened = first.popleft() if is_first else heapq.heappop(later)
            chain = self.chains.get(trace_id)
            if chain is not None and chain.opened == opened:
                self._guarded(chain, self._review)
        if self.open_bytes - self.background.weight > self._horizons.memory:
            self._make_room()

    def finish(self, only_ended: bool = False) -> None:
        """No more spans will come. Chains close in the order in which they ran, as the drift rule needs."""
        self._collect_all(wait=True)
        self._gather_scattered_runs()
        chains = [chain for chain in self.chains.values() if chain.root_arrived is not None or not only_ended]
        chains.sort(key=lambda chain: (self._start_of(chain), chain.trace_id))
        for chain in chains:
            self._guarded(chain, lambda chain: self._close(chain, "ended"))
            self._collect_all(wait=True)

    def take_out(self, is_last: bool) -> list[Chain]:
        """For files: the chains, to wait elsewhere. Spans that may yet be gathered into a run stay until the last."""
        self._taken_echoes = self._taken_echoes or set()
        self._gather_scattered_runs()
        chains = [each for each in self.chains.values() if is_last or not self._scattered.is_scattered(each.trace_id)]
        for chain in chains:
            self._forget(chain)
        return chains

    def close_whole(self, chain: Chain) -> None:
        """Judges a chain that was taken out."""
        self.adopt(chain, self._now)
        cause = "shadow" if chain.trace_id in (self._taken_echoes or ()) else "ended"
        self._guarded(chain, lambda chain: self._close(chain, cause))

    def close_now(self, is_wanted: Callable[[Chain], bool]) -> None:
        """Judges these chains as they stand."""

        def close_if_wanted(chain: Chain) -> None:
            with self.spill.lent(chain):
                if not is_wanted(chain):
                    return
            self._close(chain, "evicted" if chain.root_arrived is None else "ended")

        self._collect_all(wait=True)
        for chain in list(self.chains.values()):
            self._guarded(chain, close_if_wanted)
        self._collect_all(wait=True)

    def _held(self, chain: Chain) -> int:
        spilled = self.spill.of.get(chain.trace_id)
        return len(chain.pending) + (spilled.count if spilled is not None else 0)

    def _start_of(self, chain: Chain) -> float:
        on_disk = [spilled.start] if (spilled := self.spill.of.get(chain.trace_id)) and spilled.count else []
        return min(on_disk + [record.start for record in chain.pending], default=0)

    def _service_of(self, chain: Chain) -> str:
        spilled = self.spill.of.get(chain.trace_id)
        return (spilled and spilled.service) or chain.service

    def _reweighing(self, chain: Chain, work: Callable[[Chain], None]) -> None:
        before = chain.weight
        work(chain)
        self.open_bytes += chain.weight - before

    def _guarded(self, chain: Chain, work: Callable[[Chain], None]) -> None:
        try:
            work(chain)
        except Exception:
            self.errors += 1
            log.exception("trace %s could not be judged; please report this", chain.trace_id.hex())
            if chain.trace_id in self.chains:
                self._forget(self.chains[chain.trace_id])

    def _hold(self, chain: Chain) -> None:
        self.chains[chain.trace_id] = chain
        self.open_spans += self._held(chain)
        self.open_bytes += chain.weight

    def _forget(self, chain: Chain) -> None:
        del self.chains[chain.trace_id]
        if self._scattered.lone:
            self._scattered.forget(chain.trace_id)
        self.open_spans -= self._held(chain)
        self.open_bytes -= chain.weight
        self.spill.discard(chain)
        self.background.forget(chain.trace_id)

    def _schedule(self, chain: Chain, due: float) -> None:
        heapq.heappush(self._reviews, (due, chain.trace_id, chain.opened))

    def _review(self, chain: Chain) -> None:
        horizons, now = self._horizons, self._now
        if chain.trace_id in self.background.tasks:
            return self._schedule(chain, now + self._settle)
        if chain.root_arrived is not None or chain.late:
            ended = chain.opened if chain.root_arrived is None else chain.root_arrived
            due = min(chain.touched + self._settle, ended + self._patience)
            if self._scattered.lone and self._scattered.is_scattered(chain.trace_id):  # its run may not have ended
                due = ended + self._patience
            return self._close(chain, "ended") if due <= now else self._schedule(chain, due)
        if now - chain.touched >= horizons.run_timeout:
            return self._close(chain, "timeout")
        if self._review_open_run(chain, now):
            return self._close(chain, "ended")
        return self._schedule(chain, now + max(self._settle / 3, 0.25))

    def _review_open_run(self, chain: Chain, now: float) -> bool:
        """Hands out what is ready of a trace whose root has not come. True if its runs have all ended."""
        horizons, since = self._horizons, chain.reviewed
        chain.reviewed = now
        spilled = self.spill.of.get(chain.trace_id)
        if not (held := self._held(chain)):
            return chain.tracker is None and spilled is None
        first = spilled if spilled and spilled.count else chain.pending[0]
        if is_old := first.arrived <= now - horizons.release:
            self._reweighing(chain, self.spill.take_back)
        touched = chain.touched
        has_just_gone_quiet = since < touched + self._settle <= now or since < touched + self._patience <= now
        may_count = chain.counted_up_to < held and now >= chain.counted_at + self._settle
        if has_just_gone_quiet or may_count:
            with self.spill.lent(chain):
                if has_just_gone_quiet and self._has_ended(chain, now):
                    return True
                if may_count:
                    self._count_early(chain, now)
        if is_old:
            self._judge(chain, methodcaller("release", now - horizons.release / 2, self._rules))
        return False

    def _has_ended(self, chain: Chain, now: float) -> bool:
        if not chain.may_have_ended:
            return False
        tree = chain.preview(self._rules)
        has_waited = chain.touched + self._wait_after(tree) <= now
        return has_waited and not tree.dangling and (bool(tree.runs) or chain.earlier is None)

    def _count_early(self, chain: Chain, now: float) -> None:
        # Another emitter's spans from a service that we instrument may yet turn out to be duplicates.
        if chain.has_own_spans or service_of(chain.pending[0]) not in self._own_runs.services:
            counted = count_early(chain, now, now - self._settle, now - self._patience, self._rules)
            if counted.steps:
                self._emit(counted)
        else:
            chain.counted_at = now

    def _wait_after(self, tree: Tree) -> float:
        """An agent whose parent has not come may be one of several. Our own roots, and remote parents, say not."""
        is_outermost = all(run.signal_count is not None or run.remote_parent for run in tree.runs)
        return self._settle if tree.runs and is_outermost else self._patience

    def _make_room(self) -> None:
        target = self._horizons.memory * _FILLED_AFTER_EVICTION
        self._spill_down_to(target)
        if self.open_bytes - self.background.weight <= target:
            return
        for chain, is_whole in to_evict(self._at_rest(), self._service_of, target, self._now, self._patience):
            if self._settle < math.inf and self._warnings.allows(now=self._now):
                log.warning("open traces of %r are judged early: raise open_memory", self._service_of(chain))
            self._close_early(chain, "open_traces", "ended" if is_whole else "evicted")

    def _at_rest(self) -> list[Chain]:
        return [chain for trace_id, chain in self.chains.items() if trace_id not in self.background.tasks]

    def _spill_down_to(self, target: float) -> None:
        """The quietest first. Spans that wait to be gathered into a run stay."""
        stays = self._scattered.is_scattered
        chains = [chain for chain in self._at_rest() if chain.can_spill and not stays(chain.trace_id)]
        chains.sort(key=_touched, reverse=True)
        while chains and self.open_bytes - self.background.weight > target:
            some, weight = [], 0
            while chains and weight < min(_SPILLED_AT_ONCE, self._horizons.memory - target):
                some.append(chains.pop())
                weight += some[-1].weight
            if not self.spill.put(some, self._now):
                return
            self.open_bytes -= weight - sum(chain.weight for chain in some)
            for chain in some:
                self._scattered.forget(chain.trace_id)

    def _close_early(self, chain: Chain, limit: str, cause: str = "evicted") -> None:
        self.limit_hits[limit] += 1
        self._guarded(chain, lambda chain: self._close(chain, cause))

    def _may_have_forgotten(self, chain: Chain, judged: Judged) -> bool:
        """Whether the run began so long ago that its first signals may have come, and timed out, before this chain."""
        root = judged.missing_signals[0][0]
        return (root.end - root.start) / 1e9 > self._now - chain.opened + self._horizons.run_timeout

    def _close(self, chain: Chain, cause: str) -> None:
        if self.spill.of:
            self._reweighing(chain, self.spill.take_back)
        if not chain.pending and chain.tracker is None:  # it was opened by duplicates alone
            return self._forget(chain)
        if cause == "shadow" or (
            self._own_runs.services and not chain.has_own_spans and self._own_runs.has_duplicate_in(chain.pending)
        ):
            self._forget(chain)
            chain.pending = []
            return self._bury(chain, chain.close(self._rules), "shadow")
        return self._judge(chain, methodcaller("close", self._rules, cause == "evicted"), cause)

    def _judge(self, chain: Chain, judge: Callable[[Chain], Judged], cause: str = "") -> None:
        """Without a cause for closing it, only a part is released."""
        if not self.background.takes(chain, judge, cause):
            count = len(chain.pending)
            self._forget(chain)
            self._conclude(chain, judge(chain), count, cause)

    def _collect_all(self, wait: bool) -> None:
        for trace_id, task in list(self.background.tasks.items()):
            if wait or task.judged.done():
                self._guarded(self.chains[trace_id], self._collect)

    def _collect(self, chain: Chain) -> None:
        """Takes what the background has made of a chain. Spans that came meanwhile count as if they came now."""
        task = self.background.tasks[chain.trace_id]
        self._forget(chain)
        self._conclude(task.copy, task.judged.result(), task.length, task.cause)
        for _, of_one_scope in groupby(chain.pending[task.length :], _scope):
            records, successor = list(of_one_scope), self.chain_for(chain.trace_id, self._now, _NOT_IN_THE_JOURNAL)
            successor.seen.update(dict.fromkeys(record.span_id for record in records))
            self.add(successor, records, self._now)

    def _conclude(self, chain: Chain, judged: Judged, count: int, cause: str) -> None:
        """For a chain that had `count` records when it was judged."""
        if cause:
            return self._bury(chain, judged, cause)
        chain.weight = weights.of_what_is_left(chain.weight, len(chain.pending) / count, len(chain.seen))
        self._hold(chain)
        return self._emit(judged)

    def _bury(self, chain: Chain, judged: Judged, cause: str) -> None:
        self.closed[cause] += 1
        span_ids = b"".join(chain.seen)[-8 * MAX_REMEMBERED_SPANS :]
        had_root = chain.late or chain.root_arrived is not None
        tombstone = Tombstone(
            span_ids, had_root, min(chain.signals_owed, 0), chain.run_counted, tuple(chain.inferred_calls)
        )
        self.tombstones.add(chain.trace_id, tombstone, self._now)
        if judged.missing_signals and not chain.resumed and self._may_have_forgotten(chain, judged):
            judged.missing_signals = []
        self._emit(judged)
