"""Keeps the agents' streams supplied with the active lessons."""

from collections.abc import Iterator
from typing import Final

from loopwatch_core.lessons import ON_THE_WIRE, Asker, Lesson, may_hold
from loopwatch_core.settings import Settings
from loopwatch_processor.control.feeds import Feed
from loopwatch_processor.learning.lessons.gauges import gauges
from loopwatch_processor.learning.lessons.shelf import LessonRepository
from loopwatch_processor.learning.reflect.proposals import Proposals
from loopwatch_processor.metrics.catalogue import Metric
from loopwatch_processor.metrics.exposition import Values
from loopwatch_processor.store.chores import Job
from loopwatch_processor.store.store import Store
from loopwatch_proto import control_pb2 as pb

_EVERY: Final = 2.0


class LessonsService:
    def __init__(self, settings: Settings, store: Store) -> None:
        self.feed: Feed[pb.Lesson] = Feed(_is_for)
        self._shelf = LessonRepository(store.database, settings)
        self._proposals = Proposals(store.database)
        self._gauges: list[tuple[Metric, Values]] = []

    def chores(self) -> list[Job]:
        return [Job("lessons", _EVERY, self.publish), Job("counting lessons and proposals", 5.0, self._count)]

    def metrics(self) -> Iterator[tuple[Metric, Values]]:
        yield from self._gauges

    def _count(self) -> None:
        self._gauges = gauges(self._shelf, self._proposals)

    def publish(self) -> None:
        active = (entry.lesson for entry in self._shelf.all() if self._shelf.state_of(entry.lesson) == "active")
        self.feed.publish(pb.Lesson(**{name: getattr(lesson, name) for name in ON_THE_WIRE}) for lesson in active)


def _is_for(message: pb.Lesson, request: pb.WatchRequest) -> bool:
    lesson = Lesson(**{name: getattr(message, name) for name in ON_THE_WIRE})
    askers = (Asker(request.project or each.name, each.name, each.environment) for each in request.services)
    return any(may_hold(lesson, asker) for asker in askers)
