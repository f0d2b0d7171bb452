"""One open trace: the records that wait for the rest of it, and the state of what has been judged."""

import math
from collections.abc import Collection
from copy import copy
from operator import attrgetter
from typing import Final

from msgspec import Struct
from msgspec.structs import replace

from loopwatch_core.checks.follow_ups import question_in
from loopwatch_core.config.tool_rules import Rules
from loopwatch_core.model.findings import findings_of_verdict
from loopwatch_core.model.steps import Finding
from loopwatch_core.outcome.verdicts import OK
from loopwatch_core.signals.tracker import Tracker
from loopwatch_processor.pipeline.chains import gaps, memory
from loopwatch_processor.pipeline.chains.checks import Checks
from loopwatch_processor.pipeline.chains.clocks import put_in_causal_order
from loopwatch_processor.pipeline.chains.endings import judge_endings
from loopwatch_processor.pipeline.chains.fast_path import needs_checks, needs_endings, needs_pairing, uneventful_start
from loopwatch_processor.pipeline.chains.foreign_duplicates import yield_to_own_spans
from loopwatch_processor.pipeline.chains.judged import (
    Judged,
    JudgedRun,
    settle_agents,
    state_of,
    take_stated_signals,
    was_blocked,
)
from loopwatch_processor.pipeline.chains.pairing import Pairing
from loopwatch_processor.pipeline.chains.remote_signals import join_remote_signals
from loopwatch_processor.pipeline.chains.tree import Tree, build_tree, position
from loopwatch_processor.pipeline.dialects.spans import read_deferred
from loopwatch_processor.pipeline.record import Record

MAX_REMEMBERED_SPANS: Final = 20_000


_tokens = attrgetter("tokens")


