"""`loopwatch.lessons`: what has been learned, as a block of text for a prompt."""

import time
from collections.abc import Callable, Iterable
from numbers import Real
from typing import TYPE_CHECKING, get_args

from loopwatch._faults import guarded, warn_once
from loopwatch._lifecycle import start_runtime
from loopwatch._runtime import remote
from loopwatch._runtime import session as sessions
from loopwatch._runtime.conversations import OpenFailure
from loopwatch._runtime.runs import spans
from loopwatch._runtime.runs.run import Run
from loopwatch._runtime.steps.operation import current
from loopwatch_core.breakers.fleet.policy import as_part
from loopwatch_core.shared import lessons as rules
from loopwatch_core.shared.lessons import Asker, Lesson
from loopwatch_core.text import tokens
from loopwatch_core.vocabulary import UNKNOWN

if TYPE_CHECKING:
    from loopwatch_proto import control_pb2 as pb


def lessons(
    query: str = "",
    budget_tokens: int = 500,
    *,
    conversation: str | None = None,
    agent: str | None = None,
    count_tokens: Callable[[str], int] | None = None,
    wait: bool = True,
) -> str:
    """The lessons that fit the budget, failures first, or "" if there are none. It never raises.

    Inside a run the conversation and the agent are known. A process waits for the processor's lessons once, for up to
    2 seconds. Without `wait`, its first call lacks them.
    """
    return _read(query, budget_tokens, conversation, agent, count_tokens, wait) or ""


@guarded
def _read(
    query: object, budget: object, conversation: object, agent: object, count: Callable[[str], int] | None, wait: bool
) -> str:
    if not isinstance(budget, Real):
        warn_once("budget_tokens must be a number; until it is, there are no lessons")
        return ""
    if (session := sessions.active() if start_runtime() else None) is None:
        return ""
    around = current()
    run = around.run if around is not None and around.run.is_open else None
    origin = remote.current()
    own_task = around.conversation if around is not None else origin.conversation if origin is not None else ""
    task = own_task if conversation is None else spans.as_conversation(conversation)
    reader = spans.as_name(agent or (around.step.agent if around is not None else ""))
    reader = "" if reader == UNKNOWN else reader
    # With no conversation, the task is the run.
    open_failures = session.open_failures.latest.get(task, []) if task else run.failures if run and not own_task else []
    known = [*_of_task(open_failures, reader), *_of_processor(session, run, task, reader, wait)]
    ranked = rules.ranked(known, str(query or ""), time.time_ns(), session.settings.lesson_half_life)
    return _composed(ranked, float(budget), count)


def _of_task(open_failures: Iterable[OpenFailure], reader: str) -> list[Lesson]:
    """What a guardrail has kept from the model must not reach it this way."""
    return [rules.of_failure(step) for step, to in open_failures if reader in ("", to) and not step.blocked_by]


def _of_processor(session: sessions.Session, run: Run | None, task: str, reader: str, wait: bool) -> list[Lesson]:
    if session.fleet is None:
        return []
    writer = run.writer if run is not None else session.router.for_new_run()
    items, service = session.fleet.read("lessons", writer.resource, wait=wait)
    if not items or service is None:
        return []
    asker = Asker(session.settings.project or service[0], *service, as_part(task), as_part(reader))
    return [lesson for lesson in map(_lesson_of, filter(_is_understood, items)) if rules.reaches(lesson, asker)]


def _is_understood(message: "pb.Lesson") -> bool:
    """A newer processor may know scopes whose bounds this agent could not keep."""
    return message.scope in get_args(rules.Scope) and message.kind in get_args(rules.Kind)


def _lesson_of(message: "pb.Lesson") -> Lesson:
    return Lesson(**{name: getattr(message, name) for name in rules.ON_THE_WIRE})


def _composed(ranked: list[Lesson], budget: float, count: Callable[[str], int] | None) -> str:
    try:
        return rules.compose(ranked, budget, count or tokens.at_most)
    except Exception as error:
        if count is None:
            raise
        warn_once(f"count_tokens must return a number ({type(error).__name__}); the cautious count is used instead")
        return rules.compose(ranked, budget)
