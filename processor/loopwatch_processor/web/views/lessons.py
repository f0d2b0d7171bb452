"""`/proposals` and `/lessons`: what reflection suggests, and what agents are told."""

from typing import Final

from werkzeug import Response
from werkzeug.exceptions import NotFound

from loopwatch_processor.learning.lessons.render import audience
from loopwatch_processor.learning.lessons.repository import Action, LessonRepository
from loopwatch_processor.learning.reflect.proposals import Proposals
from loopwatch_processor.web.visit import Route, Tab, Visit

_MOST_SHOWN: Final = 200


def proposals(visit: Visit) -> Response:
    is_past = visit.choice("state", ("current", "past")) == "past"
    listed = [each for each in Proposals(visit.store.database).all() if each.current != is_past]
    return visit.page(
        "proposals",
        proposals=listed[:_MOST_SHOWN],
        more=len(listed[_MOST_SHOWN:]),
        is_past=is_past,
        needs=[] if is_past else list(dict.fromkeys(each.need for each in listed)),
        accepted={entry.lesson.source: entry.lesson.id for entry in _repository(visit).live()},
    )


def accept(visit: Visit, proposal_id: str) -> Response:
    who = visit.signature(visit.request.form.get("who"))
    if (proposal := Proposals(visit.store.database).get(proposal_id)) is None:
        raise NotFound("There is no such proposal.")
    entry = _repository(visit).accept(proposal, who, visit.request.form.get("text", "").strip())
    return visit.done(f"/lessons#lesson-{entry.lesson.id}", who)


def lessons(visit: Visit) -> Response:
    repository, shows_all = _repository(visit), visit.choice("state", ("live", "all")) == "all"
    entries = repository.all() if shows_all else repository.live()
    shown, more = entries[:_MOST_SHOWN], len(entries[_MOST_SHOWN:])
    return visit.page(
        "lessons", entries=shown, more=more, shows_all=shows_all, repository=repository, audience=audience
    )


def change(visit: Visit, lesson_id: str, action: Action) -> Response:
    form = visit.request.form
    who = visit.signature(form.get("who"))
    if (entry := _repository(visit).change(lesson_id, action, who, form.get("why", ""))) is None:
        raise NotFound("There is no such lesson.")
    return visit.done(f"/lessons{'?state=all' if action == 'overturn' else ''}#lesson-{entry.lesson.id}", who)


def _repository(visit: Visit) -> LessonRepository:
    return LessonRepository(visit.store.database, visit.settings)


ROUTES: Final = [
    Route("/proposals", proposals, tab=Tab("Fixes", 90, "Proposals", "s")),
    Route("/proposals/<proposal_id>/accept", accept, "POST"),
    Route("/lessons", lessons, tab=Tab("Fixes", 100, "Lessons", "l")),
    Route("/lessons/<lesson_id>/<any(confirm, overturn, approve):action>", change, "POST"),
]
