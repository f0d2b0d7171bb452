"""What the tutorial's agent talks to: an order service on a loopback port, and a scripted model.

With RETIRE_V1=1, the service answers 503 under /v1, and works only under /v2.
"""

import json
import os
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult


class Orders(BaseHTTPRequestHandler):
    def do_GET(self):
        if os.environ.get("RETIRE_V1") and self.path.startswith("/v1/"):
            self.send_error(503)
            return
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"id": self.path.rpartition("/")[2], "state": "in the warehouse"}).encode())

    def log_message(self, *_):
        pass


class ScriptedModel(BaseChatModel):
    """Looks the order up. It admits an error that it is shown, and guesses when it is shown nothing."""

    _llm_type = "scripted"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, *_, **options):
        last = messages[-1]
        if not isinstance(last, ToolMessage):
            call = {"id": "call_1", "name": "get_order", "args": {"order_id": last.text.split()[-1]}}
            reply = AIMessage("", tool_calls=[call])
        elif last.status == "error" or "error" in last.text:
            reply = AIMessage("I could not look up your order. Please try again later.")
        else:
            reply = AIMessage(f"Your order is {(json.loads(last.text) or {}).get('state', 'on its way')}.")
        return ChatResult(generations=[ChatGeneration(message=reply)])


_server = HTTPServer(("127.0.0.1", 0), Orders)
threading.Thread(target=_server.serve_forever, daemon=True).start()
ORDER_SERVICE = f"http://127.0.0.1:{_server.server_port}"
