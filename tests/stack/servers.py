"""The real Collector and Jaeger, on our shipped files with loopback addresses."""

import json
import os
import subprocess

import urllib3
import yaml

from tests.deploy.image import DEPLOY
from tests.stack.build import built
from tests.support.programs import PATIENCE
from tests.support.serving import eventually, free_port

TOKEN = "agents-token-0123456789abcdef"
NO_OWN_METRICS = {"metrics": {"level": "none"}}  # they would take a fixed port


def address():
    return f"127.0.0.1:{free_port()}"


def shipped(path):
    return yaml.safe_load((DEPLOY / path).read_bytes())


class _Distribution:
    """A program of the Collector's kind, which Jaeger 2 is too. Each of `configs` is a path or a dict."""

    def __init__(self, name, directory, *configs, **environment):
        sources = [f"yaml:{json.dumps(each)}" if isinstance(each, dict) else each for each in configs]
        self._log = directory / f"{name}-{free_port()}.log"
        with self._log.open("wb") as log:
            command = built(name), *(f"--config={source}" for source in sources)
            self._process = subprocess.Popen(command, env=os.environ | environment, stderr=log)
        try:
            eventually(lambda: "Everything is ready" in self.log or self._process.poll() is not None, PATIENCE)
            assert self._process.poll() is None, self.log
        except BaseException:
            self.__exit__()
            raise

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()

    @property
    def pid(self):
        return self._process.pid

    @property
    def log(self):
        return self._log.read_text()


class Collector(_Distribution):
    def __init__(self, directory, *configs, **environment):
        super().__init__("otelcol", directory, *configs, {"service": {"telemetry": NO_OWN_METRICS}}, **environment)


class LoadBalancer(Collector):
    """The chart's Collector. DNS gives every replica the same port, so several on loopback are listed instead."""

    def __init__(self, directory, *replicas):
        config = shipped("helm/loopwatch/files/collector.yaml")
        self.grpc, self.http = address(), address()
        for protocol, listener in config["receivers"]["otlp"]["protocols"].items():
            listener["endpoint"] = getattr(self, protocol)
        config["extensions"]["health_check"]["endpoint"] = self.health = address()
        exporter = config["exporters"]["load_balancing"]
        if len(replicas) == 1:
            exporter["resolver"]["dns"]["port"] = replicas[0].rpartition(":")[2]
        else:
            exporter["resolver"] = {"static": {"hostnames": replicas}}
        super().__init__(directory, config, LOOPWATCH_RING="127.0.0.1", LOOPWATCH_TOKEN=TOKEN)


class Jaeger(_Distribution):
    """With its traces in memory, as its image starts, and with only the listeners that we use."""

    def __init__(self, directory):
        self.grpc, query = address(), address()
        self.url = f"http://{query}"
        config = {
            "receivers": {"otlp": {"protocols": {"grpc": {"endpoint": self.grpc}}}},
            "exporters": {"jaeger_storage_exporter": {"trace_storage": "memory"}},
            "extensions": {
                "jaeger_storage": {"backends": {"memory": {"memory": {"max_traces": 100_000}}}},
                "jaeger_query": {
                    "storage": {"traces": "memory"},
                    "http": {"endpoint": query},
                    "grpc": {"endpoint": address()},
                },
            },
            "service": {
                "extensions": ["jaeger_storage", "jaeger_query"],
                "pipelines": {"traces": {"receivers": ["otlp"], "exporters": ["jaeger_storage_exporter"]}},
                "telemetry": NO_OWN_METRICS,
            },
        }
        # Otherwise it sends traces of its own queries to a default port.
        super().__init__("jaeger", directory, config, OTEL_TRACES_SAMPLER="always_off")

    def search(self, service, tags=None):
        fields = {"service": service, "start": "1", "limit": "1000", "tags": json.dumps(tags or {})}
        return urllib3.request("GET", f"{self.url}/api/traces", fields=fields, timeout=PATIENCE).json()["data"] or []
