"""The list of what is patched is whole. Its frameworks are generated, and the rest is checked here."""

import json
import re
import subprocess
import sys

from loopwatch._runtime import inbound
from loopwatch._runtime.evidence import clients
from loopwatch.frameworks import ADAPTERS, supported_versions
from loopwatch_processor.serve.child import clean_environment
from tests.docs.manual import PAGES, ROOT
from tests.support.backends import FakeGrpcBackend

SECTION = PAGES["docs/frameworks.md"].text.partition("## What is patched")[2].partition("<!--")[0]
ROWS = [re.findall("`([^`]+)`", row) for row in re.findall(r"^\| (.+?) \|", SECTION, re.MULTILINE)]


def is_listed(owner, name):
    """As `owner.name`, or in one row as `name` of `owner`."""
    endings = [[f".{code}" for code in row] for row in ROWS]
    return any(
        any(code.endswith(f".{owner}.{name}") for code in row)
        or (f".{name}" in row and any(code.endswith(f".{owner}") for code in row))
        for row in endings
    )


def test_all_that_is_replaced_in_the_standard_library_is_listed():
    with FakeGrpcBackend() as backend:
        environment = clean_environment() | {"LOOPWATCH_ENDPOINT": backend.url}
        printed = subprocess.check_output([sys.executable, "-m", "tests.docs.patched"], cwd=ROOT, env=environment)
    replaced = json.loads(printed)
    assert ["Thread", "start"] in replaced
    assert ["Cursor", "execute"] in replaced
    assert [each for each in replaced if not is_listed(*each)] == []
    assert not is_listed("Thread", "join")


def test_every_other_package_that_is_patched_is_listed():
    unversioned = [adapter for adapter, versions in supported_versions().items() if not versions]
    modules = [*clients._HOOKS, *inbound._HOOKS, *(module for adapter in unversioned for module in ADAPTERS[adapter])]
    packages = {module.partition(".")[0] for module in modules} - sys.stdlib_module_names
    assert packages - {code for row in ROWS for code in row} == set()
