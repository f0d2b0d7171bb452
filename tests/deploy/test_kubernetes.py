"""The Helm chart and the manifests that are generated from it, held against the product."""

import json
import re
from functools import cache
from importlib.metadata import version

import pytest
import urllib3
import yaml

from deploy.kubernetes.__main__ import CHART, manifests
from loopwatch_core.config import seconds
from loopwatch_processor.serve.child import ChildProcessor
from loopwatch_processor.serve.shutdown import LAST_SCRAPE_WITHIN
from loopwatch_processor.transport.listen import protect
from tests.deploy import image
from tests.deploy.image import DEPLOY, ROOT
from tests.support.programs import PATIENCE, program, run_program

COMMANDS = {
    "base": ("helm", "template", "loopwatch", CHART),
    "scale-out": ("helm", "template", "loopwatch", CHART, "--set=scaleOut.enabled=true"),
    "kustomize base": ("kustomize", "build", DEPLOY / "kubernetes/base"),
    "kustomize scale-out": ("kustomize", "build", DEPLOY / "kubernetes/scale-out"),
}
each_variant = pytest.mark.parametrize("variant", COMMANDS)


def objects(*command):
    done = run_program(*command)
    assert done.returncode == 0, done.stderr
    return {(each["kind"], each["metadata"]["name"]): each for each in yaml.load_all(done.stdout, yaml.CSafeLoader)}


@cache
def built(variant):
    return objects(*COMMANDS[variant])


def of_kind(variant, *kinds):
    return {name: each for (kind, name), each in built(variant).items() if kind in kinds}


def pods(variant):
    return {name: each["spec"]["template"] for name, each in of_kind(variant, "StatefulSet", "Deployment").items()}


def container(variant, name):
    (only,) = pods(variant)[name]["spec"]["containers"]
    return only


def selected(variant, labels):
    return [name for name, pod in pods(variant).items() if labels.items() <= pod["metadata"]["labels"].items()]


def environment_of(container):
    """A value from elsewhere is its key's name. As in Kubernetes, $(NAME) sees only earlier variables."""
    values = {}
    for each in container["env"]:
        text = each.get("value") or each["valueFrom"].get("secretKeyRef", {}).get("key", "pod")
        values[each["name"]] = re.sub(r"\$\((\w+)\)", lambda found: values[found[1]], text)
    return values


def files_of(variant, name):
    maps = {
        each["name"]: each["configMap"]["name"]
        for each in pods(variant)[name]["spec"]["volumes"]
        if "configMap" in each
    }
    return {
        f"{mount['mountPath']}/{file}": text
        for mount in container(variant, name)["volumeMounts"]
        if mount["name"] in maps
        for file, text in built(variant)["ConfigMap", maps[mount["name"]]]["data"].items()
    }


def settings_of(variant):
    processor = container(variant, "loopwatch")
    return image.settings_of(processor["args"], environment_of(processor), files_of(variant, "loopwatch"))


def ports_of(container):
    return {port["name"]: port["containerPort"] for port in container["ports"]}


@each_variant
def test_the_processor_takes_its_settings_and_has_its_ports_and_its_volume(variant):
    settings, processor = settings_of(variant), container(variant, "loopwatch")
    assert processor["image"] == f"loopwatch:{version('loopwatch')}"
    assert (settings.token, settings.admin_token, settings.insecure) == ("token", "admin-token", False)
    assert not protect(settings).access.is_open
    assert list(ports_of(processor).values()) == list(image.ports_of(settings).values())
    (claim,) = built(variant)["StatefulSet", "loopwatch"]["spec"]["volumeClaimTemplates"]
    assert {"name": claim["metadata"]["name"], "mountPath": settings.data} in processor["volumeMounts"]
    size = int(claim["spec"]["resources"]["requests"]["storage"].removesuffix("Gi")) << 30
    assert settings.journal_size + settings.store_size < size
    user = pods(variant)["loopwatch"]["spec"]["securityContext"]
    assert image.instructions("USER") == [f"{user['runAsUser']}:{user['fsGroup']}"]


