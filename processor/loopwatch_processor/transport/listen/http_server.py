"""Serves a WSGI app in the background with cheroot, fitted to a bound socket and to many long-lived exporters.

This package replaces cheroot's reader, chunked decoder and TLS accept, which are not public. So pyproject.toml caps its
version: raise the cap only when the tests of the limits pass.
"""

import io
import logging
import math
import socket
import ssl
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from typing import Any
from weakref import WeakSet

from cheroot import server, wsgi
from cheroot.makefile import MakeFile

from loopwatch_processor.common import limits
from loopwatch_processor.transport.listen import tls
from loopwatch_processor.transport.listen.request_reader import MAX_HEAD_BYTES, ChunkedBody, RequestReader
from loopwatch_processor.transport.listen.sockets import BACKLOG, ListenAddress, bind_sockets
from loopwatch_processor.transport.listen.tls import Tls

# cheroot's stubs leave most methods untyped.
# mypy: allow-untyped-calls


logger = logging.getLogger(__name__)

WsgiApp = Callable[[dict[str, Any], Any], Iterable[bytes]]

MAX_CONNECTIONS = 2_000
MAX_SLOW_UPLOADS = 128
_IDLE_SECONDS = 30
_DISCARD_PIECE_BYTES = 256 << 10
_MAX_DISCARDED_PIECES = 1024
_NO_ENTRY = (b"401", b"403")
_LINGER_SECONDS = 1.0


class _Request(server.HTTPRequest):
    rfile: Any
    status: Any
    _body_is_unwanted = False

    def respond(self) -> None:
        super().respond()
        if self._body_is_unwanted:
            _linger(self.conn.socket)

    def send_headers(self) -> None:
        # A stranger must not keep a worker by sending slowly.
        is_turned_away = self.status.startswith(_NO_ENTRY) or self.conn.rfile.has_timed_out
        self._body_is_unwanted = is_turned_away and bool(self.chunked_read or self.rfile.remaining)
        # Any other client that is still sending would see a reset instead of the reply, and what the app left unread
        # would be taken for the next request.
        if self._body_is_unwanted or not self._discard_body():
            self.close_connection = True
        super().send_headers()

    def _discard_body(self) -> bool:
        if not self.chunked_read and self.rfile.remaining < 0:
            return False
        try:
            return any(not self.rfile.read(_DISCARD_PIECE_BYTES) for _ in range(_MAX_DISCARDED_PIECES))
        except (OSError, ValueError) as error:
            logger.debug("Closing a connection whose request is broken: %s", error)
            return False


class _Connection(server.HTTPConnection):
    """Until its headers are complete it waits in the selector, as an idle connection does."""

    RequestHandlerClass = _Request
    socket: Any
    rfile: Any

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._read_from(self.socket)

    def communicate(self) -> bool:
        """Whether to keep the connection."""
        try:
            return bool(super().communicate()) if self.rfile.gather_head() else True
        except OSError as error:
            logger.debug("Closing a connection whose headers did not arrive: %s", error)
            return False
        finally:
            self.server.slow_uploads.discard(threading.get_ident())

    def close(self) -> None:
        self.server.open_connections.discard(self)
        super().close()

    def _read_from(self, connection: Any) -> None:
        self.rfile.close()
        self.rfile = RequestReader(connection, self.server.admit_slow_upload)


class _TlsConnection(_Connection):
    """It waits there between the steps of its handshake too."""

    _is_ready = False

    def communicate(self) -> bool:
        try:
            return super().communicate() if self._is_ready else self._shake_hands()
        except OSError as error:
            logger.debug("Closing a connection whose TLS failed: %s", error)
            return False

    def _shake_hands(self) -> bool:
        if not isinstance(self.socket, ssl.SSLSocket):
            encrypted = tls.begin(self.socket, self.server.tls.context)
            if encrypted is None:
                _linger(self.socket)
                return False
            self.socket = encrypted
            self.wfile = MakeFile(encrypted, "wb")
            self._read_from(encrypted)
        self._is_ready = tls.advance(self.socket)
        return True


def _linger(connection: socket.socket) -> None:
    """Gives a refused client a moment to finish sending and read the reply, which closing now could reset."""
    deadline = time.monotonic() + _LINGER_SECONDS
    try:
        while (left := deadline - time.monotonic()) > 0:
            connection.settimeout(left)
            if not connection.recv(_DISCARD_PIECE_BYTES):
                return
    except OSError as error:
        logger.debug("Closing the connection of a refused client: %s", error)


