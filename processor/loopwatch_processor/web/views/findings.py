"""`/findings` is where alerts and dashboards lead, and `/chains/TRACE_ID` shows what became of a run's signals."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Final

from werkzeug import Response
from werkzeug.utils import redirect

from loopwatch_core.errors import UsageError
from loopwatch_core.model.findings import CATALOGUE, rank
from loopwatch_processor.store.rows import StoredFinding
from loopwatch_processor.web.chain.story import tell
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


def chain(visit: Visit, trace_id: str) -> Response:
    stored = visit.store.chain(trace_id)
    if stored is None:
        return visit.page("no_chain", 404, trace_id=trace_id, is_whole=re.fullmatch(r"[0-9a-fA-F]{32}", trace_id))
    step, code = visit.given("step"), visit.given("code")
    return visit.page("chain", story=tell(stored, step, code, unfolded=bool(visit.given("all"))), step=step, code=code)


def look_up(visit: Visit) -> Response:
    trace_id = (visit.given("id") or "").strip()
    if not re.fullmatch(r"[0-9a-fA-Fx-]{1,40}", trace_id):
        raise UsageError(f"{trace_id[:40]!r} is not a trace id: that is 32 hex digits, or at least the first 6.")
    return redirect(f"/chains/{trace_id}", 303)


ROUTES: Final = [
    Route("/findings", findings, tab=Tab(20, "Findings", "f")),
    Route("/chains/<trace_id>", chain),
    Route("/chains", look_up),
]
