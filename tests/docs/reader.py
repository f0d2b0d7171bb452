"""Someone who follows a page from top to bottom, in a folder of their own.

Commands run as they are written, except that each address becomes that of a server which the test started on a free
loopback port, and each placeholder becomes a real value.
"""

import io
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import ExitStack, redirect_stderr, redirect_stdout
from pathlib import Path

import pytest
import trustme
import urllib3

from loopwatch_processor.cli import main
from loopwatch_processor.serve.child import ChildProcessor, clean_environment
from tests.docs.manual import ROOT, without_brackets
from tests.support.backends import FakeGrpcBackend, FakeHttpBackend
from tests.support.scripted_llm import scripted_llm
from tests.support.serving import eventually

# Commands that are not run, and why. test_names.py still checks what they name.
NOT_RUN = {
    r"docker|docker-compose": "needs a container engine; tests/deploy checks the files",
    r"helm|kubectl|\(?cd deploy/kubernetes": "needs a cluster; tests/deploy builds the chart and the overlays",
    r"otelcol": "needs Go; tests/stack builds the Collector and runs the file",
    r"pip install|python3? -m venv|(source|\.) \S+/activate": "tests/test_install.py installs the package",
    r"cd examples/tutorial": "its scene copies the files, since the reader edits them",
    r"uv (add|run)": "needs uv, and a project to install into",
    r"make|pytest": "CI runs these itself; the output of `make demo` is compared",
    r"python -m benchmarks": "takes minutes, and needs a quiet machine",
    r"python -m grafana +(#|$)": "rewrites files of the checkout; tests/deploy checks that they are current",
    r"python examples/closing_the_loop/walk.py": "test_whole_loop.py runs it",
    r"loopwatch drill .*--prometheus": "waits minutes for alerts; tests/processor/drill/test_deployed.py runs it",
}
PROGRAMS = {"loopwatch", "python", "curl", "export"}
# They start programs, or read their environment on import.
OWN_PROCESS = {"run", "drill", "doctor", "demo", "reflect", "breakers"}

READS_THE_STORE = re.compile(r"loopwatch (findings|chain|diff|quarantine|reflect|lessons|policy)\b")

_ASSIGNMENTS = r"(?:[A-Z_]+=\S* +)*"
_ADDRESS = re.compile(r"\b(?:localhost|[\w-]+(?:\.[\w-]+)+):(\d{2,5})\b")
_URL_HOST = re.compile(r"://(?:[^/@\s]*@)?([^/\s\"']+)")


