"""How many lessons and proposals the store holds."""

from collections import Counter
from typing import Final

from loopwatch_processor.learning.lessons.shelf import LessonRepository
from loopwatch_processor.learning.reflect.proposals import Proposals
from loopwatch_processor.metrics import catalogue
from loopwatch_processor.metrics.exposition import Values

_EVERYWHERE: Final = "all"
_MAX_SERIES: Final = 500


def gauges(shelf: LessonRepository, proposals: Proposals) -> list[tuple[catalogue.Metric, Values]]:
    lessons: Counter[tuple[str, ...]] = Counter(
        (each.service or each.project or _EVERYWHERE, each.environment or _EVERYWHERE, each.scope, shelf.state_of(each))
        for each in (entry.lesson for entry in shelf.all())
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
