"""The certificate that every port presents, and a TLS handshake in steps that never wait for the client.

cheroot's own adapter shakes hands on the thread that accepts, so one silent client would stall the port.
"""

import re
import socket
import ssl
from pathlib import Path
from typing import Final

from loopwatch_core.errors import UsageError

_CERTIFICATE: Final = re.compile(rb"-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----")
_KEY: Final = re.compile(rb"-----BEGIN ([A-Z ]*PRIVATE KEY)-----(?:[^-]|-[^-])+-----END \1-----")


class Tls:
    """Loads the files at once, and raises UsageError if they are bad: gRPC would only fail each handshake later."""

    def __init__(self, cert_file: str, key_file: str | None = None) -> None:
        key_file = key_file or cert_file  # one file may hold both
        certificates = _certificates_in(cert_file)
        self.key_and_chain = _key_in(key_file), certificates
        self.context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.context.minimum_version = ssl.TLSVersion.TLSv1_2
        try:
            self.context.load_cert_chain(Path(cert_file).expanduser(), Path(key_file).expanduser(), password="")
        except ssl.SSLError as error:
            if error.reason in ("KEY_VALUES_MISMATCH", "KEY_TYPE_MISMATCH", "NO_CERTIFICATE_ASSIGNED"):
                raise UsageError(
                    f"The key in {key_file} does not belong to the first certificate in {cert_file}."
                ) from error
            raise UsageError(
                f"Cannot use {cert_file} and {key_file} for TLS: {error.reason or 'damaged PEM'}."
            ) from error

    def adopt(self, other: "Tls") -> None:
        """New connections get its certificate, and open ones go on."""
        self.key_and_chain, self.context = other.key_and_chain, other.context


def load_tls(cert_file: str | None, key_file: str | None) -> Tls | None:
    if key_file and not cert_file:
        raise UsageError("--tls-key needs --tls-cert too.")
    return Tls(cert_file, key_file) if cert_file else None


def _certificates_in(path: str) -> bytes:
    found = _CERTIFICATE.findall(_read(path, "--tls-cert"))
    if not found:
        raise UsageError(f"{path} (--tls-cert) holds no certificate in PEM, which starts -----BEGIN CERTIFICATE-----.")
    return b"\n".join(found) + b"\n"


def _key_in(path: str) -> bytes:
    found = _KEY.search(_read(path, "--tls-key"))
    if not found:
        raise UsageError(f"{path} holds no private key in PEM. Name the key's file with --tls-key.")
    if b"ENCRYPTED" in found[0]:
        raise UsageError(f"The key in {path} has a passphrase. Remove it: openssl pkey -in {path} -out plain.key")
    return found[0] + b"\n"


def _read(path: str, flag: str) -> bytes:
    if "-----BEGIN" in path:  # not echoed: it may be the key
        raise UsageError(f"{flag} takes the name of a file, not its content.")
    try:
        return Path(path).expanduser().read_bytes()
    except OSError as error:
        raise UsageError(f"Cannot read {path} ({flag}): {error.strerror}.") from error


_TLS_RECORD: Final = b"\x16"
_ONLY_HTTPS: Final = b"This port uses TLS. Write the URL with https://.\n"
_BAD_REQUEST: Final = (
    b"HTTP/1.1 400 Bad Request\r\nContent-Type: text/plain\r\nConnection: close\r\nContent-Length: %d\r\n\r\n%s"
    % (len(_ONLY_HTTPS), _ONLY_HTTPS)
)


def begin(plain: socket.socket, context: ssl.SSLContext) -> ssl.SSLSocket | None:
    """For a client that has spoken. One that does not speak TLS is told so, and gives None."""
    first = plain.recv(1, socket.MSG_PEEK)
    if first == _TLS_RECORD:
        return context.wrap_socket(plain, server_side=True, do_handshake_on_connect=False)
    if first:
        plain.sendall(_BAD_REQUEST)
    return None


def advance(connection: ssl.SSLSocket) -> bool:
    """True when it is complete, and False if the client has more to say first. Raises OSError if it fails."""
    timeout = connection.gettimeout()
    connection.setblocking(False)
    try:
        connection.do_handshake()
    except ssl.SSLWantReadError:
        return False
    except ssl.SSLWantWriteError:  # a certificate chain that is larger than the socket's buffer
        connection.settimeout(timeout)
        connection.do_handshake()
    finally:
        connection.settimeout(timeout)
    return True
