"""One run: feeds its steps to core's tracker, and writes what that decides into spans."""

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
from loopwatch._runtime import checks, remote, spans, stamps
from loopwatch._runtime import session as sessions
from loopwatch._runtime.mishaps import mishaps_of
from loopwatch._runtime.quarantine import Quarantine
from loopwatch._runtime.small_data import read_result
from loopwatch_core import attributes
from loopwatch_core.findings import findings_of_verdict
from loopwatch_core.grounding import leaves_a_gap
from loopwatch_core.pinned import is_mended_by
from loopwatch_core.results import Reading, read_text
from loopwatch_core.run_breakers import RunBreakers, Trip
from loopwatch_core.steps import Signal, Step
from loopwatch_core.tracker import Resolved, Tracker
from loopwatch_core.trajectories import Trajectory
from loopwatch_core.vocabulary import ACTIONS
from loopwatch_core.watch import Watch

_MAX_WAITING_CALLS: Final = 128
_MAX_READINGS: Final = 64
_MAX_RECENT: Final = 32

_watch_fleet = guarded(FleetView.watch)


class Run:
    __slots__ = (
        "_calls",
        "_forks",
        "_mishaps",
        "_readings",
        "_root",
        "_root_agent",
        "_signals",
        "_tracker",
        "_trajectory",
        "answers",
        "answers_models",
        "breakers",
        "can_stop",
        "failures",
        "gap",
        "has_prompt",
        "has_question",
        "lock",
        "origin",
        "outlet",
        "quarantine",
        "recent",
        "rules",
        "session",
        "stamps",
    )

    def __init__(self, session: sessions.Session) -> None:
        self.session = session
        self.outlet = session.outlets.for_new_run()
        self.quarantine = Quarantine(self.outlet) if session.quarantines else None
        if session.fleet is not None:
            _watch_fleet(session.fleet, self.outlet.resource)
        self.origin = remote.current()
        self.rules = session.rules
        if self.origin is not None and self.origin.routes:
            self.rules = replace(self.rules, routes={**self.origin.routes, **self.rules.routes})
        self.failures: list[tuple[Step, str]] = []  # that nothing has mended, each with its addressee
        self._mishaps = mishaps_of(session)
        self.lock = threading.RLock()  # the garbage collector may close a generator, and so end a step, at any time
        self.breakers = RunBreakers()
        self.can_stop: set[str] = set()  # the tools whose adapter can keep them from running
        self.answers_models = False  # and whether one can answer in the model's place
        self.answers = 0  # how often running that has been done
        self._tracker: Tracker | None = Tracker(breakers=self.breakers)
        self._calls: list[tuple[Step, Span]] = []  # not yet tracked, in the order of their start
        self._readings: dict[tuple[int, int], Reading] = {}
        self.recent: deque[Step] = deque(maxlen=_MAX_RECENT)  # calls that have ended, for guardrails to refer to
        self.gap: Step | None = None  # the latest call that failed or found nothing
        self.has_prompt = self.has_question = False
        self.stamps: stamps.Stamps | None = None  # the policy versions that it has used
        self._trajectory: Trajectory | None = None
        self._signals = 0
        self._forks = forks = sessions.forks
        if forks not in session.announced:
            session.announce()

    @property
    def is_open(self) -> bool:
        """A forked child cannot add to its parent's run."""
        return self._tracker is not None and self._forks == sessions.forks

    def read(self, content: object) -> Reading:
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

    def start(self, step: Step, span: Span, parent: Span | None) -> None:
        step.conversation = str(span.attributes.get("gen_ai.conversation.id", ""))  # an outlet may empty them
        if parent is None and self.origin is not None:
            remote.start_root(self.outlet, span, self.origin)
        else:
            self.outlet.start(span, parent)
        if parent is None:
            self._root, self._root_agent = span, step.agent
            self.stamps = stamps.inherited(step.kind, step.conversation)
            if self.rules.checked_tools:
                is_part = step.kind != "agent" or bool(self.origin and self.origin.agent)
                self._trajectory = checks.begin_trajectory(self.session, step.conversation, is_part)
        step.span_id, step.run = span.span_id, self._root.span_id
        if (quarantine := self.quarantine) is not None and step.kind == "model":
            with self.lock:
                quarantine.release()
        if parent is not None and (step.kind in ACTIONS or step.kind == "handoff") and not step.inner:
            with self.lock:
                if len(self._calls) < _MAX_WAITING_CALLS:
                    self._calls.append((step, span))

    def end(self, step: Step, span: Span) -> None:
        failed = step.verdict.outcome == "failed"
        with self.lock:
            span.end = step.end
            if self.stamps is not None:
                self.stamps.put_on(span, bool(step.conversation))
            if step.verdict.outcome != "ok" and leaves_a_gap(step):
                self.gap = step
            tracker = self._tracker
            if tracker is None:
                self._end_late(step, span)
            elif span is self._root:
                self._end_run(tracker, step, span)
            else:
                if step.kind in ACTIONS:
                    self.recent.append(step)
                calls = self._calls
                if not calls or (len(calls) == 1 and calls[0][1] is span):  # nothing runs beside it
                    self._calls = []
                    self._track(tracker, step, span)
                else:
                    self._end_among_others(tracker, step, span)
        if failed or attributes.BREAKER_PROBE in span.attributes:
            self.session.outlets.hurry()

    def _end_among_others(self, tracker: Tracker, step: Step, span: Span) -> None:
        is_listed = any(span is listed for _, listed in self._calls)
        # Neither a failure nor the next prompt waits for a slow call.
        in_order = step.verdict.outcome != "failed" and (is_listed or step.inner)
        self._track_ended_calls(tracker, in_order)
        if not is_listed:
            self._track(tracker, step, span)

    def see_question(self, conversation: str, question: str) -> None:
        """Only the first that a run hears is the user's."""
        self.has_question = True
        if conversation and self.rules.implicit_feedback != "off":
            kind = checks.note_question(self.session, conversation, self._root_agent, question)
            if kind:
                self._root.attributes[attributes.FOLLOW_UP] = kind

    def keep_for_review(self, call: Step, content: object) -> None:
        with self.lock:
            if self.quarantine is not None:
                self.quarantine.keep(call, content)

    def withhold(self, call: Step | None) -> None:
        """Takes a blocked result out of a span that has not left yet. With no `call`, any of them may hold it."""
        with self.lock:
            if self.quarantine is not None:
                for span in (*self.quarantine.held, *(span for _, span in self._calls if span.end)):
                    if call is None or span.span_id == call.span_id:
                        spans.remove_result(span)

    def note_on_root(self, attribute: str, value: str | None) -> None:
        """None takes it off again."""
        with self.lock:
            if self.is_open and value is not None:
                self._root.attributes[attribute] = value
            elif self.is_open:
                self._root.attributes.pop(attribute, None)

    def recent_calls(self) -> list[Step]:
        with self.lock:
            return list(self.recent)

    def hand_over(self, reader: Step, wanted: Callable[[Watch], bool]) -> list[Step]:
        """Delivers the signals that are `wanted` to the step that asks for them."""
        with self.lock:
            if (tracker := self._tracker) is None:
                return []
            self._track_ended_calls(tracker, in_order=False)
            watches = [watch for watch in tracker.watches if watch.is_signal and wanted(watch)]
            for watch in watches:
                watch.take(reader)
            return [watch.step for watch in watches]

    def lose_sight(self) -> None:
        """The run goes on in another process, where the addressee of a waiting signal may be."""
        with self.lock:
            if self._trajectory is not None:
                self._trajectory.is_partial = True
            for watch in self._tracker.watches if self._tracker is not None else ():
                watch.blind |= watch.routed and not watch.heard_by

    def see_guardrail(self, guardrail: Step, span: Span, call: Step | None) -> bool | None:
        """Whether that made a signal of the call, or None if only the next prompt will tell."""
        with self.lock:
            if (tracker := self._tracker) is None:
                return False
            self._track_ended_calls(tracker, in_order=False)
            resolved = Resolved()
            tracker.see_guardrail(guardrail, call, resolved)
            self._write(resolved, guardrail, span)
            if any(watch.step is call and watch.delivery is None for watch in tracker.watches):
                return None
            return any(signal.step is call for signal in resolved.signals)

    def _track_ended_calls(self, tracker: Tracker, in_order: bool) -> None:
        """Parallel calls end in any order, and a loop shows only in the order of their start."""
        calls, self._calls = self._calls, []
        busy_lanes = set()
        ready = []
        for step, span in calls:
            if span.end and not (in_order and step.lane in busy_lanes):
                ready.append((step, span))
            else:
                busy_lanes.add(step.lane)
                self._calls.append((step, span))
        for step, span in ready:
            self._track(tracker, step, span)

    def _track(self, tracker: Tracker, step: Step, span: Span) -> None:
        try:
            resolved = self._observe(tracker, step, span)
            if resolved.findings or resolved.signals:
                self._write(resolved, step, span)
            self._check(step, span)
        finally:
            if self.quarantine is None or not self.quarantine.hold(step, span):
                self.outlet.end(span)

    def _end_run(self, tracker: Tracker, step: Step, span: Span) -> None:
        """A root that went well, with nothing being watched, leaves the rules nothing to decide."""
        self._tracker = None
        try:
            if self._calls:
                self._track_ended_calls(tracker, in_order=False)
                if self._trajectory is not None:  # a call that outlives the run was made all the same
                    self._trajectory.called.update(call.name for call, _ in self._calls)
            if tracker.watches or step.verdict.outcome != "ok":
                resolved = self._observe(tracker, step, span)
                # With no agent around a call, what became of its result is out of sight.
                for watch in tracker.watches if self.origin is not None else ():
                    watch.blind |= watch.step.explicit and watch.routed  # its addressee may be in the other process
                tracker.finish(step.kind == "agent", resolved)
                self._write(resolved, step, span)
            self._check(step, span)
            for finding in self._trajectory.finish(step, self.rules) if self._trajectory is not None else ():
                spans.add_finding(span, finding)
        finally:
            self._calls, self._readings, self.failures, self.gap = [], {}, [], None
            self.recent.clear()
            self.breakers.lanes.clear()
            if self.quarantine is not None:
                self.quarantine.release()
                self.quarantine = None
            span.attributes[attributes.SIGNAL_COUNT] = self._signals
            span.end = time_ns()
            self.outlet.end(span)

    def _end_late(self, step: Step, span: Span) -> None:
        """The root has gone, and its count with it, so a step that outlived it counts its own signal."""
        try:
            tracker = Tracker()
            resolved = self._observe(tracker, step, span)
            tracker.finish(False, resolved)
            self._write(resolved, step, span, in_trace_of=span)
            self._check(step, span)
            if resolved.signals:
                span.attributes[attributes.SIGNAL_COUNT] = len(resolved.signals)
        finally:
            self.outlet.end(span)

    def _check(self, step: Step, span: Span) -> None:
        if self._trajectory is not None or step.memory_scope or step.kind == "reflection":
            for finding in checks.findings_of(step, self._trajectory, self.rules):
                spans.add_finding(span, finding)

    def _observe(self, tracker: Tracker, step: Step, span: Span) -> Resolved:
        resolved = Resolved([], findings_of_verdict(step))
        if (trip := tracker.observe(step, self.rules, resolved)) is not None:
            self._report(trip, step, span)
        if step.verdict.outcome != "ok":
            addressees = [watch.addressee for watch in tracker.watches if watch.step is step and watch.is_signal]
            addressees += [signal.feedback_to for signal in resolved.signals if signal.step is step]
            if addressees:
                spans.add_addressee(span, step, addressees[0])
                if step.verdict.outcome == "failed":
                    self.failures = [*self.failures[1 - _MAX_RECENT :], (step, addressees[0])]
                    self._mishaps.note(step, addressees[0])
        if self.failures and step.verdict.outcome in ("ok", "empty") and step.kind != "model":
            self.failures = [
                (failure, addressee)
                for failure, addressee in self.failures
                if not is_mended_by(failure, step, self.rules.for_tool(failure.name))
            ]
        if self._mishaps.latest and step.verdict.outcome in ("ok", "empty") and step.kind != "model":
            self._mishaps.mend(step, self.rules)
        return resolved

    def _report(self, trip: Trip, step: Step, span: Span) -> None:
        if trip.ends_run:
            is_enforced = self.rules.default.block and (self.answers_models or self.can_stop)
        else:
            is_enforced = self.rules.for_tool(step.name).block and step.name in self.can_stop
        span.attributes[attributes.BREAKER_TRIP] = trip.cause
        span.attributes.setdefault(attributes.BREAKER_MODE, "enforce" if is_enforced else "observe")
        what = "tripped" if is_enforced else "would have tripped"
        self.log(span, bool(is_enforced), f"a breaker {what} at {step.name} in {step.agent} ({trip.cause}): {trip.why}")

    def log(self, span: Span, is_enforced: bool, event: str) -> None:
        """Names may come from a model, so they are kept to one plain line."""
        level, trace_id = logging.WARNING if is_enforced else logging.INFO, remote.span_context(span).trace_id
        where = f"; trace {trace_id:032x}" if trace_id else ""  # spans that go nowhere have none
        log.log(level, "loopwatch: %s%s", "".join(filter(str.isprintable, event)), where)

    def _span_of(self, signal: Signal) -> Span:
        is_blocked = signal.delivery == "dropped" and signal.step.blocked_by
        content = self.quarantine.content_of(signal.step) if is_blocked and self.quarantine is not None else None
        if content is None:
            return spans.of_signal(signal)
        span = spans.of_signal(replace(signal, delivery="quarantined"))
        span.attributes[attributes.QUARANTINE_CONTENT] = content
        return span

    def _write(self, resolved: Resolved, step: Step, span: Span, in_trace_of: Span | None = None) -> None:
        """A finding is about the step that is ending, or else about an earlier one whose signal it comes with."""
        for finding in resolved.findings:
            if finding.step is step:
                spans.add_finding(span, finding)
        for signal in resolved.signals:
            signal_span = self._span_of(signal)
            if self.stamps is not None:
                self.stamps.put_on(signal_span)
            for finding in resolved.findings:
                if finding.step is signal.step and finding.step is not step:
                    spans.add_finding(signal_span, finding)
            self._signals += 1
            self.outlet.add(signal_span, in_trace_of or self._root)
