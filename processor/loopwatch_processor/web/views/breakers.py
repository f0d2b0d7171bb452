"""`/breakers`: the fleet's breakers, and an operator's word on them."""

from typing import Final

from werkzeug import Response
from werkzeug.exceptions import NotFound

from loopwatch_core.breakers.fleet.policy import BreakerId
from loopwatch_core.config import seconds
from loopwatch_core.errors import UsageError
from loopwatch_processor.fleet.breakers.operations import BreakerOperations, NeverCalled
from loopwatch_processor.store.database import StoreError
from loopwatch_processor.web.links import url
from loopwatch_processor.web.visit import Route, Tab, Visit


def breakers(visit: Visit) -> Response:
    name = BreakerId(*(visit.given(field) or "" for field in BreakerId._fields))
    return _page(visit, name, name._asdict())


def change(visit: Visit, verb: str) -> Response:
    form = visit.request.form
    name = BreakerId(*(form.get(field, "").strip() for field in BreakerId._fields))
    try:
        who = visit.signature(form.get("who"))
        if verb != "reset" and not form.get("anyway"):
            _operations(visit).check_called(name)
        changed = _overrule(_operations(visit), verb, name, who, form.get("why", ""), _lasting(form.get("lasting", "")))
    except StoreError:
        raise
    except UsageError as error:  # shown above the form, with what was typed
        return _page(visit, BreakerId("", "", ""), form.to_dict(), str(error), isinstance(error, NeverCalled))
    return visit.done(url("/breakers", **changed._asdict(), changed=1), who)


def _overrule(
    operations: BreakerOperations, verb: str, name: BreakerId, who: str, why: str, lasting: float
) -> BreakerId:
    if verb == "reset":
        return operations.reset(name, who, why)[0].breaker._replace(key=name.key)
    return (operations.force_open if verb == "open" else operations.disable)(name, who, why, lasting)[0].breaker


def _lasting(typed: str) -> float:
    try:
        return seconds(typed) if typed.strip() else 0.0
    except ValueError as error:
        raise UsageError(f"The expiry {error}.") from error


def _page(
    visit: Visit, matching: BreakerId, typed: dict[str, str], problem: str = "", may_insist: bool = False
) -> Response:
    operations = _operations(visit)
    listing = operations.listing(matching)
    changed = next((status for status in listing.breakers if status.breaker == matching), None)
    return visit.page(
        "breakers",
        400 if problem else 200,
        listing=listing,
        history=operations.history(matching),
        is_filtered=any(matching),
        changed=visit.given("changed") and changed,
        typed=typed,
        problem=problem,
        may_insist=may_insist,
    )


def _operations(visit: Visit) -> BreakerOperations:
    if visit.breakers is None:
        raise NotFound("There are no breakers here: they belong to a running `loopwatch serve`.")
    return visit.breakers


ROUTES: Final = [
    Route("/breakers", breakers, tab=Tab("Fixes", 80, "Breakers", "b")),
    Route("/breakers/<any(open, reset, disable):verb>", change, "POST", under="/breakers"),
]
