"""Decides whether the processor may listen where it was told to, and with which tokens and certificate."""

import logging
import re
from typing import Final, NamedTuple

from loopwatch_core.config import Settings
from loopwatch_core.errors import UsageError
from loopwatch_processor.common.access import Access
from loopwatch_processor.transport.listen.sockets import ListenAddress, is_loopback
from loopwatch_processor.transport.listen.tls import Tls, load_tls

log = logging.getLogger(__name__)

_TOKEN: Final = re.compile(r"[ -~]+")  # what a header can carry
_SHORTEST_GOOD_TOKEN: Final = 16
_TO_MAKE_ONE: Final = "`openssl rand -hex 32` makes one"


class Protection(NamedTuple):
    access: Access
    tls: Tls | None

    @property
    def web_scheme(self) -> str:
        return "https" if self.tls else "http"


def protect(settings: Settings) -> Protection:
    """Checks and loads the ports' tokens and certificate.

    Raises UsageError if the ports would be open to the network, or a token or a TLS file is bad.
    """
    tokens = {
        "LOOPWATCH_TOKEN": (settings.token or "").strip(),
        "LOOPWATCH_ADMIN_TOKEN": (settings.admin_token or "").strip(),
    }
    _check_tokens(tokens)
    tls = load_tls(settings.tls_cert, settings.tls_key)
    if exposed := _beyond_loopback(settings):
        _check_exposure(exposed, tokens, settings.insecure, tls)
    token, admin_token = tokens.values()
    if token and not admin_token:
        log.warning("LOOPWATCH_ADMIN_TOKEN is not set, so nobody can use the page or change anything")
    return Protection(Access(token or None, admin_token or None), tls)


def _check_tokens(tokens: dict[str, str]) -> None:
    for name, token in tokens.items():
        if token and not _TOKEN.fullmatch(token):
            raise UsageError(f"{name} must be one line of printable ASCII; {_TO_MAKE_ONE}.")
    if all(tokens.values()) and len(set(tokens.values())) == 1:
        raise UsageError(f"{' and '.join(tokens)} must differ, or every agent would be an admin.")


def _beyond_loopback(settings: Settings) -> str:
    ports = {"--grpc": settings.grpc, "--http": settings.http, "--web": settings.web}
    addresses = {flag: ListenAddress.parse(text) for flag, text in ports.items()}
    return ", ".join(f"{address} ({flag})" for flag, address in addresses.items() if not is_loopback(address, flag))


def _check_exposure(exposed: str, tokens: dict[str, str], insecure: bool, tls: Tls | None) -> None:
    missing = " and ".join(name for name, token in tokens.items() if not token)
    if missing and not insecure:
        raise UsageError(
            f"Other machines could reach {exposed}, so loopwatch needs a token for agents and one for the admin. "
            f"Set {missing}; {_TO_MAKE_ONE}. On a network that you trust, --insecure does without."
        )
    if not tokens["LOOPWATCH_TOKEN"]:
        may = "send spans" if tokens["LOOPWATCH_ADMIN_TOKEN"] else "send spans, read what is kept and change anything"
        log.warning("--insecure: whoever reaches %s needs no token to %s", exposed, may)
    if any(tokens.values()) and not tls:
        log.warning(
            "tokens travel unencrypted to %s; set --tls-cert and --tls-key, unless a proxy provides TLS", exposed
        )
    for name, token in tokens.items():
        if 0 < len(token) < _SHORTEST_GOOD_TOKEN:
            log.warning("%s is short enough to guess; %s that is not", name, _TO_MAKE_ONE)
