"""Writes results.jsonl by running the commands and libraries: `.venv-frameworks/bin/python -m tests.corpus.record`."""

import contextlib
import json
import os
import re
import socket
import subprocess
import sys
import tempfile
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from tests.corpus import commands, libraries
from tests.corpus.score import CORPUS

_GIT = {f"GIT_{who}_{what}": "agent" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")}


def shell_results(port, closed_port):
    """Each output as a terminal shows it, every other one with a prompt, and again beside its exit code."""
    path = f"{Path(sys.executable).parent}:{os.defpath}"
    environment = {"PATH": path, "PORT": str(port), "CLOSED_PORT": str(closed_port), "LC_ALL": "C", **_GIT}

    def run(command, errors):
        return subprocess.run(
            ["bash", "-c", command], stdout=subprocess.PIPE, stderr=errors, text=True, env=environment, check=False
        )

    run(commands.SET_UP, None).check_returncode()
    for label, lines in commands.COMMANDS.items():
        for number, command in enumerate(map(str.strip, lines.strip().splitlines())):
            shown, done = run(command, subprocess.STDOUT), run(command, subprocess.PIPE)
            assert label != "failed" or done.returncode, command
            yield label, "bash", shown.stdout + "agent@box:/project$ " * (number % 2)
            if label != "empty":
                yield (
                    label,
                    "bash",
                    json.dumps({"exit_code": done.returncode, "stdout": done.stdout, "stderr": done.stderr}),
                )


def record(folder):
    for name, content in commands.FILES.items():
        Path(name).write_text(content)
    with ThreadingHTTPServer(("127.0.0.1", 0), SimpleHTTPRequestHandler) as server, socket.socket() as closed:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        closed.bind(("127.0.0.1", 0))  # it never listens, so it refuses
        port, closed_port = server.server_address[1], closed.getsockname()[1]
        served = f"http://127.0.0.1:{port}/"
        sources = {
            "shell": shell_results(port, closed_port),
            "exception": libraries.exceptions(served, closed_port),
            "web": libraries.web_apis(served),
            "page": libraries.error_pages(),
            "sdk": libraries.sdk_errors(served, closed_port),
            "table": libraries.tables(),
            "document": libraries.documents(),
            "store": libraries.stores(),
            "mcp": libraries.mcp_results(),
        }
        for source, results in sources.items():
            for label, tool, result in results:
                result = result.replace(folder, "/project").replace(sys.executable, "python")
                result = result.replace(str(port), "8000").replace(str(closed_port), "8001")
                result = re.sub(r"/[\w/.-]{1,200}/lib/python|/tmp/cc\w{6}", "/usr/lib/python", result)
                yield {"source": source, "label": label, "tool": tool, "result": result[:4000]}
        server.shutdown()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as project, contextlib.chdir(project):
        rows = [json.dumps(row, ensure_ascii=False) + "\n" for row in record(project)]
    CORPUS.write_text("".join(dict.fromkeys(rows)), encoding="utf-8")
