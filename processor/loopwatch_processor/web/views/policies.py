"""`/policies`: the versions in force, how canaries are doing, and a way to roll back."""

from typing import Final

from werkzeug import Response

from loopwatch_core.shared.policies import version_name
from loopwatch_processor.learning.policies.canaries import standings
from loopwatch_processor.learning.policies.model import summary
from loopwatch_processor.learning.policies.operations import PolicyOperations, Reference
from loopwatch_processor.learning.policies.repository import PolicyRecords
from loopwatch_processor.learning.policies.trial import ENOUGH
from loopwatch_processor.web.visit import Route, Tab, Visit

_NAMES: Final = "name", "service", "environment"
_CHANGES_SHOWN: Final = 50


def policies(visit: Visit) -> Response:
    records, wanted = PolicyRecords(visit.store.database), {name: visit.given(name) for name in _NAMES}
    return visit.page(
        "policies",
        standings=standings(records, **wanted),
        history=records.history(_CHANGES_SHOWN, 0, **wanted),
        is_filtered=any(wanted.values()),
        version_of=records.version,
        version_name=version_name,
        summary=summary,
        enough=ENOUGH,
    )


def rollback(visit: Visit) -> Response:
    """The form names the version, so a second click or a stale page cannot take back one more."""
    form = visit.request.form
    who = visit.signature(form.get("who"))
    wanted = Reference.parse(form.get("version", ""), form.get("service"), form.get("environment"))
    PolicyOperations(visit.store.database).rollback(wanted, who, form.get("why", ""))
    return visit.done("/policies", who)


ROUTES: Final = [
    Route("/policies", policies, tab=Tab("Fixes", 110, "Policies", "p")),
    Route("/policies/rollback", rollback, "POST"),
]
