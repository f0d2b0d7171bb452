"""`/review` is the queue of what guardrails blocked, and of runs that completed despite a surprise."""

import logging
from typing import Final, get_args

from werkzeug import Response
from werkzeug.exceptions import NotFound

from loopwatch_processor.store.database import storable
from loopwatch_processor.store.reviews import AlreadyDecided
from loopwatch_processor.store.rows import Decision, Page, Review, ReviewKind, ReviewState
from loopwatch_processor.web.filters import limit_of
from loopwatch_processor.web.links import url
from loopwatch_processor.web.visit import LONGEST_REASON, Route, Tab, Visit

log = logging.getLogger(__name__)

REVIEW_FILTERS: Final = ("state", "kind", "rule", "service", "conversation")
STATES: Final[tuple[ReviewState, ...]] = get_args(ReviewState)
DECISIONS: Final[dict[str, Decision]] = {"release": "released", "confirm": "confirmed"}
_KINDS: Final[tuple[ReviewKind, ...]] = get_args(ReviewKind)


def review(visit: Visit) -> Response:
    page, decided, asked = review_page(visit), visit.given("decided"), _asked(visit)
    return visit.page(
        "review",
        page=page,
        asked=asked,
        states=STATES,
        rules=[rule for rule in visit.store.reviews.rules() if asked["service"] in ("", rule.service)],
        decided=decided and visit.store.reviews.get(decided),
    )


def decide(visit: Visit, item_id: str, verb: str) -> Response:
    form = visit.request.form
    who = visit.signature(form.get("who"))
    why = form.get("why", "").strip()
    try:
        item = existing(visit.store.reviews.decide(item_id, DECISIONS[verb], who, why))
    except AlreadyDecided as error:
        log.debug("a decision came too late: %s", error)
        item = existing(visit.store.reviews.get(item_id))
    if (item.state, item.decided_by, item.note or "") != (
        DECISIONS[verb],
        storable(who),
        storable(why[:LONGEST_REASON]),
    ):
        back = url("/review", **_asked(visit))
        return visit.too_late(f"It was already {item.state} by {item.decided_by}", item.note or "", why, back)
    if visit.given("from") == "chain":
        return visit.done(f"/chains/{item.trace_id}#review-{item.id}", who)
    return visit.done(url("/review", **_asked(visit), decided=item.id) + "#queue", who)


def _asked(visit: Visit) -> dict[str, str]:
    return {name: visit.given(name) or "" for name in (*REVIEW_FILTERS, "after")}


def review_page(visit: Visit) -> Page[Review]:
    """The page of the review queue that the query asks for."""
    return visit.store.reviews.page(
        visit.choice("state", STATES) or "pending",
        kind=visit.choice("kind", _KINDS),
        rule=visit.given("rule"),
        service=visit.given("service"),
        conversation=visit.given("conversation"),
        limit=limit_of(visit),
        after=visit.given("after"),
    )


def existing(item: Review | None) -> Review:
    """The item itself, or a 404 for None."""
    if item is None:
        raise NotFound("There is no such item. Retention may have removed it.")
    return item


ROUTES: Final = [
    Route("/review", review, tab=Tab("Findings", 30, "Review", "r")),
    Route("/review/<item_id>/<any(release, confirm):verb>", decide, "POST", under="/review"),
]
