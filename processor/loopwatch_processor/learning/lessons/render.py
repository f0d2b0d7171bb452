"""Lessons as JSON and as text."""

from typing import Any, Final

from loopwatch_core.shared.lessons import Lesson
from loopwatch_core.vocabulary import UNKNOWN
from loopwatch_processor.common.periods import local, rfc3339
from loopwatch_processor.common.terminal import plain
from loopwatch_processor.learning.lessons.repository import LessonRepository, StoredLesson

_ADDRESS: Final = ("project", "service", "environment", "conversation", "agent")


def as_json(entry: StoredLesson, repository: LessonRepository) -> dict[str, Any]:
    history = [
        {"time": rfc3339(event.at), "action": event.action, "who": event.by, "why": event.note or None}
        for event in entry.history
    ]
    return json_for_agents(entry.lesson, repository) | {"history": history}


def json_for_agents(lesson: Lesson, repository: LessonRepository) -> dict[str, Any]:
    """Without people's names and reasons."""
    return {
        **{name: getattr(lesson, name) for name in ("id", "text", "scope", "kind", "source", "failure", "confirmed")},
        **{name: getattr(lesson, name) or None for name in ("quote", *_ADDRESS)},
        "time": rfc3339(lesson.at),
        "state": repository.state_of(lesson),
        "weight": round(repository.weight_of(lesson), 3),
    }


def as_text(entry: StoredLesson, repository: LessonRepository) -> str:
    lesson = entry.lesson
    kind = lesson.kind + (" about a failure" if lesson.failure else "")
    lines = [
        f"{lesson.id}  {lesson.text}",
        f"  {repository.state_of(lesson)}, weight {repository.weight_of(lesson):.2f}; {kind}; source: {lesson.source}",
        f"  {lesson.scope} scope: {audience(lesson)}",
        *(
            f"  {local(event.at)} {event.action} by {event.by}" + (event.note and f": {event.note}")
            for event in entry.history
        ),
    ]
    return "".join(plain(line) + "\n" for line in lines)


def audience(lesson: Lesson) -> str:
    """Whom a lesson reaches, in words."""
    if lesson.scope == "global":
        return "everyone" if lesson.approved else "nobody, until it is approved"
    named = ((name, getattr(lesson, name)) for name in _ADDRESS)
    return ", ".join(f"{name} {value}" for name, value in named if value not in ("", UNKNOWN)) or "unnamed services"
