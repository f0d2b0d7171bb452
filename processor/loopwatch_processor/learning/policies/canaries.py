"""Where each policy stands: how its canary's conversations went, and what gates and canaries have shown."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Final, NamedTuple

from sqlalchemy import Connection, case, func, select

from loopwatch_core.shared.policies import label
from loopwatch_processor.compare.changes import Change, ranked
from loopwatch_processor.compare.comparison import replaced_models
from loopwatch_processor.compare.measures import OF_AMOUNTS
from loopwatch_processor.compare.rates import Share, burst_size
from loopwatch_processor.compare.significance import find_changes
from loopwatch_processor.compare.sources import Stored
from loopwatch_processor.learning.gate.repository import GateRecord, GateRecords
from loopwatch_processor.learning.policies.model import Canary, PolicyState, PolicyTarget, PolicyVersion
from loopwatch_processor.learning.policies.repository import PolicyRecords
from loopwatch_processor.learning.policies.trial import MOST_MEASURES, Arm, CanaryMeasure, CanaryTrial, Result
from loopwatch_processor.pipeline.counts import Snapshot
from loopwatch_processor.store.database import Database
from loopwatch_processor.store.rows import Filter
from loopwatch_processor.store.schema import evaluations, runs
from loopwatch_processor.store.store import Store

_Unit = str | bytes  # a conversation, or the trace of a run that has none
_Outcomes = dict[_Unit, bool]  # whether anything in it was bad

_CHANGES_SHOWN: Final = 5
_BY_A_MODEL: Final = " (model-labelled)"
_NAMED_EVALUATIONS: Final = MOST_MEASURES - 3  # two measures are the runs' own, and one pools the other names


def trial_of(database: Database, state: PolicyState, canary: Canary) -> CanaryTrial:
    with database.read() as connection:
        in_canary, failed, ignored, sizes = _conversations(connection, state, canary)
        evaluated = _evaluated(connection, in_canary, canary.began)
    measures = [
        *(_measure(name, outcomes, in_canary, is_evaluation=True) for name, outcomes in _pooled(evaluated)),
        _measure("failed runs", failed, in_canary),
        _measure("ignored failures", ignored, in_canary),
    ]
    taken = sum(in_canary.values())
    trial = CanaryTrial(canary.share, taken, len(in_canary) - taken, measures)
    if 0 < taken < len(in_canary):
        measures += _of_the_loop(Store(database), state, canary, trial, burst_size(sizes.values()))
    return trial


def _of_the_loop(
    store: Store, state: PolicyState, canary: Canary, trial: CanaryTrial, runs_together: float
) -> Iterator[CanaryMeasure]:
    """What the comparison finds between the two versions' runs. The runs of one conversation may all be alike."""
    service, environment, name = state.target
    wanted = Filter(service=service, environment=environment, since=canary.began)
    stored = Stored(store, wanted)

    def runs_of(number: int) -> Snapshot:
        return stored.observed(wanted, lambda labels: label(name, number) in labels.policy.split(","))

    def test(old: Share, new: Share, clustering: float) -> float:
        return trial.p_value(old, new, max(1.0, clustering) * runs_together)

    current, tried = runs_of(state.current), runs_of(canary.number)
    for was, now in replaced_models(current, tried):
        current[now] = current.pop(was)
    changes = ranked(filter(_is_for_a_canary, find_changes(current, tried, test=test).changes), tried)
    for change in changes[:_CHANGES_SHOWN]:
        place, evidence = change.measure.place, 1 / change.p_value
        arms = (
            Arm(round(each.runs_hit), round(each.total) - round(each.runs_hit))
            for each in (change.after, change.before)
        )
        weights = (evidence, 0.0) if change.direction == "worse" else (0.0, evidence)
        yield CanaryMeasure(f"{place.step or place.agent}: {change.summary}", next(arms), next(arms), evidence=weights)


def _is_for_a_canary(change: Change) -> bool:
    """A policy may well mean to change which steps are called, how often, and how much they are asked for."""
    measure = change.measure
    may_be_meant = measure.name in OF_AMOUNTS or (measure.type.family == "behaviour" and measure.value != "failing")
    return change.direction != "changed" and not may_be_meant


def _conversations(
    connection: Connection, state: PolicyState, canary: Canary
) -> tuple[_Outcomes, _Outcomes, _Outcomes, Counter[_Unit]]:
    """One that has met both versions, as while the news was on its way, counts for neither."""
    column, (service, environment, name) = runs.c, state.target
    arms = {label(name, canary.number): True, label(name, state.current): False}
    query = select(
        column.policy, column.conversation, column.trace_id, column.state.in_(("failed", "timeout")), column.ignored
    ).where(
        column.at.between(canary.began, canary.until),
        column.service == service,
        column.environment == environment,
        column.policy.contains(f"{name}@", autoescape=True),
    )
    in_canary: _Outcomes = {}
    failed: _Outcomes = {}
    ignored: _Outcomes = {}
    mixed = set()
    sizes: Counter[_Unit] = Counter()  # in runs
    for stamp, conversation, trace_id, has_failed, ignored_signals in _streamed(connection).execute(query):
        if (arm := next((arms[part] for part in stamp.split(",") if part in arms), None)) is None:
            continue
        unit = conversation or trace_id
        sizes[unit] += 1
        if in_canary.setdefault(unit, arm) != arm:
            mixed.add(unit)
        failed[unit] = failed.get(unit) or bool(has_failed)
        ignored[unit] = ignored.get(unit) or ignored_signals > 0
    return {unit: arm for unit, arm in in_canary.items() if unit not in mixed}, failed, ignored, sizes