class Chain(Struct):
    """One open trace. It is judged when it is closed, or part by part if it runs long."""

    trace_id: bytes
    opened: float
    touched: float
    journal_position: int
    pending: list[Record] = []
    seen: dict[bytes, None] = {}  # span ids, oldest first
    root_arrived: float | None = None
    reviewed: float = -1.0
    has_own_spans: bool = False
    late: bool = False  # its trace was closed before, with its root
    resumed: bool = False  # its trace was closed before
    counted: set[bytes] = set()  # pending spans whose steps were handed out ahead of the chain
    tracker: Tracker | None = None  # set once a part has been released
    earlier: Record | None = None  # a step that stands for the released part
    turns: int = 0  # of the released part
    tokens: int = 0
    signals_owed: int = 0  # that roots announced, less those that came
    inferred_calls: list[str] = []  # their ids and names
    run_counted: bool = False  # as `unknown`, when its root was given up on
    counted_up_to: int = 0  # no record before this place in `pending` is a call that waits to be counted
    counted_at: float = -math.inf
    checks: Checks | None = None
    weight: int = memory.CHAIN

    @property
    def may_have_ended(self) -> bool:
        """A trace cannot have ended while it holds calls and nothing that could be their agent."""
        kinds = {record.kind == "agent" for record in self.pending if record.role != "plain"}
        return kinds != {False}

    @property
    def service(self) -> str:
        """As far as what it has in memory tells."""
        first = self.pending[0] if self.pending else self.earlier
        return first.origin.service if first is not None else ""

    @property
    def can_spill(self) -> bool:
        """Whether it has anything in memory that can wait on disk."""
        return bool(self.pending) or self.tracker is not None

    def preview(self, rules: Rules) -> Tree:
        """The tree of the records so far. It is made of copies, since later spans may change the picture."""
        return self.tree_of(list(map(copy, self.pending)), rules)

    def tree_of(self, records: list[Record], rules: Rules) -> Tree:
        if self.has_own_spans:
            yield_to_own_spans(records)
        return build_tree(records, rules)

    def prepare(self, tree: Tree, skipped: int, rules: Rules) -> None:
        """Reads and pairs what the tracker will need. It will not be shown the first `skipped` steps."""
        if skipped < len(tree.steps):
            for step in tree.steps[skipped:]:
                read_deferred(step)
            if put_in_causal_order(tree.steps[skipped:]):
                tree.steps[skipped:] = sorted(tree.steps[skipped:], key=position)
        if (skipped < len(tree.steps) or rules.checked_tools) and (jumps := gaps.jumps_in(tree.steps)):
            tree.has_jumps, tree.after_gaps = True, gaps.steps_after_gaps(tree.steps, jumps)
        if skipped < len(tree.steps) and needs_pairing(tree.steps[skipped:], bool(skipped or self.tracker)):
            self._pair(tree, skipped, rules)
        settle_agents(tree)

    def _pair(self, tree: Tree, skipped: int, rules: Rules) -> None:
        if tree.steps[0].kind != "model":
            tree.after_gaps = gaps.steps_after_unseen_turns(tree.steps).union(tree.after_gaps)
        steps = tree.steps[skipped:]
        foreign = [step for step in steps if not step.resolves_itself]
        is_cut_off = (bool(tree.dangling) and not tree.dangling[0].remote_parent) or steps[0].flaw == "own_trace"
        stands_alone = len(tree.steps) == 1 and not (self.resumed or self.tracker or is_cut_off)
        pairing = Pairing(rules, not self.late and len(foreign) == len(steps), stands_alone)
        pairing.run(foreign, tree.after_gaps)
        if pairing.inferred:
            tree.steps[skipped:] = sorted(steps + pairing.inferred, key=position)

    def release(self, arrived_before: float, rules: Rules) -> Judged:
        """Judges and forgets the older part of a long run."""
        self.prepare(tree := self.preview(rules), 0, rules)
        cut = self._release_time(tree, arrived_before)
        steps = [step for step in tree.steps if position(step)[0] < cut]
        gone = {span_id for step in steps if not step.inferred for span_id in (step.span_id, *step.merged.span_ids)}
        gone.update(record.span_id for record in self.pending if record.role != "step" and record.end < cut)
        signals = [signal for signal in tree.signals if signal.span_id in gone]
        out = Judged(trace_id=self.trace_id, context=steps, tenant=self._tenant(rules))
        if needs_endings(steps, rules):
            out.findings += judge_endings(steps, False, False, rules)
        self.count_steps(steps, out)
        self._follow(steps, tree.after_gaps, rules, out)
        self._check(tree, steps, [], True, rules, out)
        self._conclude(steps, signals, [run for run in tree.runs if run.span_id in gone], out)
        self.earlier = self.earlier and _without_content(self.earlier)
        self.pending = [record for record in self.pending if record.span_id not in gone]
        self.counted -= gone
        self.counted_up_to = 0
        for span_id in list(self.seen)[:-MAX_REMEMBERED_SPANS]:
            del self.seen[span_id]
        return out

    def _release_time(self, tree: Tree, arrived_before: float) -> int:
        """The time in the trace before which its steps are released."""
        old = [step for step in tree.steps if step.arrived <= arrived_before]
        ends = [record.end for record in self.pending if record.arrived <= arrived_before]
        # The last model call stays, since the calls that it asked for are paired with it.
        calls = [step.start for step in old if step.kind == "model"]
        return calls[-1] if len(calls) > 1 and 2 * sum(end > calls[-1] for end in ends) < len(ends) else max(ends) + 1

    def close(self, rules: Rules, evicted: bool = False) -> Judged:
        """Judges all that is left of the trace. `evicted` says that a limit, not the trace's end, is the cause."""
        tree = self.tree_of(self.pending, rules)
        if tree.dangling:
            tree.adopt_orphans()
        was_released = self.tracker is not None
        has_ended = self.root_arrived is not None or (bool(tree.runs) and not tree.dangling)
        saw_the_end = has_ended and not evicted
        skipped = 0 if was_released else uneventful_start(tree.steps, rules)
        self.prepare(tree, skipped, rules)

        out = Judged(trace_id=self.trace_id, context=tree.steps, tenant=self._tenant(rules))
        if needs_endings(tree.steps, rules):
            is_whole = saw_the_end and not (self.resumed or tree.dangling or tree.has_jumps)
            out.findings += judge_endings(tree.steps, is_whole, not evicted, rules)
        self.count_steps(tree.steps, out)
        if was_released or skipped < len(tree.steps):
            self._finish_signals(tree, skipped, saw_the_end and not self.late, rules, out)
        if was_released or needs_checks(tree.steps, rules):
            is_partial = was_released or not saw_the_end or self._may_lack_steps(tree, rules)
            self._check(tree, tree.steps, self._whole_runs(tree), is_partial, rules, out)
            out.findings += self.checks.finish() if self.checks is not None else ()
        self._conclude(tree.steps, tree.signals, tree.runs, out)
        if not evicted:
            self._report_missing_signals(tree, out)
            if not has_ended:
                self._count_rootless_run(tree, out)
        return out

    def _tenant(self, rules: Rules) -> str:
        """Any span of the trace may name it, as a web server's does."""
        return next((each.tenant for each in self.pending if each.tenant), "") if rules.tenant_attribute else ""

    def _finish_signals(self, tree: Tree, skipped: int, is_complete: bool, rules: Rules, out: Judged) -> None:
        self._follow(tree.steps[skipped:], tree.after_gaps, rules, out).finish(is_complete, out)
        if self.root_arrived is None:
            gaps.doubt_routes(tree, out)

    def _may_lack_steps(self, tree: Tree, rules: Rules) -> bool:
        if self.resumed or tree.dangling or tree.has_jumps:
            return True
        return bool(rules.checked_tools) and gaps.may_lack_its_start(tree, self.pending)

    def _whole_runs(self, tree: Tree) -> list[Record]:
        """Without the trace's root, a run may be only a part of a larger one."""
        return tree.runs if self.root_arrived is not None else list(filter(gaps.is_outermost, tree.runs))

    def _report_missing_signals(self, tree: Tree, out: Judged) -> None:
        """Signals that a root announced, and whose spans never came."""
        if self.signals_owed > 0:
            root = next((run for run in (*tree.runs, *tree.steps) if run.signal_count), None)
            if root is not None:
                out.missing_signals.append((root, self.signals_owed))
            self.signals_owed = 0

    def _count_rootless_run(self, tree: Tree, out: Judged) -> None:
        """Steps whose agent never came count as one run, whose ending is unknown."""
        stray = tree.dangling[0] if tree.dangling else None if tree.steps else self.earlier
        if stray is not None and not (tree.runs or self.resumed):
            out.runs.append(JudgedRun(stray, "unknown", self.turns, self.tokens))
            self.run_counted = True

    def _check(
        self, tree: Tree, steps: list[Record], runs: list[Record], is_partial: bool, rules: Rules, out: Judged
    ) -> None:
        self.checks = self.checks or Checks()
        out.findings += self.checks.see(steps, runs, tree.after_gaps, is_partial, rules)

    def _follow(self, steps: list[Record], after_gaps: Collection[bytes], rules: Rules, out: Judged) -> Tracker:
        tracker = self.tracker = self.tracker or Tracker()
        for step in steps:
            if step.span_id in after_gaps:
                tracker.lose_sight(out)
            if step.resolves_itself or step.told_by_outer:
                continue
            is_met = tracker.breakers.has_tripped and tracker.breakers.meets(step, rules) is not None
            trip = tracker.observe(step, rules, out)
            # Where no breaker was at work, this is what one would have done.
            if (is_met or trip) and not step.breaker.mode:
                level, cause = "run" if is_met else "", trip.cause if trip else ""
                step.breaker = replace(step.breaker, level=level, trip=cause, mode="observe")
                out.breakers.append(step)
        return tracker

    def _conclude(self, steps: list[Record], signals: list[Record], runs: list[Record], out: Judged) -> None:
        if signals:
            take_stated_signals(signals, steps, out)
            join_remote_signals(steps, out)
            # The console exporter prints no scope.
            self.signals_owed -= sum(record.resolves_itself or not record.origin.scope for record in signals)
        if waiting := [step for step in steps if step.reported.told_by and _is_block(step)]:
            # A filter may take one record of many, and then the call itself is not blocked.
            told = {each.step.signal_id for each in out.signals + out.stated_signals if was_blocked(each)}
            out.blocks += [step for step in waiting if step.reported.told_by not in told]
        if len(out.findings) > 1:
            out.findings = list({(f.step.span_id, f.step.call_id, f.code): f for f in out.findings}.values())
        self._count_runs(steps, runs, out)

    def count_steps(self, steps: list[Record], out: Judged) -> None:
        if counted := self.counted:
            steps = [
                s for s in steps if s.inferred or (s.span_id not in counted and counted.isdisjoint(s.merged.span_ids))
            ]
        out.steps += steps
        for step in steps:
            if (
                step.verdict is not OK
                or step.inferred
                or step.signal_count
                or step.stated_findings
                or step.breaker.mode
            ):
                self._note(step, out)

    def _note(self, step: Record, out: Judged) -> None:
        if step.inferred:
            self.inferred_calls = [*self.inferred_calls[-126:], step.call_id, step.name]
        if step.breaker.mode:
            out.breakers.append(step)
        if _is_block(step) and not step.reported.told_by:
            out.blocks.append(step)
        self.signals_owed += step.signal_count or 0
        stated = dict(step.stated_findings)  # in the agent's own words, which may say more
        out.findings += [finding for finding in findings_of_verdict(step) if finding.code not in stated]
        out.findings += [Finding(code, step, message) for code, message in stated.items()]

    def _count_runs(self, steps: list[Record], runs: list[Record], out: Judged) -> None:
        calls = [step for step in steps if step.kind == "model"]
        by_run = _by_run(calls, runs) if len(runs) > 1 else None
        if not runs:
            self.turns += len(calls)
            self.tokens += sum(map(_tokens, calls))
        for run in runs:
            own = by_run[run.span_id] if by_run else calls
            turns, tokens = self.turns + len(own), self.tokens + sum(map(_tokens, own))
            conversation = run.conversation or (own[0].conversation if own else "")
            question = question_in(own[0].prompt) if conversation and own and not self.turns else ""
            out.runs.append(JudgedRun(run, state_of(run), turns, tokens, conversation, question))
            self.turns = self.tokens = 0
        if self.run_counted and out.runs:
            self.run_counted = False
            del out.runs[0]
        self.earlier = None if runs else self.earlier or next(iter(steps), None)


def _by_run(calls: list[Record], runs: list[Record]) -> dict[bytes, list[Record]]:
    by_run: dict[bytes, list[Record]] = {run.span_id: [] for run in runs}
    for call in calls:
        by_run.get(call.run, []).append(call)
    return by_run


def _without_content(step: Record) -> Record:
    return replace(step, prompt=None, reply=None, arguments=None, result=None, unread=b"", shown=b"", said=b"")


def _is_block(step: Record) -> bool:
    return step.kind == "guardrail" and step.verdict.outcome == "blocked"
