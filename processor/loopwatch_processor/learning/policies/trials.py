"""Counts how a canary's conversations went, beside those of the current version."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Final

from sqlalchemy import Connection, case, func, select

from loopwatch_core.policies import label
from loopwatch_processor.learning.policies.rows import Canary, PolicyState
from loopwatch_processor.learning.policies.sequential import MOST_MEASURES, Arm, CanaryMeasure, CanaryTrial
from loopwatch_processor.store.database import Database
from loopwatch_processor.store.schema import evaluations, runs

_Unit = str | bytes  # a conversation, or the trace of a run that has none
_Outcomes = dict[_Unit, bool]  # whether anything in it was bad

_BY_A_MODEL: Final = " (model-labelled)"
_NAMED_EVALUATIONS: Final = MOST_MEASURES - 3  # two measures are the runs' own, and one pools the other names


def trial_of(database: Database, state: PolicyState, canary: Canary) -> CanaryTrial:
    with database.read() as connection:
        in_canary, failed, ignored = _conversations(connection, state, canary)
        evaluated = _evaluated(connection, in_canary, canary.began)
    measures = [
        *(_measure(name, outcomes, in_canary, is_evaluation=True) for name, outcomes in _pooled(evaluated)),
        _measure("failed runs", failed, in_canary),
        _measure("ignored failures", ignored, in_canary),
    ]
    taken = sum(in_canary.values())
    return CanaryTrial(canary.share, taken, len(in_canary) - taken, measures)


def _conversations(
    connection: Connection, state: PolicyState, canary: Canary
) -> tuple[_Outcomes, _Outcomes, _Outcomes]:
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
    for stamp, conversation, trace_id, has_failed, ignored_signals in _streamed(connection).execute(query):
        if (arm := next((arms[part] for part in stamp.split(",") if part in arms), None)) is None:
            continue
        unit = conversation or trace_id
        if in_canary.setdefault(unit, arm) != arm:
            mixed.add(unit)
        failed[unit] = failed.get(unit) or bool(has_failed)
        ignored[unit] = ignored.get(unit) or ignored_signals > 0
    return {unit: arm for unit, arm in in_canary.items() if unit not in mixed}, failed, ignored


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
