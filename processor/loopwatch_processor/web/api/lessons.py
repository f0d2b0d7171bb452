"""The lessons that reach one asker, and the proposals."""

from typing import Final

from werkzeug import Response

from loopwatch_core.errors import UsageError
from loopwatch_core.shared.lessons import Asker, reaches
from loopwatch_core.vocabulary import UNKNOWN
from loopwatch_processor.learning.lessons import render
from loopwatch_processor.learning.lessons.repository import LessonRepository
from loopwatch_processor.learning.reflect.proposals import Proposals
from loopwatch_processor.learning.reflect.render import json_proposal
from loopwatch_processor.web.filters import refuse_others
from loopwatch_processor.web.visit import Route, Visit, as_list


def lessons(visit: Visit) -> Response:
    refuse_others(visit, *Asker._fields)
    project, service, environment, conversation, agent = (visit.given(name) or "" for name in Asker._fields)
    if not (project or service):
        raise UsageError("Say who asks, with `service`, and with `project` if that is another name.")
    asker = Asker(project or service, service, environment or UNKNOWN, conversation, agent)
    shelf = LessonRepository(visit.store.database, visit.settings)
    found = [entry.lesson for entry in shelf.live() if reaches(entry.lesson, asker)]
    found.sort(key=lambda lesson: (not lesson.failure, -shelf.weight_of(lesson)))
    return as_list(render.json_for_agents(lesson, shelf) for lesson in found)


def proposals(visit: Visit) -> Response:
    refuse_others(visit)
    return as_list(map(json_proposal, Proposals(visit.store.database).all()))


ROUTES: Final = [Route("/api/v1/lessons", lessons, role="agent"), Route("/api/v1/proposals", proposals)]
