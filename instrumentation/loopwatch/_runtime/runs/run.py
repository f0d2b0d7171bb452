"""One run: what its steps share, from the start of the outermost to its end.

`Tracking` feeds the ended steps to core's tracker, writes what that decides into spans, and sends them on their way.
With content capture, the run's span carries the user's question and the last answer, for `loopwatch evaluate`.
"""

import json
import logging
import threading
from collections import deque
from collections.abc import Callable
from time import time_ns
from typing import Final

from msgspec.structs import replace

from loopwatch._control import FleetView
from loopwatch._export.span import Span
from loopwatch._faults import guarded, log
from loopwatch._runtime import remote
from loopwatch._runtime import session as sessions
from loopwatch._runtime.conversations import OpenFailure, left_open
from loopwatch._runtime.runs import checks, policy_versions, spans
from loopwatch._runtime.runs.answers import RunAnswers
from loopwatch._runtime.runs.endings import RunEndings
from loopwatch._runtime.runs.fast_path import read_result
from loopwatch._runtime.runs.quarantine import Quarantine
from loopwatch._runtime.runs.start_order import StartOrder
from loopwatch_core import attributes
from loopwatch_core import attributes as names
from loopwatch_core.breakers.invocation import Trip
from loopwatch_core.breakers.run import RunBreakers
from loopwatch_core.checks.trajectories import Trajectory
from loopwatch_core.model.findings import findings_of_verdict
from loopwatch_core.model.steps import Step
from loopwatch_core.outcome import ResultSummary, read_text
from loopwatch_core.signals.tracker import Resolved, Tracker
from loopwatch_core.signals.trail import SignalTrail
from loopwatch_core.text import masking
from loopwatch_core.vocabulary import ACTIONS


def _report_trip(run: "Run", trip: Trip, step: Step, span: Span) -> None:
    if trip.ends_run:
        is_enforced = bool(run.rules.default.block and (run.answers_models or run.can_stop))
    else:
        is_enforced = bool(run.rules.for_tool(step.name).block and step.name in run.can_stop)
    span.attributes[names.BREAKER_TRIP] = trip.cause
    span.attributes.setdefault(names.BREAKER_MODE, "enforce" if is_enforced else "observe")
    what = "tripped" if is_enforced else "would have tripped"
    log_breaker_event(span, is_enforced, f"a breaker {what} at {step.name} in {step.agent} ({trip.cause}): {trip.why}")


def log_breaker_event(span: Span, is_enforced: bool, event: str) -> None:
    """Names may come from a model, so they are kept to one plain line."""
    level, trace_id = logging.WARNING if is_enforced else logging.INFO, remote.span_context(span).trace_id
    where = f"; trace {trace_id:032x}" if trace_id else ""  # spans that go nowhere have none
    log.log(level, "loopwatch: %s%s", "".join(filter(str.isprintable, event)), where)


_MAX_FAILURES: Final = 32


