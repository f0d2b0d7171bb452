"""The HTTP side."""

import json
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.frameworks.model_server import bedrock, chat, gemini, messages, ollama, responses
from tests.frameworks.model_server.script import Turn

# By the end of the path. True where that, and not the body, asks for a stream.
_APIS = {
    "/v1/chat/completions": (chat, False),
    "/v1/responses": (responses, False),
    "/v1/messages": (messages, False),
    "/api/chat": (ollama, False),
    "/api/generate": (ollama, False),
    "/converse": (bedrock, False),
    "/converse-stream": (bedrock, True),
    ":generateContent": (gemini, False),
    ":streamGenerateContent": (gemini, True),
}


class ModelServer(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.origin = f"http://127.0.0.1:{self.server_port}"
        self.base_url = f"{self.origin}/v1"
        self._lock = threading.Lock()
        self.play([Turn("Hello.")])

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def play(self, turns):
        """Each request gets the next turn, and the last one is repeated. `requests` holds the bodies since."""
        self._turns, self.requests, self.paths = list(turns), [], []

    @property
    def sent_usage(self):
        """A stream of Chat Completions has no token counts, unless they are asked for."""
        request = self.requests[0]
        return not (self.paths[0].endswith("/completions") and request.get("stream")) or "stream_options" in request

    def next_turn(self, request, path):
        with self._lock:
            self.paths.append(path)
            self.requests.append(request)
            number = len(self.requests)
        turn = self._turns[min(number, len(self._turns)) - 1]
        calls = [replace(call, id=call.id or f"call_{number}_{index}") for index, call in enumerate(turn.calls)]
        return number, replace(turn, calls=calls)


class _Handler(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        path = self.path.partition("?")[0]
        api, streams = next((found for end, found in _APIS.items() if path.endswith(end)), (None, False))
        if api is None:
            self.send_error(404)
            return
        number, turn = self.server.next_turn(request, path)
        if turn.status != 200 or turn.finish == "error":
            self._send(turn.status, "application/json", json.dumps({"error": {"message": turn.text}}))
        elif streams or request.get("stream"):
            kind, frame = getattr(api, "FRAMING", ("text/event-stream", _as_event))
            self._send(200, kind, b"".join(map(frame, api.stream(request, number, turn))))
        else:
            self._send(200, "application/json", json.dumps(api.whole(request, number, turn)))

    def _send(self, status, content_type, content):
        body = content.encode() if isinstance(content, str) else content
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        if status == 403:  # where Bedrock names an error
            self.send_header("x-amzn-ErrorType", "AccessDeniedException")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        """Quiet."""


def _as_event(data):
    if isinstance(data, str):
        return f"data: {data}\n\n".encode()
    name = f"event: {data['type']}\n" if "type" in data else ""
    return f"{name}data: {json.dumps(data)}\n\n".encode()
