"""The query parameters that narrow a list, as the page and the API both read them."""

import logging
import re
import time
from datetime import timezone
from typing import Final

from msgspec.structs import replace

from loopwatch_core.errors import UsageError
from loopwatch_processor.common.codes import codes_in
from loopwatch_processor.common.periods import between
from loopwatch_processor.store.rows import Filter
from loopwatch_processor.web.visit import Visit

log = logging.getLogger(__name__)

NAMES: Final = (
    "service",
    "environment",
    "version",
    "policy",
    "agent",
    "tool",
    "code",
    "conversation",
    "since",
    "until",
)
PAGE_SIZE: Final = 50
ZONE: Final = timezone.utc  # a visitor cannot know the processor's

_LARGEST_PAGE: Final = 1_000
# In a query, the + of `14:30+01:00` reads as a space unless it was encoded.
_LOST_PLUS: Final = re.compile(r"(\d:\d\d(?:\.\d+)?) (?=\d\d:?\d\d)")


def filter_of(visit: Visit, default_since: str | None = None) -> Filter:
    given = visit.given
    since, until = (time_given(visit, name) for name in ("since", "until"))
    period = between(since or (None if until else default_since), until, time.time_ns(), zone=ZONE)
    return Filter(
        service=given("service"),
        environment=given("environment"),
        version=given("version"),
        policy=given("policy"),
        agent=given("agent"),
        step=given("tool"),
        codes=codes_in(visit.request.args.getlist("code"), "code"),
        conversation=given("conversation"),
        since=period.since,
        until=period.until,
    )


def filter_of_form(visit: Visit, default_since: str | None = None) -> tuple[Filter | None, str]:
    """A page's filter, or else the message to show beside its form. Drills count only where they are asked for."""
    try:
        wanted = filter_of(visit, default_since)
    except UsageError as error:
        log.debug("a filter was refused: %r", str(error))
        return None, str(error)
    return replace(wanted, without_drills=not (wanted.environment or wanted.conversation)), ""


def as_typed(visit: Visit, *names: str) -> dict[str, str]:
    """For forms, and for links that keep the filter."""
    return {name: ",".join(filter(None, visit.request.args.getlist(name))) for name in names}


def limit_of(visit: Visit) -> int:
    given = visit.given("limit") or str(PAGE_SIZE)
    if not (re.fullmatch(r"[0-9]{1,4}", given) and 1 <= int(given) <= _LARGEST_PAGE):
        raise UsageError(f"`limit` must be a number from 1 to {_LARGEST_PAGE}.")
    return int(given)


def start_of(visit: Visit) -> int:
    """How many rows of a list come before this page."""
    if not re.fullmatch(r"[0-9]{1,7}", given := visit.given("start") or "0"):
        raise UsageError("`start` must be a number of rows.")
    return int(given)


def refuse_others(visit: Visit, *known: str) -> None:
    """For the API, where a mistyped filter would otherwise pass for an answer."""
    if unknown := sorted(visit.request.args.keys() - set(known)):
        raise UsageError(f"{unknown[0][:40]!r} is not a parameter here. They are: {', '.join(known) or 'none'}.")


def time_given(visit: Visit, name: str) -> str | None:
    text = visit.given(name)
    return text and _LOST_PLUS.sub(r"\1+", text)
