import re

import pytest

from docs.generate import FOLDER, pages
from loopwatch_core.rules import ToolRule
from loopwatch_core.settings import Settings, refuse, resolve

PAGES = sorted([*FOLDER.glob("*.md"), FOLDER.parent / "README.md"])


@pytest.mark.parametrize("name", pages())
def test_the_reference_is_current(name):
    assert (FOLDER / name).read_text(encoding="utf-8") == pages()[name], "run `make docs`"


def test_every_setting_is_documented():
    page = (FOLDER / "configuration.md").read_text(encoding="utf-8")
    assert [name for name in Settings.__struct_fields__ + ToolRule.__struct_fields__ if f"`{name}`" not in page] == []


def test_every_settings_file_in_the_docs_is_valid():
    examples = [
        found
        for page in PAGES
        for found in re.findall(r"```yaml\n(# loopwatch.yaml.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)
    ]
    assert examples
    for example in examples:
        assert resolve({}, {}, ("loopwatch.yaml", example.encode()), refuse) != Settings()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