class Reader:
    files = Path(__file__).parent / "files"

    def __init__(self, folder, world):
        self.folder, self.world = folder, world
        self.placeholders = {r"HOST:PORT": "localhost:4317", r"(?<=TOKEN=)\.\.\.": "$LOOPWATCH_TOKEN", r"\bN\b": "3"}
        self.environment = clean_environment() | {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "PYTHONPATH": str(ROOT),
            "CURL_HOME": str(folder),
            "HF_HUB_OFFLINE": "1",
            "HF_HOME": str(folder / "no-models"),
        }
        self.processor = self.block = None
        self.waits_for_findings = True  # after each run of a program; otherwise the page's scenes do the waiting
        self._cleanup = ExitStack()
        self._others = {}
        shutil.copytree(self.files, folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("__pycache__"))
        (folder / "examples").symlink_to(ROOT / "examples")
        (folder / ".curlrc").write_text('fail\nsilent\nshow-error\nnoproxy = "*"\n')
        world.furnish(folder)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._cleanup.close()

    def type(self, command):
        """What the command printed, with the addresses of the docs. It has to exit with 0."""
        command = without_brackets(command).replace(".venv/bin/", "")
        bare = re.sub(f"^{_ASSIGNMENTS}", "", command)
        if any(re.match(rf"(?:{pattern})(?!\w)", bare) for pattern in NOT_RUN):
            return None
        program, *arguments = shlex.split(bare, comments=True)
        assert program in PROGRAMS, f"`{program}` is neither in PROGRAMS nor in NOT_RUN"
        for placeholder, value in self.placeholders.items():
            command = re.sub(placeholder, value, command)
        if (program, *arguments[:1]) == ("loopwatch", "serve"):
            return self._serve(command)
        if READS_THE_STORE.match(bare) and not (self.folder / "loopwatch-data").exists():
            self.world.copy_the_demos_store(self.folder / "loopwatch-data")
        command = self._on_loopback(command)
        assert program != "curl" or "127.0.0.1:" in command, "curl has to name one of the processor's ports"
        if program == "export":
            self.environment = self._expand(command)[1]
            return ""
        is_plain = command.startswith("loopwatch ") and not re.search(r"[|<$]", command)
        if is_plain and arguments[0] not in OWN_PROCESS:
            return self._call(command)
        return self._shell(command)

    def python(self, code):
        (self.folder / "snippet.py").write_text(code, encoding="utf-8")
        return self._shell("python snippet.py", LOOPWATCH_ENDPOINT=self.address("4317"))

    def json(self, command):
        self.type(f"{command} --format json > answer.json")
        return json.loads((self.folder / "answer.json").read_bytes())

    def address(self, port):
        """Where the server is that the docs have on that port."""
        if port in ("14318", "14317", "8080"):
            if port not in self._others:
                self._others[port] = re.search(r"127\.0\.0\.1:\d+", self._start_other(port))[0]
            return self._others[port]
        if self.processor is None:
            self.processor = self.world.processor
            self.environment |= self.world.tokens
        ours = {"4317": self.processor.grpc, "4318": self.processor.http, "9464": self.processor.web}
        assert port in ours, f"the test has no server for port {port}"
        return ours[port].rpartition("/")[2]

    def _start_other(self, port):
        if port == "8080":
            return self._cleanup.enter_context(scripted_llm(lambda _: "yes"))[0]
        return self._cleanup.enter_context(FakeHttpBackend() if port == "14318" else FakeGrpcBackend()).url

    def _on_loopback(self, command):
        """No command is let through that names any other host."""
        command = _ADDRESS.sub(lambda found: self.address(found[1]), command)
        assert all(re.fullmatch(r"127\.0\.0\.1:\d+", host) for host in _URL_HOST.findall(command)), command
        return command

    def _expand(self, command):
        """The words of the command and its variables, as the shell sees them."""
        assignments = re.match(_ASSIGNMENTS, command)[0]
        words = "" if command.startswith("export") else command.removeprefix(assignments)
        show = "import json, os, sys; print(json.dumps([sys.argv[1:], dict(os.environ)]))"
        script = f"{'' if words else command}\n{assignments} python -I -S -c '{show}' {words}"
        return json.loads(subprocess.check_output(["bash", "-ec", script], env=self.environment, cwd=self.folder))

    def _serve(self, command):
        command = re.sub(r"(--(?:grpc|http|web) )\S+", r"\g<1>127.0.0.1:0", re.sub(r" &( +#.*)?$", "", command))
        command, on_postgres = re.subn(r"postgresql://\S+", "POSTGRES", command)
        command = self._on_loopback(command)
        if on_postgres:
            command = command.replace("POSTGRES", shlex.quote(self.world.new_postgres_database()))
        if "--tls-cert" in command:
            self._make_certificates()
        if self.processor not in (None, self.world.started_processor):
            self.processor.kill()
        words, environment = self._expand(command)
        shutil.rmtree(self.folder / "loopwatch-data", ignore_errors=True)
        self.processor = ChildProcessor(self.folder, *words[2:], environment=environment)
        self._cleanup.callback(self.processor.kill)
        return ""

    def _make_certificates(self):
        authority = trustme.CA()
        certificate = authority.issue_cert("127.0.0.1")
        authority.cert_pem.write_to_path(self.folder / "ca.pem")
        certificate.cert_chain_pems[0].write_to_path(self.folder / "cert.pem")
        certificate.private_key_pem.write_to_path(self.folder / "key.pem")

    def _call(self, command):
        """In this process, which is ten times quicker."""
        command, _, target = command.partition(" > ")
        output, errors = io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True), io.StringIO()
        with pytest.MonkeyPatch.context() as patch, redirect_stdout(output), redirect_stderr(errors):
            patch.chdir(self.folder)
            patch.setattr(os, "environ", dict(self.environment))
            try:
                status = main(shlex.split(command, comments=True)[1:])
            except SystemExit as exit:
                status = exit.code
        printed = output.buffer.getvalue().decode()
        assert status == 0, f"exit status {status}:\n{printed}{errors.getvalue()}"
        if target:
            (self.folder / target.split()[0]).write_text(printed, encoding="utf-8")
        return printed

    def _shell(self, command, **variables):
        environment = self.environment
        # What would go to the default port goes to the test's processor.
        reaches_processor = re.search(r"loopwatch (run|doctor|breakers)", command) and "=console" not in command
        if reaches_processor:
            variables["LOOPWATCH_ENDPOINT"] = self.address("4317")
        variables |= environment
        options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "timeout": 300}
        done = subprocess.run(["bash", "-o", "pipefail", "-c", command], cwd=self.folder, env=variables, **options)
        printed = done.stdout.decode()
        assert done.returncode == 0, f"exit status {done.returncode}:\n{printed}"
        is_own = self.processor is not self.world.started_processor
        if reaches_processor and "loopwatch run" in command and is_own and self.waits_for_findings:
            eventually(self._has_findings)
        return printed.replace(self.processor.grpc, "127.0.0.1:4317") if self.processor else printed

    @property
    def as_admin(self):
        """The headers for a processor that the page has started, which took any tokens that were exported by then."""
        token = self.environment.get("LOOPWATCH_ADMIN_TOKEN")
        return {"Authorization": f"Bearer {token}"} if token else {}

    def _has_findings(self):
        answer = urllib3.request("GET", f"{self.processor.web}/api/v1/findings", headers=self.as_admin, timeout=60)
        return answer.json()["items"]