def test_probes_and_scrapes_are_answered_without_a_token_at_a_pods_address(tmp_path):
    processor = container("base", "loopwatch")
    (scrape,) = built("base")["ServiceMonitor", "loopwatch"]["spec"]["endpoints"]
    requests = [scrape, *(processor[f"{kind}Probe"]["httpGet"] for kind in ("startup", "liveness", "readiness"))]
    assert {request["port"] for request in requests} == {"web"}
    with ChildProcessor(tmp_path, environment=environment_of(processor)) as running:
        for request in requests:
            url, headers = running.web + request["path"], {"Host": "10.1.2.3:9464"}
            assert urllib3.request("GET", url, headers=headers, timeout=PATIENCE).status == 200, url


@each_variant
def test_every_pod_is_confined_pinned_and_probed(variant):
    for name, pod in pods(variant).items():
        only = container(variant, name)
        assert pod["spec"]["securityContext"]["runAsNonRoot"], name
        assert only["securityContext"] == {
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
        }
        assert image.is_pinned(only["image"])
        assert {"requests", "limits"} == only["resources"].keys()
        assert "readinessProbe" in only


@each_variant
def test_every_service_reaches_ports_of_one_workload(variant):
    services = of_kind(variant, "Service")
    for name, service in services.items():
        (workload,) = selected(variant, service["spec"]["selector"])
        for port in service["spec"]["ports"]:
            assert ports_of(container(variant, workload))[port["targetPort"]] == port["port"], name
    for each in of_kind(variant, "StatefulSet").values():
        assert services[each["spec"]["serviceName"]]["spec"]["clusterIP"] == "None"


@each_variant
def test_each_replica_is_scraped_once_and_within_its_warmup(variant):
    monitor = built(variant)["ServiceMonitor", "loopwatch"]["spec"]
    wanted, (endpoint,) = monitor["selector"]["matchLabels"].items(), monitor["endpoints"]
    (service,) = (each for each in of_kind(variant, "Service").values() if wanted <= each["metadata"]["labels"].items())
    assert selected(variant, service["spec"]["selector"]) == ["loopwatch"]
    assert endpoint["honorLabels"]
    assert 2 * seconds(endpoint["interval"]) <= settings_of(variant).warmup
    assert ("PrometheusRule", "loopwatch") in built(variant)


def test_the_docs_create_every_key_of_the_secret():
    references = (
        each.get("valueFrom", {}) for name in pods("scale-out") for each in container("scale-out", name)["env"]
    )
    keys = {each["secretKeyRef"]["key"] for each in references if "secretKeyRef" in each}
    assert keys == set(re.findall(r"--from-literal=([\w-]+)=", (ROOT / "docs" / "deployment.md").read_text()))


@pytest.mark.parametrize("variant", ["scale-out", "kustomize scale-out"])
def test_replicas_share_the_database(variant):
    database = environment_of(container(variant, "loopwatch-postgres"))
    user, password = database["POSTGRES_USER"], database["POSTGRES_PASSWORD"]
    assert settings_of(variant).database_url == f"postgresql://{user}:{password}@loopwatch-postgres:5432/{user}"
    assert ("Service", "loopwatch-postgres") in built("scale-out")
    assert built("base")["StatefulSet", "loopwatch"]["spec"]["replicas"] == 1


def test_only_a_replica_of_many_drains_and_it_has_the_time():
    settings = settings_of("scale-out")
    assert (settings.drain, settings_of("base").drain) == (True, False)
    command, pause = container("scale-out", "loopwatch")["lifecycle"]["preStop"]["exec"]["command"]
    base, scaled = (pods(each)["loopwatch"]["spec"]["terminationGracePeriodSeconds"] for each in ("base", "scale-out"))
    assert command == "sleep"
    assert scaled >= int(pause) + LAST_SCRAPE_WITHIN * settings.warmup + base


