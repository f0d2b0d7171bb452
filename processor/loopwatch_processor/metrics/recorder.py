"""Counts verdicts. It is a sink of the pipeline."""

import time
from bisect import bisect_left
from collections.abc import Callable
from typing import Final

from loopwatch_core.model.steps import Origin, Signal
from loopwatch_core.outcome.verdicts import Verdict
from loopwatch_core.vocabulary import ACTIONS, UNKNOWN
from loopwatch_processor.common.health import is_expected
from loopwatch_processor.metrics import catalogue
from loopwatch_processor.metrics.series import Family, Quota, Series
from loopwatch_processor.pipeline.chains.judged import Judged, JudgedRun
from loopwatch_processor.pipeline.record import Evaluation, Record

EXPIRE_AFTER: Final = 24 * 3600.0
_EXPIRY_CHECK_EVERY: Final = 600.0
_MAX_CACHED_STEPS: Final = 50_000
_DURATIONS_SCALE: Final = 0.75

_StepKey = tuple[Origin, str, str, str, Verdict]  # with its agent, kind and name


class Recorder:
    """The sink of the pipeline that counts verdicts for Prometheus."""

    def __init__(
        self, max_label_values: int, clock: Callable[[], float] = time.monotonic, expected: frozenset[str] = frozenset()
    ) -> None:
        self.expected = expected
        self.clock = clock
        # A step's durations take ten times the room of its count, and must not crowd out the counts of failures.
        self._quotas = for_rest, for_durations = Quota(max_label_values), Quota(max_label_values, _DURATIONS_SCALE)
        self.families = {
            metric.name: Family(
                metric, max_label_values, for_durations if metric is catalogue.STEP_DURATION else for_rest
            )
            for metric in catalogue.ABOUT_AGENTS
        }
        self._series_of_steps: dict[_StepKey, tuple[Series, Series]] = {}
        self._expiry_checked = clock()

    def on_judged(self, judged: Judged) -> None:
        now, trace_id, families = self.clock(), judged.trace_id, self.families
        self._count_steps(judged.steps, trace_id, now)
        for signal in judged.signals + judged.stated_signals:
            self._count_signal(signal, trace_id, now)
        for finding in judged.findings:
            source = finding.step
            about = source.origin.service, source.origin.environment, source.agent, source.name, finding.code
            families[catalogue.FINDINGS.name].count(about, now, trace_id, source.span_id)
        for run in judged.runs:
            self._count_run(run, trace_id, now)
        for step in judged.breakers:
            self._count_breaker(step, trace_id, now)
        for root, missing in judged.missing_signals:
            agent = root.origin.service, root.origin.environment, root.agent
            families[catalogue.SIGNALS_MISSING.name].count(agent, now, trace_id, root.span_id, missing)

    def on_evaluation(self, evaluation: Evaluation) -> None:
        now, origin = self.clock(), evaluation.origin
        labels = origin.service, origin.environment, origin.version, evaluation.name
        counted = self.families[catalogue.EVALUATIONS.name]
        counted.count((*labels, evaluation.label), now, evaluation.trace_id, evaluation.span_id)
        if evaluation.score is not None and evaluation.score >= 0:  # a histogram's sum may not fall
            self.families[catalogue.EVALUATION_SCORE.name].observe(labels, now, evaluation.score)

    def expire_idle_series(self) -> None:
        now = self.clock()
        if now - self._expiry_checked >= _EXPIRY_CHECK_EVERY:
            self._expiry_checked = now
            self._series_of_steps = {}
            for family in self.families.values():
                family.expire(now - EXPIRE_AFTER)
            for quota in self._quotas:
                quota.forget_unused()

    def _count_steps(self, steps: list[Record], trace_id: bytes, now: float) -> None:
        """This runs for every step, so it finds both of its series with one look-up and updates them in place."""
        known, bounds = self._series_of_steps, catalogue.STEP_DURATION.buckets
        for step in steps:
            key = step.origin, step.agent, step.kind, step.name, step.verdict
            counter, durations = known.get(key) or self._find_series(key, now)
            counter.total += 1
            counter.trace_id, counter.span_id = trace_id, step.span_id
            counter.touched = durations.touched = now
            seconds = (step.end - step.start) / 1e9
            if seconds >= 0 and step.start and not step.inferred:
                durations.buckets[bisect_left(bounds, seconds)] += 1
                durations.total += seconds

    def _find_series(self, key: _StepKey, now: float) -> tuple[Series, Series]:
        origin, agent, kind, name, verdict = key
        source = origin.service, origin.environment, origin.version, agent
        labels = *source, kind, name, verdict.outcome, verdict.reason or ""
        steps, durations = self.families[catalogue.STEPS.name], self.families[catalogue.STEP_DURATION.name]
        both = steps.find(labels, now), durations.find((*labels[:2], *labels[4:6]), now)
        if labels in steps.series:  # labels that overflowed have no bound on their number
            if len(self._series_of_steps) >= _MAX_CACHED_STEPS:  # nor have one series' keys, with their error codes
                self._series_of_steps.clear()
            self._series_of_steps[key] = both
        return both

    def _count_signal(self, signal: Signal, trace_id: bytes, now: float) -> None:
        step, origin = signal.step, signal.step.origin
        service = origin.service, origin.environment
        source = origin.version, step.agent, step.kind, step.name, step.verdict.outcome
        labels = *service, *source, signal.feedback_to, signal.delivery
        self.families[catalogue.SIGNALS.name].count(labels, now, trace_id, step.span_id)
        if signal.delivery == "misrouted":
            route = *service, step.agent, step.name, signal.feedback_to, signal.heard_by or UNKNOWN
            self.families[catalogue.SIGNALS_MISROUTED.name].count(route, now, trace_id, step.span_id)
        elif is_expected(signal, self.expected):
            block = *service, origin.version, step.agent, step.name, step.blocked_by
            self.families[catalogue.SIGNALS_EXPECTED.name].count(block, now, trace_id, step.span_id)
        response = *service, signal.feedback_to, signal.response
        self.families[catalogue.RESPONSES.name].count(response, now, trace_id, step.span_id)

    def _count_breaker(self, step: Record, trace_id: bytes, now: float) -> None:
        about = step.origin.service, step.origin.environment, step.agent, step.name
        if step.breaker.trip:
            labels = *about, step.breaker.trip, step.breaker.mode
            self.families[catalogue.BREAKER_TRIPS.name].count(labels, now, trace_id, step.span_id)
        if step.breaker.level and step.kind in ACTIONS:
            labels = *about, step.breaker.level, step.breaker.mode
            self.families[catalogue.BREAKER_CALLS.name].count(labels, now, trace_id, step.span_id)

    def _count_run(self, run: JudgedRun, trace_id: bytes, now: float) -> None:
        root, origin = run.record, run.record.origin
        labels = origin.service, origin.environment, origin.version, root.agent, run.state
        self.families[catalogue.RUNS.name].count(labels, now, trace_id, root.span_id)
        agent = origin.service, origin.environment, root.agent
        if run.turns:
            self.families[catalogue.RUN_TURNS.name].observe(agent, now, run.turns)
        if run.tokens:
            self.families[catalogue.RUN_TOKENS.name].observe(agent, now, run.tokens)
