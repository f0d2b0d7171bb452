"""The reference pages agree with the catalogues and the settings."""

import re

import pytest

from docs.generate import pages
from loopwatch_core.config import Settings, refuse, resolve
from loopwatch_core.config.tool_rules import ToolRule
from tests.docs.manual import PAGES, ROOT

CONFIGURATION = PAGES["docs/configuration.md"]


@pytest.mark.parametrize("name", pages())
def test_the_reference_is_current(name):
    assert PAGES[f"docs/{name}"].text == pages()[name], "run `make docs`"


def test_every_setting_is_documented():
    assert set(Settings.__struct_fields__ + ToolRule.__struct_fields__) - set(CONFIGURATION.inline) == set()


def test_the_stated_defaults_are_the_real_ones():
    stated = {}
    for row in re.findall(r"^\| (`[\w`, ]+`) \| (`[^|]+`) \| .* \|$", CONFIGURATION.prose, re.MULTILINE):
        names, values = (re.findall("`([^`]+)`", cell) for cell in row)
        stated |= {name: value for name, value in zip(names, values, strict=True) if name in Settings.__struct_fields__}
    # A default may be another setting, or a port alone.
    stated = {
        name: value for name, value in stated.items() if value not in Settings.__struct_fields__ and value[0] != ":"
    }
    assert len(stated) > 30
    read = resolve({}, {f"LOOPWATCH_{name.upper()}": value for name, value in stated.items()}, None, refuse)
    assert {name: getattr(read, name) for name in stated} == {name: getattr(Settings(), name) for name in stated}


def test_the_table_of_alerts_has_all_of_them_and_no_other():
    rules = (ROOT / "deploy/prometheus/rules.yml").read_text(encoding="utf-8")
    listed = {code for code in PAGES["docs/alerts.md"].inline if re.fullmatch(r"([A-Z][a-z]+)+", code)} - {"Loopwatch"}
    assert listed == set(re.findall(r"alert: Loopwatch(\w+)", rules))
