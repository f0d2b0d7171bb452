"""Decides whether the processor may listen where it was told to, and with which tokens and certificate."""

import logging
import re
from itertools import combinations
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

    def adopt(self, other: "Protection") -> None:
        """The ports that hold this one take the other's tokens and certificate."""
        self.access.adopt(other.access)
        if self.tls and other.tls:
            self.tls.adopt(other.tls)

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
    read_token = (settings.read_token or "").strip()
    _check_tokens(tokens | {"LOOPWATCH_READ_TOKEN": read_token})
    tls = load_tls(settings.tls_cert, settings.tls_key)
    if exposed := _beyond_loopback(settings):
        _check_exposure(exposed, tokens, read_token, settings.insecure, tls)
    token, admin_token = tokens.values()
    if (token or read_token) and not admin_token:
        barred = "change anything" if read_token else "use the page or change anything"
        log.warning("LOOPWATCH_ADMIN_TOKEN is not set, so nobody can %s", barred)
    return Protection(Access(token or None, admin_token or None, read_token or None), tls)


def _check_tokens(tokens: dict[str, str]) -> None:
    for name, token in tokens.items():
        if token and not _TOKEN.fullmatch(token):
            raise UsageError(f"{name} must be one line of printable ASCII; {_TO_MAKE_ONE}.")
    for one, other in combinations(tokens, 2):
        if tokens[one] and tokens[one] == tokens[other]:
            raise UsageError(f"{one} and {other} must differ, or whoever has one could do what both allow.")


def _beyond_loopback(settings: Settings) -> str:
    ports = {"--grpc": settings.grpc, "--http": settings.http, "--web": settings.web}
    addresses = {flag: ListenAddress.parse(text) for flag, text in ports.items()}
    return ", ".join(f"{address} ({flag})" for flag, address in addresses.items() if not is_loopback(address, flag))


def _check_exposure(exposed: str, tokens: dict[str, str], read_token: str, insecure: bool, tls: Tls | None) -> None:
    missing = " and ".join(name for name, token in tokens.items() if not token)
    if missing and not insecure:
        raise UsageError(
            f"Other machines could reach {exposed}, so loopwatch needs a token for agents and one for the admin. "
            f"Set {missing}; {_TO_MAKE_ONE}. On a network that you trust, --insecure does without."
        )
    tokens = tokens | {"LOOPWATCH_READ_TOKEN": read_token}
    if not tokens["LOOPWATCH_TOKEN"]:
        may = "send spans" if any(tokens.values()) else "send spans, read what is kept and change anything"
        log.warning("--insecure: whoever reaches %s needs no token to %s", exposed, may)
    if any(tokens.values()) and not tls:
        log.warning(
            "tokens travel unencrypted to %s; set --tls-cert and --tls-key, unless a proxy provides TLS", exposed
        )
    for name, token in tokens.items():
        if 0 < len(token) < _SHORTEST_GOOD_TOKEN:
            log.warning("%s is short enough to guess; %s that is not", name, _TO_MAKE_ONE)
