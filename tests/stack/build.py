"""Builds the Collector, Jaeger, Prometheus and Alertmanager from their Go modules, once, into the user's cache.

`python -m tests.stack.build` prints their folders, as a PATH.
"""

import hashlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import yaml

MANIFEST = Path(__file__).parents[2] / "deploy/collector/manifest.yaml"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "loopwatch/stack"

BUILDER = "go.opentelemetry.io/collector/cmd/builder@v0.164.0"
JAEGER = "github.com/jaegertracing/jaeger@v1.75.0"
PROMETHEUS = "github.com/prometheus/prometheus@v0.316.0"
ALERTMANAGER = "github.com/prometheus/alertmanager@v0.35.0"
# The same releases, as the deployment files must pin them. Jaeger and Prometheus number their modules differently.
IMAGES = {
    f"otel/opentelemetry-collector-contrib:{yaml.safe_load(MANIFEST.read_bytes())['dist']['version']}",
    "jaegertracing/jaeger:2.12.0",
    "prom/prometheus:v3.16.0",
    "prom/alertmanager:v0.35.0",
}


def built(name):
    """The program's path. The first call builds it, which takes minutes."""
    build, source = _RECIPES[name]
    recipe = source + (MANIFEST.read_text() if source == BUILDER else "")
    folder = CACHE / hashlib.sha256(recipe.encode()).hexdigest()[:16]
    if not folder.exists():
        print(f"Building {name} into {folder}. This is done once.", file=sys.stderr)
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as work:
            build(Path(work), source)
            (Path(work) / "bin").rename(folder)  # so that a build that is cut short leaves nothing
    return folder / name


def _go(folder, *arguments):
    environment = os.environ | {"CGO_ENABLED": "0"}
    done = subprocess.run(["go", *map(str, arguments)], cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"go {' '.join(map(str, arguments))} failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
    return done.stdout


def _build_collector(work, builder):
    _go(work, "run", builder, "--config", MANIFEST)
    (work / "bin").mkdir()
    (work / "dist/otelcol").rename(work / "bin/otelcol")


def _build_commands(work, source):
    module, _, version = source.partition("@")
    packages = [f"{module}/cmd/{name}" for name, (_, of) in _RECIPES.items() if of == source]
    _go(work, "mod", "init", "stack")
    _go(work, "get", "-tool", *(f"{package}@{version}" for package in packages))
    _go(work, "build", "-o", f"{work}/bin/", *packages)


def _build_alertmanager(work, source):
    """Its module lacks the built web pages that it embeds, so a copy gets blank ones. The API is whole."""
    copy = work / "source"
    shutil.copytree(json.loads(_go(work, "mod", "download", "-json", source))["Dir"], copy)
    for folder in (copy, *copy.rglob("*/")):
        folder.chmod(0o755)  # Go's own copy is read-only
    (copy / "ui/app/dist").mkdir(parents=True)
    (copy / "ui/app/dist/index.html").touch()
    _go(copy, "build", "-mod=mod", "-o", f"{work}/bin/", "./cmd/alertmanager", "./cmd/amtool")


_RECIPES = {
    "otelcol": (_build_collector, BUILDER),
    "jaeger": (_build_commands, JAEGER),
    "prometheus": (_build_commands, PROMETHEUS),
    "promtool": (_build_commands, PROMETHEUS),
    "alertmanager": (_build_alertmanager, ALERTMANAGER),
}

if __name__ == "__main__":
    if not shutil.which("go"):
        sys.exit("The stack is built from source, which needs Go 1.26 or later on the PATH.")
    print(os.pathsep.join({str(built(program).parent): None for program in _RECIPES}))