def _evaluated(connection: Connection, units: Mapping[_Unit, bool], began: int) -> dict[str, _Outcomes]:
    """By name, in the order of their first use. Any service may evaluate, but neither the agent nor a test set."""
    column = evaluations.c
    # One on a run from before the canary says nothing about either version, though its conversation may go on.
    run_at = select(func.max(runs.c.at)).where(runs.c.trace_id == column.trace_id).scalar_subquery()
    of_run = select(func.max(runs.c.conversation)).where(runs.c.trace_id == column.trace_id).scalar_subquery()
    conversation = case((of_run != "", of_run), else_=column.conversation)
    named = case((column.source == "model", column.name + _BY_A_MODEL), else_=column.name)
    query = select(named, column.good, column.trace_id, conversation).where(
        column.at >= began,
        column.good.is_not(None),
        column.source != "agent",
        column.case_name == "",
        func.coalesce(run_at, began) >= began,
    )
    by_name: dict[str, _Outcomes] = {}
    for name, good, trace_id, conversation_id in _streamed(connection).execute(query.order_by(column.id)):
        if (unit := trace_id if trace_id in units else conversation_id) in units:
            outcomes = by_name.setdefault(name, {})
            outcomes[unit] = outcomes.get(unit) or not good
    return by_name


def _pooled(by_name: Mapping[str, _Outcomes]) -> Iterator[tuple[str, _Outcomes]]:
    named = list(by_name.items())
    yield from named[:_NAMED_EVALUATIONS]
    if others := named[_NAMED_EVALUATIONS:]:
        pool: _Outcomes = {}
        for _, outcomes in others:
            pool |= {unit: pool.get(unit) or is_bad for unit, is_bad in outcomes.items()}
        mark = _BY_A_MODEL if any(name.endswith(_BY_A_MODEL) for name, _ in others) else ""
        yield others[0][0] if len(others) == 1 else f"other evaluations{mark}", pool


def _measure(name: str, outcomes: _Outcomes, in_canary: _Outcomes, is_evaluation: bool = False) -> CanaryMeasure:
    counts = Counter((in_canary[unit], is_bad) for unit, is_bad in outcomes.items() if unit in in_canary)
    canary, current = (Arm(counts[arm, True], counts[arm, False]) for arm in (True, False))
    return CanaryMeasure(name, canary, current, is_evaluation)


def _streamed(connection: Connection) -> Connection:
    return connection.execution_options(yield_per=5_000)


class VersionEvidence(NamedTuple):
    gate: GateRecord | None  # the latest
    canary: Result  # of the latest that showed anything

    @property
    def is_evaluated(self) -> bool:
        return self.gate is not None or bool(self.canary)

    @property
    def has_helped(self) -> bool:
        """Real traffic has the last word."""
        if self.canary in ("better", "worse"):
            return self.canary == "better"
        return self.gate is not None and self.gate.accepted and self.gate.gain_shown

    def objection(self, state: PolicyState, number: int) -> str | None:
        """To a promotion."""
        name, gate = state.target.name, self.gate
        if self.canary == "worse":
            return "its canary was significantly worse"
        if gate is None:
            return f"it has passed no gate. Run `loopwatch gate` with --candidate-name {label(name, number)}"
        if not gate.accepted:
            reason = gate.reasons.partition("\n")[0].rstrip(".") or "no gain"
            return f"its latest gate rejected it ({reason})"
        baseline = next((part for part in gate.baseline.split(",") if part.startswith(f"{name}@")), None)
        if baseline not in (None, label(name, state.current)):
            return f"its gate compared it with {baseline}, but the current version is {label(name, state.current)}"
        return None


def evidence_for(records: PolicyRecords, target: PolicyTarget, version: PolicyVersion) -> VersionEvidence:
    """A verdict from before the version was added is about something else of that name."""
    verdicts = GateRecords(records.database).of(label(version.name, version.number))
    gate = next((each for each in verdicts if each.at >= version.at and each.service in ("", target.service)), None)
    results = (change.result for change in records.history(None, 0, number=version.number, **target._asdict()))
    return VersionEvidence(gate, next((result for result in results if result not in ("", "not_evaluated")), ""))


def evidence_for_current(records: PolicyRecords, state: PolicyState) -> VersionEvidence:
    version = records.version(state.target.name, state.current)
    return evidence_for(records, state.target, version) if version else VersionEvidence(None, "")


class Standing(NamedTuple):
    state: PolicyState
    evidence: VersionEvidence  # for the current version
    trial: CanaryTrial | None

    @property
    def is_flagged(self) -> bool:
        return self.state.expired and not self.evidence.has_helped


def standing_of(records: PolicyRecords, state: PolicyState) -> Standing:
    trial = trial_of(records.database, state, state.canary) if state.canary else None
    return Standing(state, evidence_for_current(records, state), trial)


def standings(records: PolicyRecords, name: str | None, service: str | None, environment: str | None) -> list[Standing]:
    """The standing of each policy that matches. None matches anything."""
    return [
        standing_of(records, state)
        for state in records.states(name)
        if service in (None, state.target.service) and environment in (None, state.target.environment)
    ]