def test_the_collector_routes_spans_and_logs_by_trace_id_to_ready_replicas():
    collector = container("scale-out", "loopwatch-collector")
    text = files_of("scale-out", "loopwatch-collector")[collector["args"][0].removeprefix("--config=")]
    config = yaml.safe_load(re.sub(r"\$\{env:(\w+)\}", lambda found: environment_of(collector)[found[1]], text))
    for signal in ("traces", "logs"):
        pipeline = config["service"]["pipelines"][signal]
        assert pipeline["exporters"] == ["load_balancing"]
        assert all(set(names) <= config[part].keys() for part, names in pipeline.items())
    exporter = config["exporters"]["load_balancing"]
    assert exporter["routing_key"] == "traceID"
    assert (
        protect(settings_of("scale-out")).access.role_of(exporter["protocol"]["otlp"]["headers"]["authorization"])
        == "agent"
    )
    ring = built("scale-out")["Service", exporter["resolver"]["dns"]["hostname"]]["spec"]
    assert (ring["clusterIP"], ring.get("publishNotReadyAddresses")) == ("None", None)
    assert selected("scale-out", ring["selector"]) == ["loopwatch"]
    assert int(exporter["resolver"]["dns"]["port"]) == image.ports_of(settings_of("scale-out"))["grpc"]
    receivers = list(config["receivers"]["otlp"]["protocols"].values())
    assert {each["auth"]["authenticator"] for each in receivers} < set(config["service"]["extensions"])
    listeners = *receivers, config["extensions"]["health_check"]
    assert [each["endpoint"] for each in listeners] == [f"pod:{port}" for port in ports_of(collector).values()]


def test_the_file_for_an_existing_collector_only_adds_and_samples_nothing():
    config = yaml.safe_load((DEPLOY / "collector" / "beside.yaml").read_text())
    pipeline = {"receivers": ["otlp"], "exporters": list(config["exporters"])}
    assert config["service"] == {"pipelines": {"traces/loopwatch": pipeline, "logs/loopwatch": pipeline}}
    assert config.keys() == {"exporters", "service"}


def test_the_generated_manifests_are_current():
    stale = [path.name for path, text in manifests(program("helm")).items() if path.read_text() != text]
    assert not stale, "run: python -m deploy.kubernetes"


def test_the_chart_carries_the_rules_and_the_dashboards_unchanged():
    rules = yaml.load((DEPLOY / "prometheus/rules.yml").read_bytes(), yaml.CSafeLoader)
    assert built("base")["PrometheusRule", "loopwatch"]["spec"] == rules
    maps = [each for each in of_kind("base", "ConfigMap").values() if "grafana_dashboard" in each["metadata"]["labels"]]
    shipped = {name: json.loads(text) for each in maps for name, text in each["data"].items()}
    assert shipped == {f"loopwatch-{path.name}": json.loads(path.read_bytes()) for path in ROOT.glob("grafana/json/*")}


def test_a_second_release_shares_no_name_and_no_pod_with_the_first(tmp_path):
    rules, values = tmp_path / "rules.yml", tmp_path / "values.yaml"
    rules.write_text("groups: []\n")
    values.write_text("""
        secret: shared
        settings: {retention: 7d, open_memory: 1000000000}
        scaleOut: {enabled: true, postgres: {enabled: false}}
        monitoring: {labels: {release: prometheus}}
    """)
    second = objects(
        "helm", "template", "blue", CHART, f"--values={values}", f"--set-file=monitoring.rulesFile={rules}"
    )
    assert not second.keys() & built("scale-out").keys()
    selectors = [each["spec"]["selector"] for (kind, _), each in second.items() if kind == "Service"]
    assert [selected("scale-out", selector) for selector in selectors] == [[]] * 4
    (processor,) = second["StatefulSet", "blue"]["spec"]["template"]["spec"]["containers"]
    files = {"/etc/loopwatch/loopwatch.yaml": second["ConfigMap", "blue"]["data"]["loopwatch.yaml"]}
    settings = image.settings_of(processor["args"], environment_of(processor), files)
    assert (settings.database_url, settings.retention, settings.open_memory) == ("database-url", 7 * 86400, 10**9)
    assert ("StatefulSet", "blue-postgres") not in second
    rule = second["PrometheusRule", "blue"]
    assert (rule["spec"], rule["metadata"]["labels"]["release"]) == ({"groups": []}, "prometheus")


def test_a_mistyped_value_is_refused_by_name():
    done = run_program("helm", "template", "loopwatch", CHART, "--set=scaleOut.enable=true")
    assert done.returncode
    assert "enable" in done.stderr.rpartition("Error")[2]
