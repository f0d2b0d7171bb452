"""Keeps other sites out: a page that the user has open elsewhere can neither read this one nor post to it."""

import re
from fnmatch import fnmatchcase
from typing import Final

from werkzeug import Request
from werkzeug.exceptions import Forbidden, Unauthorized

from loopwatch_core.config import Settings
from loopwatch_processor.common.access import Access, Role
from loopwatch_processor.transport.listen.sockets import ListenAddress, is_loopback

HEADERS: Final = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",  # with `no-referrer`, browsers post our own forms with the Origin `null`
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}

_TOKEN_OF: Final = {
    "agent": "LOOPWATCH_TOKEN",
    "reader": "LOOPWATCH_READ_TOKEN or LOOPWATCH_ADMIN_TOKEN",
    "admin": "LOOPWATCH_ADMIN_TOKEN",
}
_HOST: Final = re.compile(r"(?:\[(?P<ipv6>[0-9a-f:.]+)\]|(?P<name>[a-z0-9_*.-]+?)\.?)(?::\d{1,5})?")
_LOOPBACK: Final = re.compile(r"localhost|127(\.\d{1,3}){3}|::1")
_IP_ADDRESS: Final = re.compile(r"\d{1,3}(\.\d{1,3}){3}|[^:]*:.*")


class Guard:
    def __init__(self, settings: Settings, access: Access) -> None:
        bound = ListenAddress.parse(settings.web)
        self._access = access
        self._names = [bound.host.lower(), *filter(None, map(_name_in, settings.allowed_hosts))]
        self._is_exposed = not is_loopback(bound, "--web")
        # A name that an attacker points at this machine gets no token from the browser. So where every request needs
        # one, the names of a Service or an Ingress need not be listed.
        self._takes_any_name = self._is_exposed and not settings.allowed_hosts and access.role_of(None) is None

    def check_host(self, request: Request) -> None:
        name = _name_in(request.headers.get("Host", ""))
        # Only a name can be pointed elsewhere, so an address is as good as the network that it is on.
        is_address = _LOOPBACK.fullmatch(name) or (self._is_exposed and _IP_ADDRESS.fullmatch(name))
        if not (is_address or self._takes_any_name or any(fnmatchcase(name, known) for known in self._names)):
            raise Forbidden(
                f"This processor does not answer to the host name {name[:100]!r}. "
                "If that name is yours, give it to `--allowed-host` or LOOPWATCH_ALLOWED_HOSTS."
            )

    def check_origin(self, request: Request) -> None:
        """Programs send neither header. Browsers send Sec-Fetch-Site only over TLS and to loopback."""
        if request.method in ("GET", "HEAD"):
            return
        site, origin = request.headers.get("Sec-Fetch-Site"), request.headers.get("Origin")
        if site is not None:
            is_ours = site in ("same-origin", "none")
        else:
            is_ours = origin is None or origin.partition("://")[2].lower() == request.headers.get("Host", "").lower()
        if not is_ours:
            raise Forbidden("This request came from another site. Behind a proxy, have it pass on the Host header.")

    def allows(self, request: Request, needed: Role) -> bool:
        return self._access.allows(needed, request.headers.get("Authorization"))

    def check_token(self, request: Request, needed: Role) -> None:
        authorization = request.headers.get("Authorization")
        if self.allows(request, needed):
            return
        token = _TOKEN_OF[needed]
        # A browser asks for the password again only after a 401.
        is_bearer = (authorization or "").lower().startswith("bearer ")
        if is_bearer and self._access.role_of(authorization) and not self._access.role_of(None):
            raise Forbidden(f"That token may not do this. It takes {token}.")
        raise Unauthorized(f"Log in with your name, and {token} as the password. Programs send `Bearer TOKEN`.")


def _name_in(host: str) -> str:
    parts = _HOST.fullmatch(host.strip().lower().rpartition("://")[2].rstrip("/"))
    return parts["ipv6"] or parts["name"] if parts else ""
