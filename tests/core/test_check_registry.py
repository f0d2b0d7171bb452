"""No short cut can skip a check without asking it."""

import pkgutil
from importlib import import_module

import pytest

from loopwatch_core import checks
from loopwatch_core.checks.registry import AFTER_TRACKER, BEFORE_TRACKER, IN_TRACKER
from loopwatch_core.config.tool_rules import Rules

HELPERS = {"claims", "user_answers", "registry"}
NEVER_SKIPPED = {"drift", "follow_ups"}  # the pipeline shows them every judged step or run
NAMES = sorted({module.name for module in pkgutil.iter_modules(checks.__path__)} - HELPERS - NEVER_SKIPPED)


@pytest.mark.parametrize("name", NAMES)
def test_each_check_is_listed_and_says_when_it_may_fire(name):
    check = import_module(f"{checks.__name__}.{name}")
    assert (*BEFORE_TRACKER, *IN_TRACKER, *AFTER_TRACKER).count(check) == 1, "list it in checks/registry.py"
    assert check.may_fire([], Rules()) is False
