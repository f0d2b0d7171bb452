"""The image and the Compose stack, held against the product."""

import json
import os
import re
import subprocess
import sys
from importlib.metadata import metadata
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import yaml

from loopwatch_processor.serve.child import ChildProcessor, clean_environment
from tests.deploy import image
from tests.deploy.dashboards import VARIABLES
from tests.deploy.image import DEPLOY, ROOT
from tests.stack import build
from tests.support.guarded import Certificates
from tests.support.programs import run_program
from tests.support.serving import eventually, free_port


def configured(*flags, **environment):
    command = "-f", DEPLOY / "compose" / "compose.yaml", *flags, "config", "--format", "json"
    done = run_program("docker-compose", *command, env=clean_environment() | environment)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)["services"]


@pytest.fixture(scope="module")
def services():
    return configured("--profile", "demo")


def mounts(service):
    return {each["target"]: Path(each["source"]) for each in service.get("volumes", ()) if each["type"] == "bind"}


def mounted(service, path):
    return yaml.safe_load(mounts(service)[path].read_text())


def settings_of(service):
    files = {target: source.read_text() for target, source in mounts(service).items()}
    return image.settings_of(service["command"], service["environment"], files)


def published(service):
    return {int(port["published"]) for port in service["ports"]}


def test_the_demo_runs_only_as_a_profile(services):
    assert configured().keys() == {"processor", "prometheus", "alertmanager", "grafana", "jaeger"}
    assert (
        settings_of(services["demo"]).endpoint
        == f"processor:{image.ports_of(settings_of(services['processor']))['grpc']}"
    )


def test_ports_are_published_on_loopback_only(services):
    assert {port["host_ip"] for service in services.values() for port in service.get("ports", ())} == {"127.0.0.1"}


def test_images_are_pinned(services):
    images = [service["image"] for service in services.values() if "build" not in service]
    assert [each for each in (*images, image.instructions("FROM")[0].split()[0]) if not image.is_pinned(each)] == []


def test_the_pinned_versions_are_those_that_the_stack_test_runs(services):
    values = yaml.safe_load((DEPLOY / "helm/loopwatch/values.yaml").read_text())
    pinned = {services[name]["image"] for name in ("prometheus", "alertmanager", "jaeger")}
    assert pinned | {values["scaleOut"]["collector"]["image"]} == build.IMAGES


def test_mounted_files_exist(services):
    assert [path for service in services.values() for path in mounts(service).values() if not path.exists()] == []


def test_the_processor_takes_its_settings_and_listens_where_it_is_published(services):
    processor = services["processor"]
    settings = settings_of(processor)
    ports = set(image.ports_of(settings).values())
    assert (
        ports
        == {port["target"] for port in processor["ports"]}
        == set(map(int, image.instructions("EXPOSE")[0].split()))
    )
    assert (settings.insecure, settings.token, settings.mark_silent_errors) == (True, None, True)
    assert settings.data in {each["target"] for each in processor["volumes"] if each["type"] == "volume"}
    assert urlsplit(settings.forward).hostname in services
    assert urlsplit(settings.trace_url).port in published(services["jaeger"])


def test_tokens_reach_the_processor_and_only_the_agents_reaches_the_demo():
    services = configured("--profile", "demo", LOOPWATCH_TOKEN="agent", LOOPWATCH_ADMIN_TOKEN="admin")
    tokens = [(each.token, each.admin_token) for each in map(settings_of, (services["processor"], services["demo"]))]
    assert tokens == [("agent", "admin"), ("agent", None)]


def test_prometheus_finds_its_rules_the_processor_and_alertmanager(services):
    prometheus = services["prometheus"]
    path = Path(prometheus["command"][0].removeprefix("--config.file="))
    config = mounted(prometheus, str(path))
    assert {str(path.parent / name) for name in config["rule_files"]} <= mounts(prometheus).keys()
    (job,), (alerting,) = config["scrape_configs"], config["alerting"]["alertmanagers"]
    for each, name in ((job, "processor"), (alerting, "alertmanager")):
        assert each["static_configs"][0]["targets"] == [f"{name}:{services[name]['ports'][-1]['target']}"]
    assert "--enable-feature=exemplar-storage" in prometheus["command"]
    assert services["alertmanager"]["command"][0].removeprefix("--config.file=") in mounts(services["alertmanager"])


def test_grafana_finds_the_dashboards_and_links_to_what_is_published(services):
    grafana, folder = services["grafana"], "/etc/grafana/provisioning"
    (provider,) = mounted(grafana, f"{folder}/dashboards/loopwatch.yaml")["providers"]
    home = Path(grafana["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"])
    assert (mounts(grafana)[provider["options"]["path"]] / home.relative_to(provider["options"]["path"])).is_file()
    (source,) = mounted(grafana, f"{folder}/datasources/loopwatch.yaml")["datasources"]
    assert source["url"] == f"http://prometheus:{services['prometheus']['ports'][0]['target']}"
    scraping = mounted(services["prometheus"], "/etc/prometheus/prometheus.yml")["global"]
    assert source["jsonData"]["timeInterval"] == scraping["scrape_interval"]
    trace_url, page = settings_of(services["processor"]).trace_url, VARIABLES["page"]["query"]
    assert [(link["name"], link["url"]) for link in source["jsonData"]["exemplarTraceIdDestinations"]] == [
        ("trace_id", url.format(trace_id="$${__value.raw}")) for url in (trace_url, page + "/chains/{trace_id}")
    ]
    assert urlsplit(page).port in published(services["processor"])


def test_the_image_is_built_from_all_that_the_package_needs_and_is_not_root(services):
    kept = set(re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.MULTILINE))
    packaging = (ROOT / "pyproject.toml").read_text()
    assert set(re.findall(r'^ +"(\w+)/loopwatch\w*",$', packaging, re.MULTILINE)) < kept
    assert [path for path in kept if not (ROOT / path).exists()] == []
    extras = image.instructions("ARG")[0].removeprefix("EXTRAS="), services["demo"]["build"]["args"]["EXTRAS"]
    assert set(extras) <= set(metadata("loopwatch").get_all("Provides-Extra"))
    assert re.fullmatch(r"[1-9]\d*:[1-9]\d*", image.instructions("USER")[-1])


@pytest.mark.parametrize("has_tls", [False, True])
def test_the_health_check_passes_only_while_the_processor_runs(tmp_path, has_tls):
    environment = {"LOOPWATCH_WEB": f"127.0.0.1:{free_port()}"}
    if has_tls:
        certificates = Certificates(tmp_path, "loopwatch.example")
        environment |= {"LOOPWATCH_TLS_CERT": certificates.cert, "LOOPWATCH_TLS_KEY": certificates.key}
    assert image.HEALTH_CHECK == ["python", image.HEALTH_SCRIPT]

    def check():
        command = sys.executable, DEPLOY / "health.py"
        return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, timeout=120)

    with ChildProcessor(tmp_path, "--web", environment["LOOPWATCH_WEB"], environment=environment):
        eventually(lambda: check().returncode == 0)
    failed = check()
    assert (failed.returncode, failed.stderr.count("\n")) == (1, 1)
