"""Policies, and their history."""

from typing import Final

from werkzeug import Response

from loopwatch_processor.learning.policies import render
from loopwatch_processor.learning.policies.canaries import standings
from loopwatch_processor.learning.policies.repository import PolicyRecords
from loopwatch_processor.web.filters import limit_of, refuse_others
from loopwatch_processor.web.visit import Route, Visit, as_list

_NAMES: Final = "name", "service", "environment"


def policies(visit: Visit) -> Response:
    refuse_others(visit, *_NAMES)
    found = standings(PolicyRecords(visit.store.database), *map(visit.given, _NAMES))
    return as_list(map(render.standing_json, found))


def history(visit: Visit) -> Response:
    refuse_others(visit, *_NAMES, "limit")
    wanted = {name: visit.given(name) for name in _NAMES}
    changes = PolicyRecords(visit.store.database).history(limit_of(visit), 0, **wanted)
    return as_list(map(render.change_json, changes))


ROUTES: Final = [Route("/api/v1/policies", policies), Route("/api/v1/policies/history", history)]
