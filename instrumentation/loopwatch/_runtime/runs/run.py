"""One run: what its steps share, from the start of the outermost to its end."""

import threading
from collections import deque
from collections.abc import Callable
from time import time_ns
from typing import Final

from msgspec.structs import replace

from loopwatch._control import FleetView
from loopwatch._export.span import Span
from loopwatch._faults import guarded
from loopwatch._runtime import session as sessions
from loopwatch._runtime.carrying import remote
from loopwatch._runtime.runs import spans, stamps
from loopwatch._runtime.runs.failures import Mishap
from loopwatch._runtime.runs.quarantine import Quarantine
from loopwatch._runtime.runs.small_data import read_result
from loopwatch._runtime.runs.tracking import Tracking
from loopwatch_core import attributes
from loopwatch_core.breakers.run import RunBreakers
from loopwatch_core.checks.grounding import leaves_a_gap
from loopwatch_core.model.steps import Step
from loopwatch_core.outcome import ResultSummary, read_text
from loopwatch_core.signals.trail import SignalTrail
from loopwatch_core.vocabulary import ACTIONS

_MAX_READINGS: Final = 64
_MAX_RECENT: Final = 32
_watch_fleet = guarded(FleetView.watch)


class Run:
    def __init__(self, session: sessions.Session) -> None:
        self.session = session
        self.outlet = session.outlets.for_new_run()
        self.origin = remote.current()
        self.rules = session.rules
        if self.origin is not None and self.origin.routes:
            self.rules = replace(self.rules, routes={**self.origin.routes, **self.rules.routes})
        self.lock = threading.RLock()  # the garbage collector may close a generator, and so end a step, at any time
        self.stamps: stamps.Stamps | None = None  # the policy versions that it has used
        self.has_prompt = self.has_question = False

        self.breakers = RunBreakers()
        self.can_stop: dict[str, None] = {}  # the latest tools whose adapter can keep them from running
        self.answers_models = False  # and whether one can answer in the model's place
        self.answers = 0  # how often running that has been done

        # These are let go at the end, as a context that outlives the run still holds it.
        self.tracking: Tracking | None = Tracking(self, self.breakers)
        self.quarantine = Quarantine(self.outlet) if session.quarantines else None
        self.failures: list[Mishap] = []
        self.gap: Step | None = None  # the latest call that failed or found nothing
        self._recent: deque[Step] = deque(maxlen=_MAX_RECENT)
        self._readings: dict[tuple[int, int], ResultSummary] = {}

        self._forks = sessions.forks
        if session.fleet is not None:
            _watch_fleet(session.fleet, self.outlet.resource)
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
            self.outlet.start(span, parent)
        step.span_id, step.run = span.span_id, self.root.span_id
        if step.kind == "model":
            if (quarantine := self.quarantine) is not None:
                with self.lock:
                    quarantine.release()
        elif parent is not None and (step.kind in ACTIONS or step.kind == "handoff") and not step.inner:
            with self.lock:
                if self.tracking is not None:
                    self.tracking.lineup.add(step, span)

    def end(self, step: Step, span: Span) -> None:
        outcome = step.verdict.outcome
        with self.lock:
            span.end = step.end
            if self.stamps is not None:
                self.stamps.put_on(span, bool(step.conversation))
            if outcome != "ok" and leaves_a_gap(step):
                self.gap = step
            if (tracking := self.tracking) is None:
                Tracking(self, RunBreakers()).see_late(step, span)
            elif span is self.root:
                self._end_root(tracking, step, span)
            else:
                if step.kind in ACTIONS:
                    self._recent.append(step)
                tracking.see_ended(step, span)
        if outcome == "failed" or attributes.BREAKER_PROBE in span.attributes:
            self.session.outlets.hurry()

    def _start_root(self, step: Step, span: Span) -> None:
        if self.origin is None:
            self.outlet.start(span, None)
        else:
            remote.start_root(self.outlet, span, self.origin)
        self.root, self._root_agent = span, step.agent
        self.stamps = stamps.inherited(step.kind, step.conversation)
        if self.rules.checked_tools and self.tracking is not None:
            is_part = step.kind != "agent" or bool(self.origin and self.origin.agent)
            self.tracking.trajectory = self.session.earlier_runs.begin_trajectory(step.conversation, is_part)

    def _end_root(self, tracking: Tracking, step: Step, span: Span) -> None:
        self.tracking = None
        try:
            tracking.finish(step, span)
        finally:
            self._readings, self.failures, self.gap = {}, [], None
            self._recent.clear()
            self.breakers.invocations.clear()
            if self.quarantine is not None:
                self.quarantine.release()
                self.quarantine = None
            span.attributes[attributes.SIGNAL_COUNT] = tracking.signals
            span.end = time_ns()
            self.outlet.end(span)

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
                for span in (*self.quarantine.held, *(span for _, span in self.tracking.lineup.calls if span.end)):
                    if call is None or span.span_id == call.span_id:
                        spans.remove_result(span)

    def see_guardrail(self, guardrail: Step, span: Span, call: Step | None) -> bool | None:
        """Whether that made a signal of the call, or None if only the next prompt will tell."""
        with self.lock:
            return self.tracking is not None and self.tracking.see_guardrail(guardrail, span, call)

    def hand_over(self, reader: Step, wanted: Callable[[SignalTrail], bool]) -> list[Step]:
        """Delivers the signals that are `wanted` to the step that asks for them."""
        with self.lock:
            return self.tracking.hand_over(reader, wanted) if self.tracking is not None else []

    def lose_sight(self) -> None:
        """The run goes on in another process, where the addressee of a waiting signal may be."""
        with self.lock:
            if self.tracking is not None:
                self.tracking.lose_sight()
