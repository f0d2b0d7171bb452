"""Listening on the network: addresses, sockets and the HTTP server."""

from loopwatch_processor.transport.listen.http_server import HttpServer, WsgiApp
from loopwatch_processor.transport.listen.protection import Protection, protect
from loopwatch_processor.transport.listen.sockets import ListenAddress
from loopwatch_processor.transport.listen.tls import Tls

__all__ = ["HttpServer", "ListenAddress", "Protection", "Tls", "WsgiApp", "protect"]
