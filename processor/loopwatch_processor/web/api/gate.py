"""The gate's verdicts."""

from typing import Any, Final

from msgspec.structs import asdict
from werkzeug import Response

from loopwatch_processor.common import periods
from loopwatch_processor.learning.gate.repository import GateRecord, GateRecords
from loopwatch_processor.web.filters import limit_of, refuse_others
from loopwatch_processor.web.visit import Route, Visit, as_list


def verdicts(visit: Visit) -> Response:
    refuse_others(visit, "candidate", "limit")
    records, candidate, limit = GateRecords(visit.store.database), visit.given("candidate"), limit_of(visit)
    found = records.of(candidate)[:limit] if candidate else records.all(limit)
    return as_list(map(_verdict_json, found))


def _verdict_json(record: GateRecord) -> dict[str, Any]:
    fields = asdict(record)
    time = periods.rfc3339(fields.pop("at"))
    return fields | {"time": time, "service": record.service or None, "reasons": record.reasons.splitlines()}


ROUTES: Final = [Route("/api/v1/gate/verdicts", verdicts)]
