"""One class name has one meaning, so that a search for it finds one definition."""

import re
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).parents[1]
PACKAGES = "core/loopwatch_core", "instrumentation/loopwatch", "processor/loopwatch_processor", "grafana"
PUBLIC = {"Step"}  # the manual API's name for the handle of a step


def test_no_class_name_is_defined_twice():
    sources = [path.read_text(encoding="utf-8") for package in PACKAGES for path in (ROOT / package).rglob("*.py")]
    names = Counter(name for source in sources for name in re.findall(r"^class (\w+)", source, re.MULTILINE))
    assert {name for name, count in names.items() if count > 1} == PUBLIC
