"""Makes rows of verdicts. It is a sink of the pipeline, and touches no database."""

import time
from collections.abc import Callable, Iterable
from functools import lru_cache
from itertools import chain
from operator import attrgetter
from typing import Any, Final, cast

from loopwatch_core.config.tool_rules import Rules
from loopwatch_core.model.steps import Finding, Origin, Signal, Step
from loopwatch_core.outcome.summary import EVIDENCE_LENGTH
from loopwatch_core.text import masking
from loopwatch_core.text.fingerprints import digest
from loopwatch_core.vocabulary import ACTIONS
from loopwatch_processor.common.health import is_expected
from loopwatch_processor.common.nanoseconds import MINUTE, SECOND
from loopwatch_processor.pipeline.chains.judged import Judged, was_blocked
from loopwatch_processor.pipeline.counts import Observation
from loopwatch_processor.pipeline.observations import Observer
from loopwatch_processor.pipeline.record import Evaluation, Record
from loopwatch_processor.pipeline.slices import ObservedTrace, Slicer
from loopwatch_processor.store import chain_summary, outcomes
from loopwatch_processor.store.database import Database, storable
from loopwatch_processor.store.referrals import Referrals
from loopwatch_processor.store.rows import Labels, What
from loopwatch_processor.store.series import Catalogue
from loopwatch_processor.store.store import Store
from loopwatch_processor.store.writer import Mark, Row, RowBatch, RowWriter, step_id_of

_FORGET_SERIES_AFTER: Final = 3600
_MAX_KNOWN: Final = 20_000
_BYTES_OF_A_FACT: Final = 250
_AHEAD_OF_OUR_CLOCK: Final = 86400  # seconds by which a span's time is still believed

_step: Final = attrgetter("step")