class Tracking:
    """Callers hold the run's lock."""

    __slots__ = ("_run", "_tracker", "signals", "start_order", "trajectory")

    def __init__(self, run: "Run", breakers: RunBreakers) -> None:
        self._run = run
        self._tracker = Tracker(breakers=breakers)
        self.start_order = StartOrder()
        self.trajectory: Trajectory | None = None  # where the settings have rules about it
        self.signals = 0  # sent so far

    @property
    def trails(self) -> list[SignalTrail]:
        return self._tracker.trails

    def see_ended(self, step: Step, span: Span) -> None:
        for due in self.start_order.due_after(step, span):
            self._track(*due)

    def finish(self, root: Step, span: Span) -> None:
        """A root that went well, with nothing being watched, leaves the rules nothing to decide."""
        if self.start_order.calls:
            self._catch_up()
            if self.trajectory is not None:  # a call that outlives the run was made all the same
                self.trajectory.called.update(call.name for call, _ in self.start_order.calls)
        if self.trails or root.verdict.outcome != "ok":
            resolved = Resolved([], findings_of_verdict(root)) if self._run.is_awaited else self._observe(root, span)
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
            self._run.writer.end(span)

    def see_guardrail(self, guardrail: Step, span: Span, call: Step | None) -> bool | None:
        self._catch_up()
        resolved = Resolved()
        self._tracker.see_guardrail(guardrail, call, resolved)
        self._write(resolved, guardrail, span, self._run.root)
        if any(trail.step is call and trail.delivery is None for trail in self.trails):
            return None
        return any(signal.step is call for signal in resolved.signals)

    def see_loss(self, call: Step, lost_to: str) -> None:
        self._catch_up()
        resolved = Resolved()
        self._tracker.see_loss(call, lost_to, resolved)
        self._write(resolved, None, self._run.root, self._run.root)

    def hand_over(self, reader: Step, wanted: Callable[[SignalTrail], bool]) -> list[Step]:
        self._catch_up()
        trails = [trail for trail in self.trails if trail.is_signal and not trail.is_report and wanted(trail)]
        for trail in trails:
            trail.take(reader)
        return [trail.step for trail in trails]

    def lose_sight(self) -> None:
        if self.trajectory is not None:
            self.trajectory.is_partial = True
        for trail in self.trails:
            trail.blind |= trail.routed and not trail.heard_by

    def _catch_up(self) -> None:
        for due in self.start_order.take_ended():
            self._track(*due)

    def _track(self, step: Step, span: Span) -> None:
        run = self._run
        try:
            resolved = self._observe(step, span)
            if resolved.findings or resolved.signals or resolved.reports:
                self._write(resolved, step, span, run.root)
            self._check(step, span)
        finally:
            waits = step.kind == "model" and (run.endings.hold(step, span) or run.user_answers.hold(step, span))
            if not waits and (run.quarantine is None or not run.quarantine.hold(step, span)):
                run.writer.end(span)

    def _observe(self, step: Step, span: Span) -> Resolved:
        run, outcome = self._run, step.verdict.outcome
        resolved = Resolved([], findings_of_verdict(step))
        if (trip := self._tracker.observe(step, run.rules, resolved)) is not None:
            _report_trip(run, trip, step, span)
        if outcome != "ok":
            self._address(step, span, resolved)
        if outcome in ("ok", "empty") and step.kind != "model":
            if run.failures:
                run.failures = left_open(run.failures, step, run.rules)
            if run.session.open_failures.latest:
                run.session.open_failures.mend(step, run.rules)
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
            self._run.session.open_failures.note(step, addressees[0])

    def _check(self, step: Step, span: Span) -> None:
        if self.trajectory is not None or step.memory_scope or step.kind == "reflection":
            for finding in checks.findings_of(step, self.trajectory, self._run.rules):
                spans.add_finding(span, finding)

    def _write(self, resolved: Resolved, step: Step | None, span: Span, in_trace_of: Span) -> None:
        """A finding is about the step that is ending, or else about an earlier one whose signal it comes with."""
        run = self._run
        for finding in resolved.findings:
            if finding.step is step:
                spans.add_finding(span, finding)
        for report in resolved.reports:
            spans.add_report(in_trace_of, report)
        for signal in resolved.signals:
            signal_span = spans.of_signal(signal) if run.quarantine is None else run.quarantine.span_of(signal)
            if run.policy_versions is not None:
                run.policy_versions.put_on(signal_span)
            for finding in resolved.findings:
                if finding.step is signal.step and finding.step is not step:
                    spans.add_finding(signal_span, finding)
            self.signals += 1
            run.writer.add(signal_span, in_trace_of)


_MAX_READINGS: Final = 64
_MAX_RECENT: Final = 32
_subscribe = guarded(FleetView.subscribe)


