"""Keeps the agents' streams supplied with the active lessons."""

from collections import Counter
from collections.abc import Iterator
from typing import Final

from loopwatch_core.config import Settings
from loopwatch_core.shared.lessons import ON_THE_WIRE, Asker, Lesson, may_hold
from loopwatch_processor.fleet.control.streams import Feed
from loopwatch_processor.learning.lessons.repository import LessonRepository
from loopwatch_processor.learning.reflect.proposals import Proposals
from loopwatch_processor.metrics import catalogue
from loopwatch_processor.metrics.catalogue import Metric
from loopwatch_processor.metrics.exposition import Values
from loopwatch_processor.store.scheduler import Job
from loopwatch_processor.store.store import Store
from loopwatch_proto import control_pb2 as pb

_EVERYWHERE: Final = "all"
_MAX_SERIES: Final = 500


def gauges(repository: LessonRepository, proposals: Proposals) -> list[tuple[catalogue.Metric, Values]]:
    lessons: Counter[tuple[str, ...]] = Counter(
        (
            each.service or each.project or _EVERYWHERE,
            each.environment or _EVERYWHERE,
            each.scope,
            repository.state_of(each),
        )
        for each in (entry.lesson for entry in repository.all())
    )
    proposed: Counter[tuple[str, ...]] = Counter(
        (each.service, each.environment, each.layer, "called_for" if each.need.called_for else "optional")
        for each in proposals.all()
        if each.current
    )
    return [
        (catalogue.LESSONS, dict(lessons.most_common(_MAX_SERIES))),
        (catalogue.PROPOSALS, dict(proposed.most_common(_MAX_SERIES))),
    ]


_EVERY: Final = 2.0


class LessonsService:
    """The jobs that publish the active lessons to agents, and their metrics."""

    def __init__(self, settings: Settings, store: Store) -> None:
        self.feed: Feed[pb.Lesson] = Feed(_is_for)
        self._repository = LessonRepository(store.database, settings)
        self._proposals = Proposals(store.database)
        self._gauges: list[tuple[Metric, Values]] = []

    def jobs(self) -> list[Job]:
        return [Job("lessons", _EVERY, self.publish), Job("counting lessons and proposals", 5.0, self._count)]

    def metrics(self) -> Iterator[tuple[Metric, Values]]:
        yield from self._gauges

    def _count(self) -> None:
        self._gauges = gauges(self._repository, self._proposals)

    def publish(self) -> None:
        active = (
            entry.lesson for entry in self._repository.all() if self._repository.state_of(entry.lesson) == "active"
        )
        self.feed.publish(pb.Lesson(**{name: getattr(lesson, name) for name in ON_THE_WIRE}) for lesson in active)


def _is_for(message: pb.Lesson, request: pb.WatchRequest) -> bool:
    lesson = Lesson(**{name: getattr(message, name) for name in ON_THE_WIRE})
    askers = (Asker(request.project or each.name, each.name, each.environment) for each in request.services)
    return any(may_hold(lesson, asker) for asker in askers)
