"""One open trace: the records that wait for the rest of it, and the state of what has been judged."""

from copy import copy
from typing import Final

from msgspec import Struct

from loopwatch_core.findings import findings_of_signal, findings_of_verdict
from loopwatch_core.rules import Rules
from loopwatch_core.steps import Finding, Signal
from loopwatch_core.tracker import Tracker
from loopwatch_core.verdicts import OK
from loopwatch_core.vocabulary import UNKNOWN, RunState
from loopwatch_processor.chains.judged import Judged, Run
from loopwatch_processor.chains.pairing import Pairing
from loopwatch_processor.chains.survey import is_uneventful, needs_pairing
from loopwatch_processor.chains.tree import Tree, by_start, settle_agents
from loopwatch_processor.dialects.spans import finish_reading
from loopwatch_processor.record import Record

MAX_REMEMBERED_SPANS: Final = 20_000
_DELIVERY_FINDINGS: Final = ("FDB-006", "FDB-007", "FDB-008", "FDB-009")


def _position(step: Record) -> tuple[int, int, int, bytes]:
    """The order that the tracker wants: calls by their start, agents by their end."""
    if step.kind == "agent":
        return step.end, 2, -step.start, step.span_id
    if step.inferred:
        return step.start, 1 if step.start < step.end else -1, 0, step.span_id
    return step.start, 0, step.end, step.span_id


def _in_order(steps: list[Record]) -> list[Record]:
    """As `sorted` by `_position`, with no Python call for each step where one agent ends after all its calls."""
    calls = [step for step in steps if step.kind != "agent"]
    if len(calls) != len(steps) - 1 or steps[0].kind != "agent":
        return sorted(steps, key=_position)
    calls.sort(key=by_start)
    return [*calls, steps[0]] if not calls or calls[-1].start <= steps[0].end else sorted(steps, key=_position)