class _Gateway(wsgi.Gateway_10):
    def __init__(self, request: _Request) -> None:
        if isinstance(request.conn, _TlsConnection):
            request.scheme = b"https"
        if request.chunked_read:
            request.rfile = io.BufferedReader(ChunkedBody(request.conn.rfile))
        super().__init__(request)


class CherootServer(wsgi.Server):
    keep_alive_conn_limit = 500
    max_request_header_size = MAX_HEAD_BYTES
    expiration_interval = 0.25  # also how long stop() takes to be noticed

    def __init__(self, listener: socket.socket, app: WsgiApp, threads: int, tls: Tls | None) -> None:
        super().__init__(
            listener.getsockname()[:2],
            app,
            numthreads=threads,
            server_name="loopwatch",
            request_queue_size=BACKLOG,
            timeout=_IDLE_SECONDS,
        )
        self.tls = tls
        self.open_connections: WeakSet[_Connection] = WeakSet()
        self.slow_uploads: set[int] = set()  # their workers' threads
        self._spare_workers = 0
        self._admitting = threading.Lock()
        self.ConnectionClass = _TlsConnection if tls else _Connection
        self.gateway = _Gateway
        self.listener = listener
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def bind(self, family: int, type: int, proto: int = 0) -> socket.socket:
        self.socket = self.listener
        return self.listener

    def process_conn(self, conn: Any) -> None:
        # A new connection waits in the selector until it speaks. Otherwise a few silent ones, such as a
        # browser's spare connections, would each hold a worker.
        if conn.last_used is not None:
            super().process_conn(conn)
        elif len(self.open_connections) < MAX_CONNECTIONS:
            self.open_connections.add(conn)
            self.put_conn(conn)
        else:
            limits.hit("connections")
            conn.close()

    def admit_slow_upload(self) -> bool:
        """On its worker's thread. Another worker takes that one's place, so that quick senders do not wait."""
        with self._admitting:
            if len(self.slow_uploads) >= MAX_SLOW_UPLOADS:
                return False
            self.slow_uploads.add(threading.get_ident())
            if len(self.slow_uploads) <= self._spare_workers:
                return True
            self._spare_workers += 1
        self.requests.grow(1)
        return True

    def error_log(self, msg: str = "", level: int = logging.INFO, traceback: bool = False) -> None:
        # Below ERROR, cheroot reports clients that hang up.
        logger.log(level if level >= logging.ERROR else logging.DEBUG, "%s", msg, exc_info=traceback)


_WIND_DOWN_SECONDS = 1.0


class HttpServer:
    """An HTTP server for one WSGI app.

    Binds at once, so that a taken port is reported before anything starts. `flag` is named in that report.
    """

    def __init__(
        self, address: ListenAddress, wsgi_app: WsgiApp, flag: str, threads: int, tls: Tls | None = None
    ) -> None:
        listeners = bind_sockets(address, flag)
        self.address = ListenAddress(address.host, listeners[0].getsockname()[1])
        self._servers = [CherootServer(listener, wsgi_app, threads, tls) for listener in listeners]

    def start(self) -> None:
        for each in self._servers:
            started: Future[None] = Future()
            threading.Thread(target=_serve, args=(each, started), name=f"http {self.address}", daemon=True).start()
            started.result()

    def stop(self, grace: float) -> None:
        """Stops listening, and gives requests in progress `grace` seconds to finish."""
        # On threads, because cheroot waits without limit for an app that is stuck.
        stoppers = [threading.Thread(target=_stop, args=(server, grace), daemon=True) for server in self._servers]
        for stopper in stoppers:
            stopper.start()
        for stopper in stoppers:
            stopper.join(grace + _WIND_DOWN_SECONDS)
            if stopper.is_alive():
                logger.warning("A request to %s is still running; not waiting for it.", self.address)


def _serve(server: CherootServer, started: Future[None]) -> None:
    try:
        server.prepare()  # here, so that its workers are daemons too and never keep a failing process alive
    except Exception as error:
        started.set_exception(error)
        return
    started.set_result(None)
    server.serve()


def _stop(server: CherootServer, grace: float) -> None:
    server.shutdown_timeout = math.ceil(grace)
    server.stop()
    server.listener.close()  # stop() does nothing if the server never started
