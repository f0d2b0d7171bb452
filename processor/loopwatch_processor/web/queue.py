"""The review queue, as the page and the API both use it."""

from typing import Final, get_args

from werkzeug.exceptions import NotFound

from loopwatch_processor.store.rows import Decision, Page, Review, ReviewKind, ReviewState
from loopwatch_processor.web.filters import limit_of
from loopwatch_processor.web.visit import Visit

NAMES: Final = ("state", "kind", "rule", "service", "conversation")
STATES: Final[tuple[ReviewState, ...]] = get_args(ReviewState)
DECISIONS: Final[dict[str, Decision]] = {"release": "released", "confirm": "confirmed"}
_KINDS: Final[tuple[ReviewKind, ...]] = get_args(ReviewKind)


def page_of(visit: Visit) -> Page[Review]:
    return visit.store.reviews.page(
        visit.choice("state", STATES) or "pending",
        kind=visit.choice("kind", _KINDS),
        rule=visit.given("rule"),
        service=visit.given("service"),
        conversation=visit.given("conversation"),
        limit=limit_of(visit),
        after=visit.given("after"),
    )


def found(item: Review | None) -> Review:
    if item is None:
        raise NotFound("There is no such item. Retention may have removed it.")
    return item
