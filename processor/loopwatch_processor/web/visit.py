"""One request, with all that a view needs to answer it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Final, Literal, NamedTuple, TypeVar
from urllib.parse import quote, unquote

import msgspec
from werkzeug import Request, Response
from werkzeug.utils import redirect

from loopwatch_core.config import Settings
from loopwatch_core.errors import UsageError
from loopwatch_processor.common.access import Role
from loopwatch_processor.fleet.breakers.operations import BreakerOperations
from loopwatch_processor.store.store import Store
from loopwatch_processor.web.links import Links
from loopwatch_processor.web.rendering import render

Word = TypeVar("Word", bound=str)

LONGEST_REASON: Final = 2_000

_WHO_COOKIE: Final = "loopwatch_who"
_LONGEST_NAME: Final = 200


class Signed(msgspec.Struct, forbid_unknown_fields=True):
    """The body of a POST to the API."""

    who: str | None = None
    why: str | None = None


Body = TypeVar("Body", bound=Signed)


# What people come for, in the order of the menu.
Section = Literal["Incidents", "Findings", "Health", "Fixes"]


class Tab(NamedTuple):
    section: Section
    place: int  # among all tabs
    title: str
    key: str  # `g` and then this key opens it


class Route(NamedTuple):
    path: str  # a Werkzeug rule, whose variables the view gets by name
    view: Callable[..., Response]
    method: str = "GET"
    role: Role | None = "reader"  # for a GET, as any change takes the admin. None lets anyone in
    tab: Tab | None = None
    under: str = ""  # the path of the tab that a page without one belongs to

    @property
    def needs(self) -> Role | None:
        return self.role if self.method == "GET" else "admin"


@dataclass
class Visit:
    request: Request
    store: Store
    settings: Settings
    breakers: BreakerOperations | None
    tabs: Sequence[Route]  # empty until the visitor is let in
    here: str = ""  # the path of the current tab
    may_change: bool = False

    def given(self, name: str) -> str | None:
        """A parameter of the query. An empty one, as forms and alert templates leave, counts as absent."""
        return self.request.args.get(name) or None

    def choice(self, name: str, words: Sequence[Word]) -> Word | None:
        given = self.given(name)
        chosen = next((word for word in words if word == given), None)
        if given and not chosen:
            raise UsageError(f"`{name}` must be one of {', '.join(words)}.")
        return chosen

    def body(self, kind: type[Body]) -> Body:
        try:
            return msgspec.json.decode(self.request.get_data() or b"{}", type=kind)
        except (msgspec.DecodeError, UnicodeError) as error:
            raise UsageError(f'The body must be JSON such as {{"who": "NAME", "why": "TEXT"}}: {error}.') from error

    @property
    def login_name(self) -> str:
        credentials = self.request.authorization
        return (credentials.username or "").strip() if credentials and credentials.type == "basic" else ""

    @property
    def who(self) -> str:
        """What a form offers as the visitor's name."""
        return self.login_name or unquote(self.request.cookies.get(_WHO_COOKIE, ""))

    def signature(self, typed: str | None) -> str:
        """The name to record for a change."""
        if name := (typed or "").strip() or self.login_name:
            return name[:_LONGEST_NAME]
        raise UsageError("Say in `who` who you are: every change is recorded with a name.")

    def page(self, template: str, status: int = 200, **context: object) -> Response:
        html = render(f"pages/{template}.html", visit=self, links=Links(self.settings.trace_url), **context)
        return Response(html, status, mimetype="text/html")

    def too_late(self, what_stands: str, their_reason: str, own_reason: str, back: str) -> Response:
        """The answer to a form that somebody else has sent first. It gives back the reason that was not recorded."""
        return self.page("too_late", 409, what_stands=what_stands, theirs=their_reason, own=own_reason, back=back)

    def done(self, location: str, who: str) -> Response:
        """Ends a form's POST, and remembers the name for the next form."""
        response = redirect(location, 303)
        response.set_cookie(_WHO_COOKIE, quote(who), httponly=True, samesite="Strict", secure=self.request.is_secure)
        return response


def as_json(document: object, status: int = 200) -> Response:
    return Response(msgspec.json.encode(document) + b"\n", status, mimetype="application/json")


def as_list(items: Iterable[object], following: str | None = None) -> Response:
    return as_json({"items": list(items), "next": following})
