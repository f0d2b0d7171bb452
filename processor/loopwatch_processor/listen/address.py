"""A host and a port to listen on."""

import re
from typing import NamedTuple

from loopwatch_core.errors import UsageError

_LOOPBACK = "127.0.0.1"
_ADDRESS = re.compile(r"(?:(?:\[(?P<ipv6>[0-9a-fA-F.]*:[\w:.%]+)\]|(?P<name>[\w.-]*)):)?(?P<port>[0-9]{1,5})")


class ListenAddress(NamedTuple):
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> "ListenAddress":
        """Reads HOST:PORT or [IPV6]:PORT. Without a host, as in :PORT or PORT, it means loopback."""
        match = _ADDRESS.fullmatch(text.strip())
        if not match or int(match["port"]) > 65535:
            raise UsageError(
                f"{text!r} is not an address to listen on. "
                "Write HOST:PORT, [IPV6]:PORT or just PORT, with a port up to 65535, as in 127.0.0.1:4317."
            )
        return cls(match["ipv6"] or match["name"] or _LOOPBACK, int(match["port"]))

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"
