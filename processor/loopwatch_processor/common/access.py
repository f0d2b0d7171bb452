"""Who may do what. Every port asks here."""

import base64
import binascii
import hmac
import logging
from typing import Literal

log = logging.getLogger(__name__)

# agent   sends spans, and reads breakers
# reader  reads the page and the API
# admin   everything
Role = Literal["agent", "reader", "admin"]


class Access:
    """The tokens, and what each one allows.

    With no token set, everyone may do everything. Without the agents' token, everyone is an agent.
    """

    def __init__(self, token: str | None = None, admin_token: str | None = None, read_token: str | None = None) -> None:
        self._token, self._admin_token, self._read_token = token, admin_token, read_token

    @property
    def is_open(self) -> bool:
        return not (self._token or self._admin_token or self._read_token)

    def role_of(self, authorization: str | None) -> Role | None:
        """`authorization` is that header: `Bearer TOKEN`, or `Basic` with the token as the password."""
        if self.is_open:
            return "admin"
        presented = _token_in(authorization or "")
        if _matches(presented, self._admin_token):
            return "admin"
        if _matches(presented, self._read_token):
            return "reader"
        return "agent" if not self._token or _matches(presented, self._token) else None

    def allows(self, needed: Role, authorization: str | None) -> bool:
        return self.role_of(authorization) in ("admin", needed) or (needed == "agent" and not self._token)


def _token_in(authorization: str) -> bytes:
    scheme, _, value = authorization.strip().encode(errors="replace").partition(b" ")
    if scheme.lower() != b"basic":
        return value.strip() if scheme.lower() == b"bearer" else b""
    try:
        return base64.b64decode(value).partition(b":")[2]
    except binascii.Error as error:
        log.debug("a Basic credential is not base64: %s", error)
        return b""


def _matches(presented: bytes, token: str | None) -> bool:
    return bool(token) and hmac.compare_digest(presented, str(token).encode(errors="replace"))
