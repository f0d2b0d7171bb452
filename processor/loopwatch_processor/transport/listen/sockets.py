"""Addresses to listen on, and their sockets. If one cannot be bound, the error says what to do."""

import errno
import ipaddress
import logging
import re
import socket
import sys
from contextlib import ExitStack
from typing import NamedTuple

from loopwatch_core.config.endpoints import authority
from loopwatch_core.errors import UsageError

_LOOPBACK = "127.0.0.1"
_ADDRESS = re.compile(r"(?:(?:\[(?P<ipv6>[0-9a-fA-F.]*:[\w:.%]+)\]|(?P<name>[\w.-]*)):)?(?P<port>[0-9]{1,5})")


class ListenAddress(NamedTuple):
    """A host and a port to listen on."""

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
        return authority(self.host, self.port)


logger = logging.getLogger(__name__)

BACKLOG = 512
_WANTED_FILES = 10_240  # the most that macOS grants
_NOT_ON_THIS_MACHINE = (errno.EADDRNOTAVAIL, errno.EAFNOSUPPORT)
_FORWARD_SCHEMES = {"--grpc": "grpc", "--http": "http"}


def bind_sockets(address: ListenAddress, flag: str) -> list[socket.socket]:
    """A listening socket for each of the host's IP addresses, all on one port.

    Binding only the first would miss a program that holds the port in the other address family, and clients of
    `localhost` would reach it or us by chance.
    """
    _allow_many_files()
    sockets: list[socket.socket] = []
    with ExitStack() as on_failure:
        for ip in _resolve(address, flag):
            port = sockets[0].getsockname()[1] if sockets else address.port
            try:
                sockets.append(on_failure.enter_context(_bind(ip, port)))
            except OSError as error:
                if error.errno not in _NOT_ON_THIS_MACHINE:
                    raise _cannot_listen(address, flag, _advice(error, address, flag)) from error
                logger.debug("Not listening on %s: %s", ip, error)
        if not sockets:
            raise _cannot_listen(address, flag, "this machine has no such address. Use 127.0.0.1, or 0.0.0.0 for all.")
        on_failure.pop_all()
    return sockets


def is_loopback(address: ListenAddress, flag: str) -> bool:
    """Whether every IP address that the host stands for is a loopback address."""
    ips = map(ipaddress.ip_address, _resolve(address, flag))
    return all((getattr(ip, "ipv4_mapped", None) or ip).is_loopback for ip in ips)


def _allow_many_files() -> None:
    """The usual soft limit is 1,024, and connections that used it up would leave none for the journal."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = _WANTED_FILES if hard == resource.RLIM_INFINITY else min(hard, _WANTED_FILES)
        try:
            if 0 <= soft < wanted:
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
        except (OSError, ValueError) as error:
            logger.warning("Only %d files and connections can be open at once: %s", soft, error)


def _resolve(address: ListenAddress, flag: str) -> list[str]:
    if address.host.lower() == "localhost":
        return ["127.0.0.1", "::1"]  # many clients try both, whatever the hosts file says
    try:
        found = socket.getaddrinfo(address.host, None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError) as error:
        raise _cannot_listen(address, flag, "the host is unknown. Use 127.0.0.1, or 0.0.0.0 for all.") from error
    return list(dict.fromkeys(str(socket_address[0]) for *_, socket_address in found))


def _bind(ip: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in ip else socket.AF_INET
    both_families = ip == "::" and socket.has_dualstack_ipv6()
    return socket.create_server((ip, port), family=family, backlog=BACKLOG, dualstack_ipv6=both_families)


def _advice(error: OSError, address: ListenAddress, flag: str) -> str:
    if error.errno == errno.EACCES:
        return f"this user may not use that port. Choose one above 1023 with {flag}."
    if error.errno != errno.EADDRINUSE:
        return f"{error.strerror}. Choose another address with {flag}."
    elsewhere = ListenAddress(address.host, address.port + 10000 if address.port < 50000 else address.port - 10000)
    if flag not in _FORWARD_SCHEMES:
        return f"the port is taken. Stop the program that holds it, or listen elsewhere: {flag} {elsewhere}"
    holder = ListenAddress("localhost", address.port) if address.host in ("0.0.0.0", "::") else address
    return (
        "the port is taken. An OpenTelemetry Collector, Jaeger or another loopwatch often holds it. "
        f"Stop that, or listen elsewhere and pass spans on to it: {flag} {elsewhere} "
        f"--forward {_FORWARD_SCHEMES[flag]}://{holder}"
    )


def _cannot_listen(address: ListenAddress, flag: str, advice: str) -> UsageError:
    return UsageError(f"Cannot listen on {address} ({flag}): {advice}")