class StoreSink:
    """The sink of the pipeline that makes rows, for one thread. `counted` marks the steps stored before a restart."""

    def __init__(self, rules: Rules, counted: Iterable[Mark] = (), clock: Callable[[], float] = time.time) -> None:
        self._rules = rules
        self._clock = clock
        self._counted: dict[bytes, bytes] = {}
        for trace_id, span_ids in counted:
            self._counted[trace_id] = self._counted.get(trace_id, b"") + span_ids
        self._referrals = Referrals(rules)
        self._observer = Observer(samples=True, expected=rules.expected)
        self._slicer = Slicer()
        self.catalogue = Catalogue()
        self._known: dict[tuple[Any, ...], int] = {}  # ids of series, by whatever they were made of
        self._catalogue_made = int(clock())
        self._begin_batch()

    def use_rules(self, rules: Rules) -> None:
        self._rules = rules
        self._referrals.use_rules(rules)

    def on_judged(self, judged: Judged) -> None:
        has_a_failure = self._count(judged)
        if has_a_failure or judged.findings or judged.signals or judged.stated_signals or judged.blocks:
            self._keep(judged)

    def on_evaluation(self, evaluation: Evaluation) -> None:
        at = evaluation.time if 0 < evaluation.time < self._horizon else self._now * SECOND
        self._batch.evaluations.append(outcomes.evaluation_row(evaluation, at, self._now))

    def take(self) -> RowBatch:
        """What has gathered since the last call."""
        batch = self._batch
        self._observe(uneventful := self._observer.take_uneventful())
        if slices := self._slicer.take(uneventful):
            batch.slices.append(slices)
            batch.bulk += sum(len(part.counts) for each in slices for part in each.parts.values()) * _BYTES_OF_A_FACT
        for minute, tallies in self._steps.items():
            for identity, tally in tallies.items():
                batch.totals.add(minute * 60, self._step_series(identity), *tally)
        batch.series = {series_id: self.catalogue.labels[series_id] for series_id in batch.used_series()}
        if self._now - self._catalogue_made >= _FORGET_SERIES_AFTER:
            self.catalogue.forget()
            self._known, self._catalogue_made = {}, self._now
        self._begin_batch()
        return batch

    def note_checkpoint(self, may_come_again: Callable[[bytes], bool]) -> None:
        """Of all that was taken so far, only those traces can still be judged a second time."""
        self._counted = {trace_id: ids for trace_id, ids in self._counted.items() if may_come_again(trace_id)}
        self._batch.marks += self._counted.items()
        self._batch.replaces_marks = True

    def _begin_batch(self) -> None:
        self._batch = RowBatch()
        # By minute and identity: how many, and the time and the trace of the first.
        self._steps: dict[int, dict[tuple[Any, ...], list[Any]]] = {}
        self._now = int(self._clock())
        self._horizon = (self._now + _AHEAD_OF_OUR_CLOCK) * SECOND

    def _time_of(self, step: Step) -> int:
        return step.end if 0 < step.end < self._horizon else self._now * SECOND

    def _count(self, judged: Judged) -> bool:
        """Whether a step or the run failed. A crash or a model's error may have no finding, yet be an incident."""
        has_a_failure = False
        trace_id, steps, runs, missing = judged.trace_id, judged.steps, judged.runs, judged.missing_signals
        if self._counted and (done := self._counted.get(trace_id)):
            old = {done[at : at + 8] for at in range(0, len(done), 8)}
            steps = [step for step in steps if step_id_of(step) not in old]
            runs = [run for run in runs if run.record.span_id not in old]
            missing = [(root, amount) for root, amount in missing if root.span_id not in old]
        if steps or runs or not (self._counted and trace_id in self._counted):  # else it was observed before a restart
            self._observe(observations := self._observer.observe(judged))
            if observations:
                has_a_failure = any("failed" in each.facts for each in observations)
                trace = ObservedTrace.of(judged, observations)
                self._slicer.add(trace if 0 < trace.end < self._horizon else trace._replace(end=self._now * SECOND))
        span_ids = b"".join([step.signal_id if step.inferred else step.span_id for step in steps])
        if steps:
            self._count_steps(steps, trace_id)
        for run in runs:
            self._count_run("run", run.record, run.state, 1, trace_id)
            span_ids += run.record.span_id
            if run.record.origin.policy:
                self._batch.runs.append(outcomes.run_row(run, judged, self._time_of(run.record), self._now))
        for root, amount in missing:
            self._count_run("missing", root, "", amount, trace_id)
        if span_ids:
            self._batch.marks.append((trace_id, span_ids))
        return has_a_failure

    def _observe(self, observations: list[Observation]) -> None:
        for each in observations:
            if not 0 < each.at < self._horizon:
                each.at = self._now * SECOND
            place, key = each.place, (each.origin, each.place)
            series_id = self._known.get(key) or self._learn(
                key, _labels("place", each.origin, place.agent, kind=place.kind, step=place.step)
            )
            self._batch.observed[each.at // MINUTE * 60, series_id].add(each)

    def _count_steps(self, steps: list[Record], trace_id: bytes) -> None:
        """All that an uneventful run costs, so each step takes one look-up and no call."""
        at = self._time_of(steps[-1])
        tallies = self._steps.setdefault(at // MINUTE, {})
        for step in steps:
            identity = step.origin, step.agent, step.kind, step.name, step.verdict, step.shape
            if (tally := tallies.get(identity)) is None:
                tallies[identity] = [1, at, trace_id]
            else:
                tally[0] += 1

    def _count_run(self, what: What, root: Record, state: str, amount: int, trace_id: bytes) -> None:
        key, at = (what, root.origin, root.agent, state), self._time_of(root)
        series_id = self._known.get(key) or self._learn(key, _labels(what, root.origin, root.agent, outcome=state))
        self._batch.totals.add(at // MINUTE * 60, series_id, amount, at, trace_id)

    def _keep(self, judged: Judged) -> None:
        trace_id, batch, now = judged.trace_id, self._batch, self._now
        signals = judged.signals + judged.stated_signals
        batch.signals += [self._signal_row(trace_id, signal) for signal in signals]
        batch.findings += [self._finding_row(trace_id, finding) for finding in judged.findings]
        for referral in self._referrals.of(judged):
            row = referral.row(trace_id, self._time_of(referral.step), now, self._rules)
            batch.reviews.append(row)
            batch.bulk += len(row["content"] or "")
        failed = (step for step in judged.context if step.verdict.outcome == "failed" and step.kind not in ACTIONS)
        steps = chain(judged.blocks, map(_step, signals), map(_step, judged.findings), failed)
        eventful = {step_id_of(step): step for step in steps}
        state = judged.runs[-1].state if judged.runs else ""
        summary = chain_summary.encode(
            judged.context, cast("list[Record]", list(eventful.values())) or judged.context[:1], state
        )
        batch.chains.append((trace_id, digest(summary) >> 1, now, summary))
        batch.bulk += len(summary)

    def _signal_row(self, trace_id: bytes, signal: Signal) -> Row:
        step = signal.step
        event = trace_id, step_id_of(step), self._signal_series(signal), self._time_of(step), self._now, step.span_id
        evidence = "" if was_blocked(signal) else self._evidence(step)  # blocked content has its own switch
        return (*event, signal.consumer, storable(step.conversation), storable(signal.heard_by), evidence)

    def _evidence(self, step: Step) -> str:
        return _masked_evidence(step.evidence, self._rules.mask) if self._rules.store_evidence else ""

    def _finding_row(self, trace_id: bytes, finding: Finding) -> Row:
        step = finding.step
        event = trace_id, step_id_of(step), self._finding_series(finding), self._time_of(step), self._now, step.span_id
        return (*event, storable(finding.code), storable(step.conversation), storable(finding.message))

    def _step_series(self, identity: tuple[Any, ...]) -> int:
        if (known := self._known.get(identity)) is not None:
            return known
        origin, agent, kind, name, verdict, shape = identity
        about = {"kind": kind, "step": name, "outcome": verdict.outcome, "reason": verdict.reason or "", "shape": shape}
        return self._learn(identity, _labels("step", origin, agent, silent=verdict.silent, **about))

    def _signal_series(self, signal: Signal) -> int:
        step = signal.step
        key = _identity(step), signal.feedback_to, signal.delivery, signal.response, step.blocked_by
        if (known := self._known.get(key)) is not None:
            return known
        labels = _labels_of("signal", step)._replace(
            feedback_to=signal.feedback_to,
            delivery=signal.delivery,
            response=signal.response,
            rule=step.blocked_by,
            expected=is_expected(signal, self._rules.expected),
        )
        return self._learn(key, labels)

    def _finding_series(self, finding: Finding) -> int:
        step, code = finding.step, finding.code
        rule = step.blocked_by if code == "FDB-007" else step.verdict.rule
        key = _identity(step), code, rule
        return self._known.get(key) or self._learn(key, _labels_of("finding", step)._replace(code=code, rule=rule))

    def _learn(self, key: tuple[Any, ...], labels: Labels) -> int:
        if len(self._known) >= _MAX_KNOWN:
            self._known = {}
        series_id = self._known[key] = self.catalogue.id_of(labels)
        return series_id


def _identity(step: Step) -> tuple[Any, ...]:
    return step.origin, step.agent, step.kind, step.name, step.verdict


def _labels(what: What, origin: Origin, agent: str, **more: Any) -> Labels:
    return Labels(what, origin.service, origin.environment, origin.version, origin.policy, agent, **more)


def _labels_of(what: What, step: Step) -> Labels:
    verdict = step.verdict
    about = {"kind": step.kind, "step": step.name, "outcome": verdict.outcome, "reason": verdict.reason or ""}
    return _labels(what, step.origin, step.agent, silent=verdict.silent, **about)


@lru_cache(maxsize=512)  # a broken tool repeats itself
def _masked_evidence(evidence: str, also: tuple[str, ...]) -> str:
    return storable(masking.mask_excerpt(evidence, EVIDENCE_LENGTH, also))


class Scratch:
    """A store in memory, so that trace files are read through the same views as a processor's store.

    Give `sink` to a pipeline. Once that has finished, call `store`.
    """

    def __init__(self, rules: Rules, database: Database | None = None) -> None:
        self.sink = StoreSink(rules)
        self._database = database or Database.in_memory()

    def store(self) -> Store:
        RowWriter(self._database, "scratch").write(self.sink.take())
        return Store(self._database)
