"""cheroot, fitted to a socket that is already bound and to many long-lived exporters."""

# cheroot's stubs leave most methods untyped.
# mypy: allow-untyped-calls

import io
import logging
import socket
from collections.abc import Callable, Iterable
from typing import Any

from cheroot import server, wsgi

from loopwatch_processor.listen.chunked import ChunkedBody
from loopwatch_processor.listen.sockets import BACKLOG

logger = logging.getLogger(__name__)

WsgiApp = Callable[[dict[str, Any], Any], Iterable[bytes]]

_IDLE_SECONDS = 30
_DISCARD_PIECE_BYTES = 256 << 10
_MAX_DISCARDED_PIECES = 1024


class _Request(server.HTTPRequest):
    rfile: Any

    def send_headers(self) -> None:
        # A client that is still sending would see a reset instead of the reply, and what the app left unread
        # would be taken for the next request.
        if not self._discard_body():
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
    RequestHandlerClass = _Request


class _Gateway(wsgi.Gateway_10):
    def __init__(self, request: _Request) -> None:
        if request.chunked_read:
            request.rfile = io.BufferedReader(ChunkedBody(request.conn.rfile))
        super().__init__(request)


class CherootServer(wsgi.Server):
    ConnectionClass = _Connection
    keep_alive_conn_limit = 500
    max_request_header_size = 64 << 10
    expiration_interval = 0.25  # also how long stop() takes to be noticed

    def __init__(self, listener: socket.socket, app: WsgiApp, threads: int) -> None:
        super().__init__(
            listener.getsockname()[:2],
            app,
            numthreads=threads,
            server_name="loopwatch",
            request_queue_size=BACKLOG,
            timeout=_IDLE_SECONDS,
        )
        self.gateway = _Gateway
        self.listener = listener
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def bind(self, family: int, type: int, proto: int = 0) -> socket.socket:
        self.socket = self.listener
        return self.listener

    def process_conn(self, conn: Any) -> None:
        # A new connection waits in the selector until it speaks. Otherwise a few silent ones, such as a
        # browser's spare connections, would each hold a worker.
        if conn.last_used is None:
            self.put_conn(conn)
        else:
            super().process_conn(conn)

    def error_log(self, msg: str = "", level: int = logging.INFO, traceback: bool = False) -> None:
        # Below ERROR, cheroot reports clients that hang up.
        logger.log(level if level >= logging.ERROR else logging.DEBUG, "%s", msg, exc_info=traceback)
