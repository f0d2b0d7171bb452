"""Which proxy, if any, the environment names for a host."""

import re
import urllib.request
from typing import Final

_LOCAL: Final = re.compile(r"localhost\.?|127(\.\d{1,3}){3}|\[?::1\]?", re.IGNORECASE)


def is_local(host: str) -> bool:
    """A proxy would take such a host for itself, so it is always reached directly."""
    return _LOCAL.fullmatch(host) is not None


def proxy_for(scheme: str, host: str) -> str | None:
    """Its URL, by `http_proxy`, `https_proxy` and `no_proxy`."""
    proxy = urllib.request.getproxies().get(scheme)
    if not proxy or is_local(host) or urllib.request.proxy_bypass(host):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"
