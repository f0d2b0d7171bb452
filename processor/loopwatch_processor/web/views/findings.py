"""`/findings`: where alerts and dashboards lead."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Final

from werkzeug import Response

from loopwatch_core.model.findings import CATALOGUE, rank
from loopwatch_processor.store.rows import StoredFinding
from loopwatch_processor.web.filters import as_typed, filter_of, limit_of
from loopwatch_processor.web.visit import Route, Tab, Visit


def findings(visit: Visit) -> Response:
    page = visit.store.findings(filter_of(visit), limit_of(visit), visit.given("after"))
    return visit.page("findings", rows=by_step(page.items), following=page.next, asked=as_typed(visit), types=CATALOGUE)


def by_step(found: Iterable[StoredFinding]) -> list[list[StoredFinding]]:
    """One failure often has several findings. They share a row, the root first."""
    steps = defaultdict(list)
    for finding in found:
        steps[finding.trace_id, finding.step_id].append(finding)
    return [sorted(row, key=lambda finding: rank(finding.labels.code)) for row in steps.values()]


ROUTES: Final = [Route("/findings", findings, tab=Tab(20, "Findings", "f"))]
