"""Serves a WSGI app in the background."""

import logging
import math
import threading
from concurrent.futures import Future

from loopwatch_processor.transport.listen.cheroot_server import CherootServer, WsgiApp
from loopwatch_processor.transport.listen.sockets import ListenAddress, bind_sockets
from loopwatch_processor.transport.listen.tls import Tls

logger = logging.getLogger(__name__)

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
        for server in self._servers:
            started: Future[None] = Future()
            threading.Thread(target=_serve, args=(server, started), name=f"http {self.address}", daemon=True).start()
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
