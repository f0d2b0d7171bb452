"""Programs that tests need, and a real Prometheus and Alertmanager on free loopback ports."""

import json
import shutil
import subprocess
import tempfile
import time
from functools import cache
from pathlib import Path

import pytest
import urllib3

from tests.support.serving import IN_CI, free_port

TOOLS = Path(__file__).parents[2] / ".tools"
PATIENCE = 120

_OTHER_NAMES = {"alertmanager": ("prometheus-alertmanager",)}
# Newer releases give promtool a package of its own.
_DEBIAN = {
    "prometheus": ("prometheus",),
    "promtool": ("promtool", "prometheus"),
    "alertmanager": ("prometheus-alertmanager",),
    "amtool": ("prometheus-alertmanager",),
}
_CONDA = {
    "prometheus": "prometheus",
    "promtool": "prometheus",
    "docker-compose": "docker-compose",
    "redis-server": "redis-server",
    "kustomize": "kustomize",
    "helm": "kubernetes-helm",
}


def program(name):
    """Its path: from the PATH, from .tools/, or fetched into .tools/. Failing that, the test skips, or fails in CI."""
    path, problems = _find_or_fetch(name)
    if path is None:
        give_up = pytest.fail if IN_CI else pytest.skip
        give_up(f"needs `{name}` on the PATH, and could not fetch it: {'; '.join(problems) or 'no package is known'}")
    return path


def run_program(name, *arguments, timeout=600, **options):
    """The finished process, with its output as text."""
    command = [program(name), *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=timeout, **options)


@cache
def _find_or_fetch(name):
    sources = [(_fetch_from_debian, package) for package in _DEBIAN.get(name, ())]
    sources += [(_fetch_from_conda, _CONDA[name])] if name in _CONDA else []
    problems = []
    for fetch, package in sources:
        if _find(name):
            break
        try:
            fetch(package)
        except (OSError, subprocess.TimeoutExpired) as error:
            problems.append(str(error))
    return _find(name), problems


def _find(name):
    folders = [None, *TOOLS.glob("debian/usr/bin"), *TOOLS.glob("conda/*/bin")]
    paths = (shutil.which(alias, path=folder) for folder in folders for alias in (name, *_OTHER_NAMES.get(name, ())))
    return next(filter(None, paths), None)


def _fetch_from_debian(package):
    TOOLS.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        _call("apt-get", "download", package, cwd=folder)
        for archive in Path(folder).glob("*.deb"):
            _call("dpkg", "-x", archive, TOOLS / "debian")
    if package == "prometheus-alertmanager":
        # Debian's build will not start without its templates, and has no flag for their folder. So our copy gets a
        # relative path of the same length, which leads through the link that each server has in its own folder.
        binary, templates = TOOLS / "debian/usr/bin" / package, b"share/prometheus/alertmanager"
        binary.write_bytes(binary.read_bytes().replace(b"/usr/" + templates, b"usr//" + templates))


def _fetch_from_conda(package):
    _call("micromamba", "create", "--yes", "--prefix", TOOLS / "conda" / package, "--channel", "conda-forge", package)


def _call(*command, cwd=None):
    if not shutil.which(command[0]):
        raise OSError(f"there is no {command[0]}")
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=600)
    if done.returncode:
        raise OSError(f"{command[0]} failed: {' '.join(done.stderr.split())[-200:]}")


class _Server:
    """Keeps its data and its log in a folder of its own under `directory`."""

    def __init__(self, name, directory, config, *flags):
        executable = program(name)
        self.directory = Path(tempfile.mkdtemp(prefix=f"{name}-", dir=directory))
        (self.directory / "config.yml").write_text(json.dumps(config))
        (self.directory / "usr").symlink_to(TOOLS / "debian/usr")
        self.address = f"127.0.0.1:{free_port()}"
        self.url = f"http://{self.address}"
        command = executable, "--config.file=config.yml", f"--web.listen-address={self.address}", *flags
        with (self.directory / "log").open("wb") as log:
            self.process = subprocess.Popen(command, cwd=self.directory, stderr=log)
        try:
            self.wait_for(self._is_ready, f"{name} to start")
        except BaseException:
            self.stop()
            raise

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()

    def stop(self):
        self.process.kill()  # its data is thrown away, and an orderly stop takes seconds
        self.process.wait()

    def wait_for(self, condition, what):
        """The condition's first true value."""
        deadline = time.monotonic() + PATIENCE
        while not (result := condition()):
            if self.process.poll() is not None or time.monotonic() > deadline:
                pytest.fail(f"Waited in vain for {what}. The log:\n{(self.directory / 'log').read_text()[-3000:]}")
            time.sleep(0.1)
        return result

    def _is_ready(self):
        try:
            return urllib3.request("GET", f"{self.url}/-/ready", retries=False, timeout=PATIENCE).status == 200
        except urllib3.exceptions.HTTPError:
            return False


class Prometheus(_Server):
    """Scrapes the `targets`, which are URLs or host:port, as the job `loopwatch`, and keeps their exemplars.

    A `config` replaces all that.
    """

    def __init__(self, directory, *targets, rule_files=(), alertmanager=None, interval="500ms", config=None):
        def static(*addresses):
            return {"static_configs": [{"targets": [address.removeprefix("http://") for address in addresses]}]}

        config = config or {
            "global": {"scrape_interval": interval, "scrape_timeout": interval, "evaluation_interval": interval},
            "scrape_configs": [{"job_name": "loopwatch", "honor_labels": True, **static(*targets)}],
            "rule_files": [str(Path(file).resolve()) for file in rule_files],
            "alerting": {"alertmanagers": [static(alertmanager.address)] if alertmanager else []},
        }
        flags = "--storage.tsdb.path=tsdb", "--enable-feature=exemplar-storage", "--rules.alert.resend-delay=1s"
        super().__init__("prometheus", directory, config, *flags)

    def api(self, path, **fields):
        reply = urllib3.request("GET", f"{self.url}/api/v1/{path}", fields=fields, timeout=PATIENCE).json()
        assert reply["status"] == "success", (fields, reply)
        return reply["data"]

    def query(self, query):
        return self.api("query", query=query)["result"]

    def value(self, query):
        return next((float(row["value"][1]) for row in self.query(query)), None)

    def wait_until(self, query):
        """The query's first rows."""
        return self.wait_for(lambda: self.query(query), query)


class Alertmanager(_Server):
    """`config` is its configuration, as a dict."""

    def __init__(self, directory, config):
        super().__init__("alertmanager", directory, config, "--storage.path=data", "--cluster.listen-address=")

    def alerts(self):
        return urllib3.request("GET", f"{self.url}/api/v2/alerts", timeout=PATIENCE).json()

    def post(self, *label_sets):
        alerts = [{"labels": labels} for labels in label_sets]
        reply = urllib3.request("POST", f"{self.url}/api/v2/alerts", json=alerts, timeout=PATIENCE)
        assert reply.status == 200, reply.data