class Chain(Struct):
    trace_id: bytes
    opened: float
    touched: float
    journal_position: int
    pending: list[Record] = []
    seen: dict[bytes, None] = {}  # span ids, oldest first
    root_arrived: float | None = None
    reviewed: float = -1.0
    late: bool = False  # its trace was closed before, with its root
    resumed: bool = False  # its trace was closed before
    counted: set[bytes] = set()  # pending spans whose steps were handed out ahead of the chain
    tracker: Tracker | None = None  # set once a part has been released
    earlier: Record | None = None  # a step that stands for the released part
    turns: int = 0  # of the released part
    tokens: int = 0
    signals_owed: int = 0  # that roots announced, less those that came
    inferred_calls: list[str] = []

    def assemble(self, rules: Rules, final: bool) -> Tree:
        """Unless it is final, it works on copies, since spans that are yet to come may change the picture."""
        tree = Tree(self.pending if final else [copy(record) for record in self.pending], rules)
        if final and tree.dangling:
            tree.adopt_orphans()
        tree.steps = _in_order(tree.steps)
        tree.is_uneventful = final and self.tracker is None and is_uneventful(tree.steps)
        if not tree.is_uneventful:
            for step in tree.steps:
                finish_reading(step)
            if needs_pairing(tree.steps):
                self._pair(tree, rules)
        settle_agents(tree)
        return tree

    def _pair(self, tree: Tree, rules: Rules) -> None:
        foreign = [step for step in tree.steps if not step.resolves_itself]
        stands_alone = len(foreign) == 1 and not (self.resumed or self.tracker)
        pairing = Pairing(rules, not self.late and len(foreign) == len(tree.steps), stands_alone)
        pairing.run(foreign)
        if pairing.inferred:
            tree.steps = sorted(tree.steps + pairing.inferred, key=_position)

    def count_early(self, tree: Tree, settled: float, overdue: float) -> Judged:
        """Hands out the calls of a run that is still going, once no span that is to come would change them."""
        out = Judged(trace_id=self.trace_id)
        for step in tree.steps:
            ready = step.agent != UNKNOWN and step.verdict.outcome != "unverified"
            if step.kind != "agent" and not step.inferred and step.arrived <= (settled if ready else overdue):
                self._count(step, out)
                self.counted.update((step.span_id, *step.twins))
        return out

    def release(self, tree: Tree, arrived_before: float, rules: Rules) -> Judged:
        """Judges and forgets the older part of a long run."""
        old = [step for step in tree.steps if step.arrived <= arrived_before]
        ends = [record.end for record in self.pending if record.arrived <= arrived_before]
        # The last model call stays, since the calls that it asked for are paired with it.
        calls = [step.start for step in old if step.kind == "model"]
        cut = calls[-1] if len(calls) > 1 and 2 * sum(end > calls[-1] for end in ends) < len(ends) else max(ends) + 1
        steps = [step for step in tree.steps if _position(step)[0] < cut]
        gone = {span_id for step in steps if not step.inferred for span_id in (step.span_id, *step.twins)}
        gone.update(record.span_id for record in self.pending if record.role != "step" and record.end < cut)
        signals = [signal for signal in tree.signals if signal.span_id in gone]
        out = Judged(trace_id=self.trace_id)
        self._count_steps(steps, out)
        self._follow(steps, rules, out)
        self._conclude(steps, signals, [run for run in tree.runs if run.span_id in gone], out)
        self.pending = [record for record in self.pending if record.span_id not in gone]
        self.counted -= gone
        for span_id in list(self.seen)[:-MAX_REMEMBERED_SPANS]:
            del self.seen[span_id]
        return out

    def close(self, rules: Rules, evicted: bool = False) -> Judged:
        tree = self.assemble(rules, final=True)
        ended = self.root_arrived is not None or (bool(tree.runs) and not tree.dangling)
        out = Judged(trace_id=self.trace_id)
        self._count_steps(tree.steps, out)
        if not tree.is_uneventful:
            self._follow(tree.steps, rules, out).finish(ended and not evicted and not self.late, out)
        self._conclude(tree.steps, tree.signals, tree.runs, out)
        if self.signals_owed > 0 and not evicted:
            root = next((run for run in (*tree.runs, *tree.steps) if run.signal_count), None)
            if root is not None:
                out.missing_signals.append((root, self.signals_owed))
            self.signals_owed = 0
        stray = tree.dangling[0] if tree.dangling else None if tree.steps else self.earlier
        if stray is not None and not (tree.runs or self.resumed or evicted or ended):
            out.runs.append(Run(stray, "unknown", self.turns, self.tokens))
        return out

    def _follow(self, steps: list[Record], rules: Rules, out: Judged) -> Tracker:
        tracker = self.tracker = self.tracker or Tracker()
        for step in steps:
            if not (step.resolves_itself or step.told_by_outer):
                tracker.observe(step, rules, out)
        return tracker

    def _conclude(self, steps: list[Record], signals: list[Record], runs: list[Record], out: Judged) -> None:
        if signals:
            self._take_stated_signals(signals, steps, out)
        if len(out.findings) > 1:
            out.findings = list({(f.step.span_id, f.step.call_id, f.code): f for f in out.findings}.values())
        self._count_runs(steps, runs, out)

    def _count_steps(self, steps: list[Record], out: Judged) -> None:
        for step in steps:
            if step.verdict is OK and not (step.inferred or step.stated_findings or self.counted):
                out.steps.append(step)
            else:
                self._count(step, out)

    def _count(self, step: Record, out: Judged) -> None:
        if step.inferred:
            self.inferred_calls = [*self.inferred_calls[-63:], step.call_id]
        elif self.counted and not self.counted.isdisjoint((step.span_id, *step.twins)):
            return
        out.steps.append(step)
        if step.verdict.outcome != "ok":
            out.findings += findings_of_verdict(step)
        if step.stated_findings:
            out.findings += (Finding(code, step, message) for code, message in step.stated_findings)

    def _take_stated_signals(self, records: list[Record], steps: list[Record], out: Judged) -> None:
        """A signal that comes resolved is trusted over what the spans around it suggest."""
        by_span = {span_id: step for step in steps if not step.inferred for span_id in (step.span_id, *step.twins)}
        by_signal = {step.signal_id: step for step in steps if step.inferred}
        stated, findings = [], []
        for record in records:
            source = by_signal.get(record.span_id) or by_span.get(record.parent) or _source_of(record)
            assert record.stated_signal is not None
            signal = Signal(source, record.feedback_to or source.feedback_to or source.agent, *record.stated_signal)
            stated.append(signal)
            findings += findings_of_signal(signal)
            findings += (Finding(code, source, message) for code, message in record.stated_findings if message)
        sources = {signal.step.signal_id for signal in stated}
        out.signals = [signal for signal in out.signals if signal.step.signal_id not in sources]
        out.findings = [f for f in out.findings if f.code not in _DELIVERY_FINDINGS or f.step.signal_id not in sources]
        out.findings += findings
        out.stated_signals = stated
        self.signals_owed -= sum(record.resolves_itself for record in records)

    def _count_runs(self, steps: list[Record], runs: list[Record], out: Judged) -> None:
        usage = {run.span_id: [0, 0] for run in runs}
        unplaced = [self.turns, self.tokens]
        for step in steps:
            if step.kind == "model":
                totals = usage.get(step.run, unplaced)
                totals[0] += 1
                totals[1] += step.tokens
            if step.signal_count:
                self.signals_owed += step.signal_count
        for run in runs:
            turns, tokens = usage[run.span_id]
            out.runs.append(Run(run, _state_of(run), turns + unplaced[0], tokens + unplaced[1]))
            unplaced = [0, 0]
        self.turns, self.tokens = unplaced
        self.earlier = None if runs else self.earlier or next(iter(steps), None)


def _source_of(signal: Record) -> Record:
    """A signal's span repeats enough of its step to stand in for it."""
    source = copy(signal)
    source.span_id = signal.parent or signal.span_id
    return source


def _state_of(run: Record) -> RunState:
    outcome = run.verdict.outcome
    if outcome in ("failed", "blocked"):
        return "timeout" if run.verdict.reason == "timeout" else "failed"
    return "paused" if outcome == "paused" else "completed"
