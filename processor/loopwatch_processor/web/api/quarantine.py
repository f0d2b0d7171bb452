"""The review queue."""

from typing import Final

import msgspec
from werkzeug import Response

from loopwatch_core.errors import UsageError
from loopwatch_processor.store import as_json as rows
from loopwatch_processor.web import queue
from loopwatch_processor.web.filters import refuse_others
from loopwatch_processor.web.visit import Route, Visit, as_json, as_list


class _Verdict(msgspec.Struct, forbid_unknown_fields=True):
    who: str | None = None
    why: str | None = None


def items(visit: Visit) -> Response:
    refuse_others(visit, *queue.NAMES, "limit", "after")
    page = queue.page_of(visit)
    return as_list(map(rows.review, page.items), page.next)


def rules(visit: Visit) -> Response:
    refuse_others(visit)
    return as_list(map(rows.rule, visit.store.reviews.rules()))


def item(visit: Visit, item_id: str) -> Response:
    refuse_others(visit)
    return as_json(rows.review(queue.found(visit.store.reviews.get(item_id))))


def decide(visit: Visit, item_id: str, verb: str) -> Response:
    try:
        verdict = msgspec.json.decode(visit.request.get_data() or b"{}", type=_Verdict)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise UsageError(f'The body must be JSON such as {{"who": "NAME", "why": "TEXT"}}: {error}.') from error
    who = visit.signature(verdict.who)
    decided = visit.store.reviews.decide(item_id, queue.DECISIONS[verb], who, verdict.why or "")
    return as_json(rows.review(queue.found(decided)))


ROUTES: Final = [
    Route("/api/v1/quarantine", items),
    Route("/api/v1/quarantine/rules", rules),
    Route("/api/v1/quarantine/<item_id>", item),
    Route("/api/v1/quarantine/<item_id>/<any(release, confirm):verb>", decide, "POST"),
]
