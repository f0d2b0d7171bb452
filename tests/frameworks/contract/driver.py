"""What a driver declares, and how drivers are found."""

import os
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.frameworks.contract.case import AGENT

MODES = ("sync", "async", "stream", "async_stream")
PROVIDERS = ("OpenAI", "Anthropic", "Bedrock", "Gemini", "Ollama", "LiteLLM")
ABILITIES = ("block", "rewrite", "pin", "fallback", "ask", "end")


class Differs:
    """The framework rightly gives another verdict. `changes` replace fields of the scenario's `Expected`."""

    def __init__(self, reason, **changes):
        self.reason, self.changes = reason, changes


class Driver:
    title = ""  # as in the docs
    module = ""  # the framework's import name
    modes = MODES  # those that the framework has
    lacks = {}  # a scenario's name -> why the framework has no such thing
    differs = {}  # a scenario's name -> `Differs`
    notes = ""  # Markdown for docs/frameworks.md: what counts as a run, and the limits
    handoff = None  # the `model_server.Call` by which the model hands off
    enforces = False  # whether the adapter can stop a call, and so runs `test_breakers.py`
    cannot = {}  # one of `ABILITIES` -> why an adapter that enforces lacks it, as a sentence for the docs
    providers = ("OpenAI",)  # those of `PROVIDERS` that `run` can use; the scenarios use the first
    agent = AGENT  # the name that steps bear, where the framework cannot name an agent

    @property
    def name(self):
        return type(self).__module__.rpartition(".")[2]

    def run(self, case):
        raise NotImplementedError

    def script(self, turns, case):
        """The model's turns, for a framework that needs others than the scenario's."""
        return turns

    def steady(self, text):
        """Takes out of a request or a result, as text, what changes from run to run even without loopwatch."""
        return text


def all_drivers():
    drivers = []
    for path in sorted((Path(__file__).parents[1] / "drivers").glob("[!_]*.py")):
        module = import_module(f"tests.frameworks.drivers.{path.stem}")
        own = [each for each in vars(module).values() if getattr(each, "__module__", "") == module.__name__]
        (driver,) = [each for each in own if isinstance(each, type) and issubclass(each, Driver)]
        drivers.append(driver())
    return drivers


def require(module):
    """Skips if the framework is not installed, or fails if REQUIRED_FRAMEWORKS says that it has to be."""
    if _is_installed(module):
        return
    required = os.environ.get("REQUIRED_FRAMEWORKS", "")
    if required not in ("", "crewai", "all-but-crewai"):
        pytest.fail(f"REQUIRED_FRAMEWORKS is {required!r}: expected crewai or all-but-crewai")
    if required == ("crewai" if module in ("crewai", "strands") else "all-but-crewai"):
        pytest.fail(f"{module} is not installed, and REQUIRED_FRAMEWORKS={required}")
    pytest.skip(f"{module} is not installed", allow_module_level=True)


def _is_installed(module):
    parent = module.rpartition(".")[0]
    return (not parent or _is_installed(parent)) and find_spec(module) is not None
