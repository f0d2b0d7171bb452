"""The JSON API, under `/api/v1`. Each route reads its parameters, and gives the same JSON as the command line."""

import threading
import time
from typing import Any, Final

from msgspec.structs import asdict
from werkzeug import Response
from werkzeug.exceptions import NotFound

from loopwatch_core.errors import UsageError
from loopwatch_core.shared.lessons import Asker, reaches
from loopwatch_core.vocabulary import UNKNOWN
from loopwatch_processor.common import periods
from loopwatch_processor.common.health import figures_json
from loopwatch_processor.compare.question import PARAMETERS, Question, answer
from loopwatch_processor.compare.render import json_diff
from loopwatch_processor.learning.forecast import render as forecast_render
from loopwatch_processor.learning.gate.repository import GateRecord, GateRecords
from loopwatch_processor.learning.lessons.render import json_for_agents
from loopwatch_processor.learning.lessons.repository import LessonRepository
from loopwatch_processor.learning.policies.canaries import standings
from loopwatch_processor.learning.policies.render import change_json, standing_json
from loopwatch_processor.learning.policies.repository import PolicyRecords
from loopwatch_processor.learning.reflect.proposals import Proposals
from loopwatch_processor.learning.reflect.render import json_proposal
from loopwatch_processor.store import as_json as row_json
from loopwatch_processor.store import erasure
from loopwatch_processor.web.filters import NAMES, ZONE, filter_of, limit_of, refuse_others, time_given
from loopwatch_processor.web.summary import summarise, without_drills
from loopwatch_processor.web.views.forecast import stored_report
from loopwatch_processor.web.views.review import DECISIONS, REVIEW_FILTERS, existing, review_page
from loopwatch_processor.web.visit import Route, Signed, Visit, as_json, as_list

_TIMES: Final = ("baseline", "candidate", "at")
_ONE_AT_A_TIME: Final = threading.Lock()  # each takes much memory, and its share of the processor from judging
_POLICY_FILTERS: Final = "name", "service", "environment"


def summary(visit: Visit) -> Response:
    refuse_others(visit, "service", "environment", "version", "since", "until")
    wanted = filter_of(visit)
    found = summarise(without_drills(visit.store.totals(wanted), wanted))
    return as_json(
        {
            "schema": 1,
            "runs": dict(found.runs),
            "steps": found.steps,
            "health": figures_json(found.health),
            "funnel": {stage.name: {part.word: part.total for part in stage.parts} for stage in found.funnel},
            "findings": [place._asdict() for place in found.top_findings],
        }
    )


def findings(visit: Visit) -> Response:
    refuse_others(visit, *NAMES, "limit", "after")
    page = visit.store.findings(filter_of(visit), limit_of(visit), visit.given("after"))
    return as_list(map(row_json.finding, page.items), page.next)


def chain(visit: Visit, trace_id: str) -> Response:
    refuse_others(visit)
    if (stored := visit.store.chain(trace_id)) is None:
        raise NotFound("No chain is stored for that trace. An uneventful run leaves only counts.")
    return as_json(row_json.chain(stored))


def erase(visit: Visit) -> Response:
    refuse_others(visit, "id")
    conversations = visit.request.args.getlist("id")
    LessonRepository(visit.store.database, visit.settings).erase(conversations)
    return as_json({"erased_traces": erasure.erase(visit.store.database, conversations)})


def diff(visit: Visit) -> Response:
    refuse_others(visit, *PARAMETERS)
    asked = {name: time_given(visit, name) if name in _TIMES else visit.given(name) for name in PARAMETERS}
    question = Question(**asked, zone=ZONE)
    with _ONE_AT_A_TIME:
        return as_json(json_diff(answer(visit.store, question, time.time_ns())))


def review_items(visit: Visit) -> Response:
    refuse_others(visit, *REVIEW_FILTERS, "limit", "after")
    page = review_page(visit)
    return as_list(map(row_json.review, page.items), page.next)


def review_rules(visit: Visit) -> Response:
    refuse_others(visit)
    return as_list(map(row_json.rule, visit.store.reviews.rules()))


def review_item(visit: Visit, item_id: str) -> Response:
    refuse_others(visit)
    return as_json(row_json.review(existing(visit.store.reviews.get(item_id))))


def decide(visit: Visit, item_id: str, verb: str) -> Response:
    body = visit.body(Signed)
    who = visit.signature(body.who)
    decided = visit.store.reviews.decide(item_id, DECISIONS[verb], who, body.why or "")
    return as_json(row_json.review(existing(decided)))


def lessons(visit: Visit) -> Response:
    refuse_others(visit, *Asker._fields)
    project, service, environment, conversation, agent = (visit.given(name) or "" for name in Asker._fields)
    if not (project or service):
        raise UsageError("Say who asks, with `service`, and with `project` if that is another name.")
    asker = Asker(project or service, service, environment or UNKNOWN, conversation, agent)
    repository = LessonRepository(visit.store.database, visit.settings)
    found = [entry.lesson for entry in repository.live() if reaches(entry.lesson, asker)]
    found.sort(key=lambda lesson: (not lesson.failure, -repository.weight_of(lesson)))
    return as_list(json_for_agents(lesson, repository) for lesson in found)


def proposals(visit: Visit) -> Response:
    refuse_others(visit)
    return as_list(map(json_proposal, Proposals(visit.store.database).all()))


def verdicts(visit: Visit) -> Response:
    refuse_others(visit, "candidate", "limit")
    records, candidate, limit = GateRecords(visit.store.database), visit.given("candidate"), limit_of(visit)
    found = records.of(candidate)[:limit] if candidate else records.all(limit)
    return as_list(map(_verdict_json, found))


def _verdict_json(record: GateRecord) -> dict[str, Any]:
    fields = asdict(record)
    time = periods.rfc3339(fields.pop("at"))
    return fields | {"time": time, "service": record.service or None, "reasons": record.reasons.splitlines()}


def policies(visit: Visit) -> Response:
    refuse_others(visit, *_POLICY_FILTERS)
    found = standings(PolicyRecords(visit.store.database), *map(visit.given, _POLICY_FILTERS))
    return as_list(map(standing_json, found))


def policy_history(visit: Visit) -> Response:
    refuse_others(visit, *_POLICY_FILTERS, "limit")
    wanted = {name: visit.given(name) for name in _POLICY_FILTERS}
    changes = PolicyRecords(visit.store.database).history(limit_of(visit), 0, **wanted)
    return as_list(map(change_json, changes))


def forecast(visit: Visit) -> Response:
    refuse_others(visit, "service", "environment")
    if (report := stored_report(visit)) is None:
        raise NotFound("There is no forecast yet. The first is made within a minute of the first data.")
    return as_json(forecast_render.as_json(report))


ROUTES: Final = [
    Route("/api/v1/summary", summary),
    Route("/api/v1/findings", findings),
    Route("/api/v1/chains/<trace_id>", chain),
    Route("/api/v1/conversations", erase, "DELETE"),
    Route("/api/v1/diff", diff),
    Route("/api/v1/quarantine", review_items),
    Route("/api/v1/quarantine/rules", review_rules),
    Route("/api/v1/quarantine/<item_id>", review_item),
    Route("/api/v1/quarantine/<item_id>/<any(release, confirm):verb>", decide, "POST"),
    Route("/api/v1/lessons", lessons, role="agent"),
    Route("/api/v1/proposals", proposals),
    Route("/api/v1/gate/verdicts", verdicts),
    Route("/api/v1/policies", policies),
    Route("/api/v1/policies/history", policy_history),
    Route("/api/v1/forecast", forecast),
]
