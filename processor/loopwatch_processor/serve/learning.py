"""The parts that close the loop, as `serve` runs them: chores and metrics, away from the ingest path."""

from collections.abc import Iterable
from typing import Protocol

from loopwatch_core.settings import Settings
from loopwatch_processor.learning.forecast.service import ForecastService
from loopwatch_processor.learning.gate.service import GateService
from loopwatch_processor.learning.lessons.service import LessonsService
from loopwatch_processor.learning.policies.service import PolicyService
from loopwatch_processor.metrics.catalogue import Metric
from loopwatch_processor.metrics.exposition import Values
from loopwatch_processor.store.chores import Job
from loopwatch_processor.store.store import Store


class _Service(Protocol):
    def chores(self) -> list[Job]: ...

    def metrics(self) -> Iterable[tuple[Metric, Values]]: ...


class Learning:
    def __init__(self, settings: Settings, store: Store) -> None:
        self.policies = PolicyService(settings, store)
        self.lessons = LessonsService(settings, store)
        self._services: list[_Service] = [
            self.policies,
            self.lessons,
            GateService(settings, store),
            ForecastService(settings, store),
        ]

    def chores(self) -> list[Job]:
        return [chore for service in self._services for chore in service.chores()]

    def metrics(self) -> list[tuple[Metric, Values]]:
        return [metric for service in self._services for metric in service.metrics()]
