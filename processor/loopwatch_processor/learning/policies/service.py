"""The policies' part in `serve`: it tells agents of changes, judges canaries, and flags what has expired."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Final

from loopwatch_core.config import Settings
from loopwatch_core.shared.policies import DEFAULT, label
from loopwatch_processor.common.nanoseconds import SECOND
from loopwatch_processor.common.terminal import plain
from loopwatch_processor.fleet.control.streams import Feed
from loopwatch_processor.learning.policies import model
from loopwatch_processor.learning.policies.canaries import evidence_for, evidence_for_current, trial_of
from loopwatch_processor.learning.policies.model import Canary, PolicyChange, PolicyState, PolicyTarget
from loopwatch_processor.learning.policies.repository import PolicyRecords
from loopwatch_processor.metrics import catalogue
from loopwatch_processor.metrics.exposition import Values
from loopwatch_processor.store.scheduler import Job
from loopwatch_processor.store.store import Store
from loopwatch_proto import control_pb2 as pb

log = logging.getLogger(__name__)

_Gauge = dict[tuple[str, ...], float]

_SHOWN_FOR: Final = 30 * 86400 * SECOND
_PUBLISH_EVERY: Final = 0.5
_JUDGE_EVERY: Final = 2.0
_REFRESH_EVERY: Final = 5.0


class PolicyService:
    """The jobs that publish policies and judge their canaries.

    One replica judges the canaries, and each does the rest. The store sees to it that a change is made once.
    """

    def __init__(self, settings: Settings, store: Store, clock: Callable[[], int] = time.time_ns) -> None:
        self.feed: Feed[pb.Policy] = Feed(lambda policy, request: policy.service in request.services)
        self._records, self._clock = PolicyRecords(store.database), clock
        self._expiry = settings.policy_expiry * SECOND
        self._published: list[tuple[PolicyState, Canary | None]] | None = None
        self._figures: list[tuple[catalogue.Metric, Values]] = []

    def jobs(self) -> list[Job]:
        # The first does as little as it can, as a job that takes long is done less often.
        return [
            Job("publishing policies", _PUBLISH_EVERY, self.publish),
            Job("judging canaries", _JUDGE_EVERY, self.judge, once=True, is_needed=self._has_canaries),
            Job("refreshing policies", _REFRESH_EVERY, self.refresh),
        ]

    def metrics(self) -> Iterator[tuple[catalogue.Metric, Values]]:
        yield from self._figures

    def publish(self) -> None:
        now = self._clock()
        in_force = [
            (state, state.canary if state.canary and now < state.canary.until else None)
            for state in self._records.states()
        ]
        if in_force != self._published:
            self.feed.publish([self._message(state, canary) for state, canary in in_force])
            self._published = in_force

    def judge(self) -> None:
        for state in self._records.states():
            if (canary := state.canary) is not None:
                trial = trial_of(self._records.database, state, canary)
                step = partial(model.judge, canary=canary, trial=trial, now=self._clock())
                if step(state)[1]:
                    _announce(self._records.change(state.target, step))

    def refresh(self) -> None:
        now, states = self._clock(), self._records.states()
        for state in states:
            if state.current != DEFAULT and not state.expired and now - state.since >= self._expiry:
                step = partial(model.expire, seen=state, has_helped=self._has_helped(state), now=now)
                _announce(self._records.change(state.target, step))
        states, recent = self._records.states(), self._records.history(since=now - _SHOWN_FOR)
        self._figures = [*self._state_figures(states, recent), *self._health_figures(recent)]

    def _has_canaries(self) -> bool:
        return any(state.canary for state, _ in self._published or ())

    def _state_figures(
        self, states: Sequence[PolicyState], recent: Sequence[PolicyChange]
    ) -> Iterator[tuple[catalogue.Metric, Values]]:
        numbers: _Gauge = {(*state.target, "current"): state.current for state in states}
        numbers |= {(*state.target, "canary"): state.canary.number for state in states if state.canary}
        rollbacks: _Gauge = {(*state.target, by): 0 for state in states for by in ("canary", "hand")}
        for change in recent:
            if change.action == "rolled_back":
                _count(rollbacks, *change.target, "hand" if change.who else "canary")
        flagged: _Gauge = {state.target: float(state.expired and not self._has_helped(state)) for state in states}
        yield catalogue.POLICY_VERSION, numbers
        yield catalogue.POLICY_ROLLBACKS, rollbacks
        yield catalogue.POLICY_FLAGGED, flagged

    def _has_helped(self, state: PolicyState) -> bool:
        return evidence_for_current(self._records, state).has_helped

    def _health_figures(self, recent: Sequence[PolicyChange]) -> Iterator[tuple[catalogue.Metric, Values]]:
        by_version: dict[tuple[PolicyTarget, int], list[PolicyChange]] = {}
        for change in reversed(recent):
            if change.action != "flagged":
                by_version.setdefault((change.target, change.number), []).append(change)
        results: _Gauge = {}
        latencies: dict[tuple[str, ...], list[float]] = {}
        for (target, number), changes in by_version.items():
            if (version := self._records.version(target.name, number)) is None:
                continue
            if (evidence := evidence_for(self._records, target, version)).is_evaluated:
                _count(results, *target, "improved" if evidence.has_helped else "not_improved")
            promoted = next((change.at for change in changes if change.action in ("promoted", "overridden")), None)
            if promoted is not None and version.signal_at:
                latencies.setdefault(target, []).append(max(promoted - version.signal_at, 0) / SECOND)
        yield catalogue.POLICY_CHANGES, results
        yield catalogue.LOOP_LATENCY, latencies

    def _message(self, state: PolicyState, canary: Canary | None) -> pb.Policy:
        service, environment, name = state.target
        message = pb.Policy(service=pb.Service(name=service, environment=environment), name=name)
        message.current.CopyFrom(self._version(name, state.current))
        if canary is not None:
            message.canary.CopyFrom(self._version(name, canary.number))
            message.share, message.salt = canary.share, canary.salt
        return message

    def _version(self, name: str, number: int) -> pb.PolicyVersion:
        if (version := self._records.version(name, number)) is None:
            return pb.PolicyVersion(number=DEFAULT)
        return pb.PolicyVersion(number=number, value=version.value, is_json=version.is_json)


def _count(gauge: _Gauge, *labels: str) -> None:
    gauge[labels] = gauge.get(labels, 0) + 1


def _announce(changes: Sequence[PolicyChange]) -> None:
    for change in changes:
        level = logging.INFO if change.action == "canary_ended" else logging.WARNING
        what = f"{label(change.target.name, change.number)} in {change.target.place}"
        log.log(level, "%s", plain(f"policy {what}: {change.action.replace('_', ' ')}: {change.why}"))
