"""A webhook's receiver on loopback."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

SECRET = "s3cr3t-of-the-hook"


class Receiver(ThreadingHTTPServer):
    """It answers with each of `replies`, a status and its headers, and then with 200. `taken` has what got a 200."""

    def __init__(self, *replies):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.replies, self.requests, self.taken = list(replies), [], []
        self.url = f"http://127.0.0.1:{self.server_port}/hook/{SECRET}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    @property
    def events(self):
        return [body["event"] for body in self.taken]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status, headers = self.server.replies.pop(0) if self.server.replies else (200, {})
        self.server.requests.append((self.path, self.headers))
        if status == 200:
            self.server.taken.append(body)
        self.send_response(status)
        for name, value in {"Content-Length": "0", **headers}.items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *_):
        """Tests search the log for the secret."""
