"""What the Dockerfile says, and what `loopwatch` would make of a container's arguments."""

import json
import re
from pathlib import Path

from loopwatch_core import config
from loopwatch_processor.cli import build_parser

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"
DOCKERFILE = (DEPLOY / "Dockerfile").read_text().replace("\\\n", "")


def instructions(name):
    return re.findall(rf"^{name} (.*)", DOCKERFILE, re.MULTILINE)


def listed(name):
    """The arguments of an instruction that is written as a JSON list."""
    return json.loads(instructions(name)[0])


ENVIRONMENT = dict(pair.split("=") for line in instructions("ENV") for pair in line.split())
HEALTH_CHECK = json.loads(instructions("HEALTHCHECK")[0].partition(" CMD ")[2])
HEALTH_SCRIPT = next(line.split()[1] for line in instructions("COPY") if line.startswith("deploy/health.py"))


def settings_of(arguments, environment, files):
    """`files` holds the text of each mounted path. Whatever the product does not know raises."""
    args, environment = build_parser().parse_args(arguments), ENVIRONMENT | environment
    flags = {name: value for name, value in vars(args).items() if name in config.Settings.__struct_fields__}
    path = getattr(args, "config", None) or environment.get(config.CONFIG_VARIABLE)
    return config.resolve(flags, environment, path and (path, files[path].encode()), config.refuse)


def ports_of(resolved):
    """Those that can be reached from outside the container."""
    addresses = {name: getattr(resolved, name).rpartition(":") for name in ("grpc", "http", "web")}
    return {name: int(port) for name, (host, _, port) in addresses.items() if host == "0.0.0.0"}


def is_pinned(image):
    """To one release, and with no registry's host."""
    return bool(re.fullmatch(r"([\w-]+/)?[\w-]+:v?\d+\.\d+[\w.-]*", image))