class Run:
    def __init__(self, session: sessions.Session) -> None:
        self.session = session
        self.writer = session.router.for_new_run()
        self.origin = remote.current()
        self.rules = session.rules
        if self.origin is not None and self.origin.routes:
            self.rules = replace(self.rules, routes={**self.origin.routes, **self.rules.routes})
        self.lock = threading.RLock()  # the garbage collector may close a generator, and so end a step, at any time
        self.policy_versions: policy_versions.PolicyVersions | None = None  # the policy versions that it has used
        self.has_prompt = self.has_question = False
        self.is_served = False  # its root is a tool that another process has called
        self.is_awaited = False  # and the caller's own step takes the verdict, and makes the signal

        self.endings = RunEndings()
        self.breakers = RunBreakers()
        self.can_stop: dict[str, None] = {}  # the latest tools whose adapter can keep them from running
        self.answers_models = False  # and whether one can answer in the model's place
        self.answers = 0  # how often running that has been done

        # These are let go at the end, as a context that outlives the run still holds it.
        self.tracking: Tracking | None = Tracking(self, self.breakers)
        self.quarantine = Quarantine(self.writer) if session.quarantines else None
        self.failures: list[OpenFailure] = []
        self.user_answers = RunAnswers(self.writer)
        self._recent: deque[Step] = deque(maxlen=_MAX_RECENT)
        self._readings: dict[tuple[int, int], ResultSummary] = {}

        self._forks = sessions.forks
        if session.fleet is not None:
            _subscribe(session.fleet, self.writer.resource)
        if self._forks not in session.announced:
            session.announce()

    @property
    def is_open(self) -> bool:
        """A forked child cannot add to its parent's run."""
        return self.tracking is not None and self._forks == sessions.forks

    def read(self, content: object) -> ResultSummary:
        """A result comes back in every later prompt, and is read only once."""
        if type(content) is not str:
            return read_result(content)
        key = hash(content), len(content)
        reading = self._readings.get(key)
        if reading is None:
            if len(self._readings) >= _MAX_READINGS:
                self._readings.clear()
            reading = self._readings[key] = read_text(content)
        return reading

    def recent_calls(self) -> list[Step]:
        """Those that have ended, for guardrails to refer to."""
        with self.lock:
            return list(self._recent)

    # Steps begin and end

    def start(self, step: Step, span: Span, parent: Span | None) -> None:
        if parent is None:
            self._start_root(step, span)
        else:
            self.writer.start(span, parent)
        step.span_id, step.run = span.span_id, self.root.span_id
        if step.kind == "model":
            if (quarantine := self.quarantine) is not None:
                with self.lock:
                    quarantine.release()
        elif parent is not None and (step.kind in ACTIONS or step.kind == "handoff") and not step.inner:
            with self.lock:
                if self.tracking is not None:
                    self.tracking.start_order.add(step, span)

    def judge_end(self, step: Step, span: Span, owner: bytes, answer: str) -> None:
        """Before its verdict is written, as what went before may change that."""
        with self.lock:
            is_last = span is self.root or self.tracking is None
            for due in self.endings.judge(step, span, owner, self.rules, answer, is_last):
                self.writer.end(due)

    def end(self, step: Step, span: Span) -> None:
        outcome = step.verdict.outcome
        with self.lock:
            span.end = step.end
            if self.policy_versions is not None:
                self.policy_versions.put_on(span, bool(step.conversation))
            if (tracking := self.tracking) is None:
                Tracking(self, RunBreakers()).see_late(step, span)
            elif span is self.root:
                self._end_root(tracking, step, span)
            else:
                if step.kind in ACTIONS:
                    self._recent.append(step)
                    self.user_answers.check.see_call(step)
                tracking.see_ended(step, span)
        if outcome == "failed" or attributes.BREAKER_PROBE in span.attributes:
            self.session.router.hurry()
        if self.tracking is None:
            self.session.router.see_run_end()

    def _start_root(self, step: Step, span: Span) -> None:
        if self.origin is None:
            self.writer.start(span, None)
        else:
            remote.start_root(self.writer, span, self.origin)
        self.root, self._root_agent = span, step.agent
        self.policy_versions = policy_versions.inherited(step.kind, step.conversation)
        if self.rules.checked_tools and self.tracking is not None:
            is_part = step.kind != "agent" or bool(self.origin and self.origin.agent)
            self.tracking.trajectory = self.session.earlier_runs.begin_trajectory(step.conversation, is_part)

    def _end_root(self, tracking: Tracking, step: Step, span: Span) -> None:
        self.tracking = None
        try:
            tracking.finish(step, span)
        finally:
            self.user_answers.finish()
            self._readings, self.failures = {}, []
            self._recent.clear()
            self.breakers.invocations.clear()
            if self.quarantine is not None:
                self.quarantine.release()
                self.quarantine = None
            span.attributes[attributes.SIGNAL_COUNT] = tracking.signals
            span.end = time_ns()
            self.writer.end(span)

    # What steps tell it meanwhile

    def see_question(self, conversation: str, question: str) -> None:
        """Only the first that a run hears is the user's."""
        self.has_question = True
        if conversation and self.rules.implicit_feedback != "off":
            earlier = self.session.earlier_runs
            if kind := earlier.note_question(conversation, self._root_agent, question, self.rules.implicit_window):
                self.root.attributes[attributes.FOLLOW_UP] = kind

    def note_on_root(self, attribute: str, value: str | None) -> None:
        """None takes it off again."""
        with self.lock:
            if self.is_open and value is not None:
                self.root.attributes[attribute] = value
            elif self.is_open:
                self.root.attributes.pop(attribute, None)

    def keep_for_review(self, call: Step, content: object) -> None:
        with self.lock:
            if self.quarantine is not None:
                self.quarantine.keep(call, content)

    def withhold(self, call: Step | None) -> None:
        """Takes a blocked result out of a span that has not left yet. With no `call`, any of them may hold it."""
        with self.lock:
            if self.quarantine is not None and self.tracking is not None:
                for span in (*self.quarantine.held, *(span for _, span in self.tracking.start_order.calls if span.end)):
                    if call is None or span.span_id == call.span_id:
                        spans.remove_result(span)

    def see_guardrail(self, guardrail: Step, span: Span, call: Step | None) -> bool | None:
        """Whether that made a signal of the call, or None if only the next prompt will tell."""
        with self.lock:
            return self.tracking is not None and self.tracking.see_guardrail(guardrail, span, call)

    def see_loss(self, call: Step, lost_to: str) -> None:
        """The framework discarded the call's result."""
        with self.lock:
            if self.tracking is not None:
                self.tracking.see_loss(call, lost_to)

    def hand_over(self, reader: Step, wanted: Callable[[SignalTrail], bool]) -> list[Step]:
        """Delivers the signals that are `wanted` to the step that asks for them."""
        with self.lock:
            return self.tracking.hand_over(reader, wanted) if self.tracking is not None else []

    def lose_sight(self) -> None:
        """The run goes on in another process, where the addressee of a waiting signal may be."""
        with self.lock:
            if self.tracking is not None:
                self.tracking.lose_sight()


_QUESTION: Final = "gen_ai.input.messages"
_ANSWER: Final = "gen_ai.output.messages"


def note_first_prompt(run: Run, question: str) -> None:
    run.has_prompt = True
    if question:
        run.note_on_root(_QUESTION, _messages(question, role="user"))


def note_answer(run: Run, answer: str) -> None:
    """With "", the one before is no longer the last, or a guardrail may have refused it."""
    run.note_on_root(_ANSWER, _messages(answer, role="assistant", finish_reason="stop") if answer else None)


def _messages(text: str, **fields: str) -> str:
    return json.dumps([{**fields, "parts": [{"type": "text", "content": masking.render(text)}]}], ensure_ascii=False)
