"""What tools depend on, on loopback: an HTTP service, Redis and PostgreSQL. The last two start when first used."""

import json
import socket
import sqlite3
import subprocess
import tempfile
import threading
import time
from collections import Counter
from contextlib import ExitStack
from functools import cached_property
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from tests.support.programs import program

ORDER = {"id": "A17", "state": "shipped", "price": 12.5, "items": [{"name": "kettle"}]}
ERRORS_IN_A_BODY = {
    "slack": {"ok": False, "error": "channel_not_found"},
    "graphql": {"data": {"orders": None}, "errors": [{"message": "Something went wrong", "path": ["orders"]}]},
    "build": {"id": "B4", "errors": [{"message": "The linter timed out"}]},
}
SCHEMA = "CREATE TABLE orders (id TEXT PRIMARY KEY, state TEXT); INSERT INTO orders VALUES ('A17', 'shipped')"


class _Service(BaseHTTPRequestHandler):
    """The path's first part says how to answer: with that status, or in one of the ways named below."""

    def answer(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        way = self.path.split("?")[0].split("/")[1]
        self.server.asked[way] += 1
        if way == "hang":
            self.rfile.read(1)  # until the client gives up
            return
        if way in ("cut", "moved"):
            self.send_response(200 if way == "cut" else 307)
            self.send_header("Location", self.path.removeprefix("/moved"))
            self.send_header("Content-Length", "99" if way == "cut" else "0")
            self.end_headers()
            return
        status = int(way) if way.isdecimal() else 503 if way == "flaky" and self.server.asked[way] < 3 else 200
        bodies = {"page": "<html><h1>Back soon</h1></html>", "text": "The order has shipped.", "204": ""}
        bodies |= {way: json.dumps(body) for way, body in ERRORS_IN_A_BODY.items()}
        body = bodies.get(way, json.dumps(ORDER if status < 400 else {"code": 7})).encode()
        self.send_response(status)
        self.send_header("Content-Type", "text/html" if way in bodies else "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body if self.command != "HEAD" else b"")

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = answer

    def log_message(self, *_):
        pass


class Dependencies(ExitStack):
    def __enter__(self):
        self._service = self.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), _Service))
        threading.Thread(target=self._service.serve_forever, args=(0.05,), daemon=True).start()
        self.callback(self._service.shutdown)
        closed = self.enter_context(socket.socket())  # bound, so that nobody else gets the port, and not listening
        closed.bind(("127.0.0.1", 0))
        self.closed_port = closed.getsockname()[1]
        self.url, self.down = (f"http://127.0.0.1:{port}" for port in (self._service.server_port, self.closed_port))
        self.redis_down = redis.Redis("127.0.0.1", self.closed_port, retry=Retry(NoBackoff(), 0))
        self.postgres_down = f"postgresql://loopwatch@127.0.0.1:{self.closed_port}/shop"
        self.sqlite = None
        return self

    def reset(self):
        self._service.asked = Counter()
        self.sqlite = sqlite3.connect(":memory:", check_same_thread=False)
        self.callback(self.sqlite.close)
        self.sqlite.executescript(SCHEMA)
        if "redis" in vars(self):
            self.redis.flushall()

    @cached_property
    def redis_socket(self):
        folder = self.enter_context(tempfile.TemporaryDirectory())
        path = f"{folder}/redis"
        command = [program("redis-server"), "--port", "0", "--unixsocket", path, "--save", ""]
        self.callback(self.enter_context(subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)).terminate)
        for _ in range(6000):
            with socket.socket(socket.AF_UNIX) as probe:
                if probe.connect_ex(path) == 0:
                    return path
            time.sleep(0.01)
        raise TimeoutError("Redis did not start")

    @cached_property
    def redis(self):
        return self.enter_context(redis.Redis(unix_socket_path=self.redis_socket, decode_responses=True))

    @cached_property
    def postgres(self):
        """Its URL."""
        import psycopg

        from tests.support.postgres import Postgres

        url = self.enter_context(Postgres()).new_database()
        with psycopg.connect(url) as connection:
            connection.execute(SCHEMA)
        return url

    def start_for(self, function):
        """Starts the servers that a program names, so that their start is no part of its call."""
        for name in {"redis", "redis_socket", "postgres"}.intersection(function.__code__.co_names):
            getattr(self, name)
