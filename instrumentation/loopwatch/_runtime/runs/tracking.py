"""Feeds a run's steps to core's tracker, writes what that decides into spans, and sends them on their way."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Final

from loopwatch._export.span import Span
from loopwatch._runtime.breakers import trips
from loopwatch._runtime.runs import checks, spans
from loopwatch._runtime.runs.failures import left_open
from loopwatch._runtime.runs.lineup import Lineup
from loopwatch_core import attributes
from loopwatch_core.breakers.run import RunBreakers
from loopwatch_core.checks.trajectories import Trajectory
from loopwatch_core.model.findings import findings_of_verdict
from loopwatch_core.model.steps import Step
from loopwatch_core.signals.tracker import Resolved, Tracker
from loopwatch_core.signals.trail import SignalTrail

if TYPE_CHECKING:
    from loopwatch._runtime.runs.run import Run

_MAX_FAILURES: Final = 32


class Tracking:
    """Callers hold the run's lock."""

    __slots__ = ("_run", "_tracker", "lineup", "signals", "trajectory")

    def __init__(self, run: "Run", breakers: RunBreakers) -> None:
        self._run = run
        self._tracker = Tracker(breakers=breakers)
        self.lineup = Lineup()
        self.trajectory: Trajectory | None = None  # where the settings have rules about it
        self.signals = 0  # sent so far

    @property
    def trails(self) -> list[SignalTrail]:
        return self._tracker.trails

    def see_ended(self, step: Step, span: Span) -> None:
        for due in self.lineup.due_after(step, span):
            self._track(*due)

    def finish(self, root: Step, span: Span) -> None:
        """A root that went well, with nothing being watched, leaves the rules nothing to decide."""
        if self.lineup.calls:
            self._catch_up()
            if self.trajectory is not None:  # a call that outlives the run was made all the same
                self.trajectory.called.update(call.name for call, _ in self.lineup.calls)
        if self.trails or root.verdict.outcome != "ok":
            resolved = self._observe(root, span)
            for trail in self.trails if self._run.origin is not None else ():
                trail.blind |= trail.step.explicit and trail.routed  # its addressee may be in the other process
            # With no agent around a call, what became of its result is out of sight.
            self._tracker.finish(root.kind == "agent", resolved)
            self._write(resolved, root, span, span)
        self._check(root, span)
        for finding in self.trajectory.finish(root, self._run.rules) if self.trajectory is not None else ():
            spans.add_finding(span, finding)

    def see_late(self, step: Step, span: Span) -> None:
        """The root has gone, and its count with it, so a step that outlived it counts its own signal."""
        try:
            resolved = self._observe(step, span)
            self._tracker.finish(False, resolved)
            self._write(resolved, step, span, span)
            self._check(step, span)
            if self.signals:
                span.attributes[attributes.SIGNAL_COUNT] = self.signals
        finally:
            self._run.outlet.end(span)

    def see_guardrail(self, guardrail: Step, span: Span, call: Step | None) -> bool | None:
        self._catch_up()
        resolved = Resolved()
        self._tracker.see_guardrail(guardrail, call, resolved)
        self._write(resolved, guardrail, span, self._run.root)
        if any(trail.step is call and trail.delivery is None for trail in self.trails):
            return None
        return any(signal.step is call for signal in resolved.signals)

    def hand_over(self, reader: Step, wanted: Callable[[SignalTrail], bool]) -> list[Step]:
        self._catch_up()
        trails = [trail for trail in self.trails if trail.is_signal and wanted(trail)]
        for trail in trails:
            trail.take(reader)
        return [trail.step for trail in trails]

    def lose_sight(self) -> None:
        if self.trajectory is not None:
            self.trajectory.is_partial = True
        for trail in self.trails:
            trail.blind |= trail.routed and not trail.heard_by

    def _catch_up(self) -> None:
        for due in self.lineup.take_ended():
            self._track(*due)

    def _track(self, step: Step, span: Span) -> None:
        run = self._run
        try:
            resolved = self._observe(step, span)
            if resolved.findings or resolved.signals:
                self._write(resolved, step, span, run.root)
            self._check(step, span)
        finally:
            if run.quarantine is None or not run.quarantine.hold(step, span):
                run.outlet.end(span)

    def _observe(self, step: Step, span: Span) -> Resolved:
        run, outcome = self._run, step.verdict.outcome
        resolved = Resolved([], findings_of_verdict(step))
        if (trip := self._tracker.observe(step, run.rules, resolved)) is not None:
            trips.report(run, trip, step, span)
        if outcome != "ok":
            self._address(step, span, resolved)
        if outcome in ("ok", "empty") and step.kind != "model":
            if run.failures:
                run.failures = left_open(run.failures, step, run.rules)
            if run.session.mishaps.latest:
                run.session.mishaps.mend(step, run.rules)
        return resolved

    def _address(self, step: Step, span: Span, resolved: Resolved) -> None:
        """If the step is a signal."""
        addressees = [trail.addressee for trail in self.trails if trail.step is step and trail.is_signal]
        addressees += [signal.feedback_to for signal in resolved.signals if signal.step is step]
        if not addressees:
            return
        spans.add_addressee(span, step, addressees[0])
        if step.verdict.outcome == "failed":
            self._run.failures = [*self._run.failures[1 - _MAX_FAILURES :], (step, addressees[0])]
            self._run.session.mishaps.note(step, addressees[0])

    def _check(self, step: Step, span: Span) -> None:
        if self.trajectory is not None or step.memory_scope or step.kind == "reflection":
            for finding in checks.findings_of(step, self.trajectory, self._run.rules):
                spans.add_finding(span, finding)

    def _write(self, resolved: Resolved, step: Step, span: Span, in_trace_of: Span) -> None:
        """A finding is about the step that is ending, or else about an earlier one whose signal it comes with."""
        run = self._run
        for finding in resolved.findings:
            if finding.step is step:
                spans.add_finding(span, finding)
        for signal in resolved.signals:
            signal_span = spans.of_signal(signal) if run.quarantine is None else run.quarantine.span_of(signal)
            if run.stamps is not None:
                run.stamps.put_on(signal_span)
            for finding in resolved.findings:
                if finding.step is signal.step and finding.step is not step:
                    spans.add_finding(signal_span, finding)
            self.signals += 1
            run.outlet.add(signal_span, in_trace_of)
