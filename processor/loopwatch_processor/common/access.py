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
        self._tokens = token, admin_token, read_token

    def adopt(self, other: "Access") -> None:
        self._tokens = other._tokens  # in one step, so that no request sees a port without any

    @property
    def is_open(self) -> bool:
        return not any(self._tokens)

    def role_of(self, authorization: str | None) -> Role | None:
        """`authorization` is that header: `Bearer TOKEN`, or `Basic` with the token as the password."""
        token, admin_token, read_token = tokens = self._tokens
        if not any(tokens):
            return "admin"
        presented = _token_in(authorization or "")
        if _matches(presented, admin_token):
            return "admin"
        if _matches(presented, read_token):
            return "reader"
        return "agent" if not token or _matches(presented, token) else None

    def allows(self, needed: Role, authorization: str | None) -> bool:
        return self.role_of(authorization) in ("admin", needed) or (needed == "agent" and not self._tokens[0])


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
