"""`/review`: what guardrails blocked, and runs that completed despite a surprise."""

from typing import Final

from werkzeug import Response

from loopwatch_processor.web import queue
from loopwatch_processor.web.links import url
from loopwatch_processor.web.visit import Route, Tab, Visit


def review(visit: Visit) -> Response:
    page, decided, asked = queue.page_of(visit), visit.given("decided"), _asked(visit)
    return visit.page(
        "review",
        page=page,
        asked=asked,
        states=queue.STATES,
        rules=[rule for rule in visit.store.reviews.rules() if asked["service"] in ("", rule.service)],
        decided=decided and visit.store.reviews.get(decided),
    )


def decide(visit: Visit, item_id: str, verb: str) -> Response:
    form = visit.request.form
    who = visit.signature(form.get("who"))
    item = queue.found(visit.store.reviews.decide(item_id, queue.DECISIONS[verb], who, form.get("why", "").strip()))
    if visit.given("from") == "chain":
        return visit.done(f"/chains/{item.trace_id}#review-{item.id}", who)
    return visit.done(url("/review", **_asked(visit), decided=item.id) + "#queue", who)


def _asked(visit: Visit) -> dict[str, str]:
    return {name: visit.given(name) or "" for name in (*queue.NAMES, "after")}


ROUTES: Final = [
    Route("/review", review, tab=Tab(30, "Review", "r")),
    Route("/review/<item_id>/<any(release, confirm):verb>", decide, "POST"),
]
