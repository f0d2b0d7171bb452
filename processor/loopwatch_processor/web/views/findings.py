"""`/findings` is where alerts and dashboards lead, and `/chains/TRACE_ID` shows what became of a run's signals."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, Final, get_args

from msgspec.structs import replace
from werkzeug import Response
from werkzeug.exceptions import NotFound
from werkzeug.utils import redirect

from loopwatch_core import vocabulary
from loopwatch_core.errors import UsageError
from loopwatch_core.model.findings import CATALOGUE, rank
from loopwatch_processor.common.codes import finding_type, is_tag
from loopwatch_processor.incidents.operations import IncidentOperations
from loopwatch_processor.store.database import storable
from loopwatch_processor.store.finding_groups import FindingGroup, finding_groups
from loopwatch_processor.store.rows import StoredFinding
from loopwatch_processor.web.chain.story import tell
from loopwatch_processor.web.filters import NAMES, PAGE_SIZE, as_typed, filter_of, filter_of_form, limit_of, start_of
from loopwatch_processor.web.links import Links
from loopwatch_processor.web.visit import LONGEST_REASON, Route, Tab, Visit

_FATES: Final = ("delivery", "response")
_SEVERITIES: Final = ("error", "warning", "info")


def findings(visit: Visit) -> Response:
    """Repeats are grouped, unless each one is asked for, or only a few can match."""
    wanted, problem = filter_of_form(visit)
    asked = as_typed(visit, *NAMES, *_FATES, "all")
    context: dict[str, Any] = {"asked": asked, "types": CATALOGUE, "problem": problem}
    if wanted is None:
        return visit.page("findings", 400, **context)
    delivery = visit.choice("delivery", get_args(vocabulary.Delivery))
    response = visit.choice("response", get_args(vocabulary.Response))
    wanted = replace(wanted, delivery=delivery, response=response)
    asked["code"] = ",".join(wanted.codes)
    context["marks"] = IncidentOperations(visit.store.database).false_alarms()
    if any(map(visit.given, ("all", "after", "limit", "conversation", *_FATES))):
        page = visit.store.findings(wanted, limit_of(visit), visit.given("after"), whole_steps=True)
        return visit.page("findings", groups=None, rows=by_step(page.items), following=page.next, **context)
    groups, start = by_gravity(finding_groups(visit.store, wanted)), start_of(visit)
    shown = groups[start : start + PAGE_SIZE]
    return visit.page("findings", groups=shown, total=len(groups), start=start, end=start + len(shown), **context)


def by_gravity(groups: Sequence[FindingGroup]) -> list[FindingGroup]:
    """Errors first, and within a severity the most frequent. A tag is left out where a finding says it all."""
    explained = {_repeats(group) for group in groups if not is_tag(group.latest.labels.code)}
    kept = (group for group in groups if not (is_tag(group.latest.labels.code) and _repeats(group) in explained))
    return sorted(
        kept, key=lambda each: (_SEVERITIES.index(finding_type(each.latest.labels.code).severity), -each.total)
    )


def _repeats(group: FindingGroup) -> tuple[str, str, int]:
    return group.latest.trace_id, group.latest.step_id, group.total


def first(visit: Visit) -> Response:
    wanted = filter_of(visit)
    if (found := visit.store.first_finding(replace(wanted, without_drills=not wanted.environment))) is None:
        raise NotFound("No such finding is stored any more. Counts are kept for longer than chains.")
    return redirect(Links(None).chain(found.trace_id, found.step_id, found.labels.code), 303)


def mark_false_alarm(visit: Visit) -> Response:
    form, operations = visit.request.form, IncidentOperations(visit.store.database)
    who, why = visit.signature(form.get("who")), form.get("why", "").strip()
    mark = operations.mark_false_alarm(
        form.get("code", ""), who, why, service=form.get("service"), step=form.get("tool")
    )
    if (mark.who, mark.why) != (storable(who), storable(why[:LONGEST_REASON])):
        return visit.too_late(f"It was already marked by {mark.who}", mark.why, why, "/findings#false-alarms")
    return visit.done("/findings#false-alarms", who)


def unmark_false_alarm(visit: Visit) -> Response:
    form, operations = visit.request.form, IncidentOperations(visit.store.database)
    operations.unmark_false_alarm(form.get("code", ""), service=form.get("service"), step=form.get("tool"))
    return redirect("/findings", 303)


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
    Route("/findings", findings, tab=Tab("Findings", 20, "Findings", "f")),
    Route("/findings/first", first, under="/findings"),
    Route("/findings/false-alarms", mark_false_alarm, "POST", under="/findings"),
    Route("/findings/false-alarms/undo", unmark_false_alarm, "POST", under="/findings"),
    Route("/chains/<trace_id>", chain, under="/findings"),
    Route("/chains", look_up),
]
