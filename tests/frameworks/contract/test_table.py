import subprocess
import sys

from tests.frameworks.contract import table
from tests.frameworks.contract.driver import all_drivers


def test_the_page_says_what_the_drivers_declare():
    assert table.PAGE.read_text(encoding="utf-8") == table.page(), "run python -m tests.frameworks.contract.table"


def test_making_it_imports_no_framework():
    program = "import sys; from tests.frameworks.contract import table; table.page(); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", program], cwd=table.PAGE.parents[1], text=True).split()
    assert "tests.frameworks.drivers.langgraph" in modules
    assert {driver.module for driver in all_drivers()}.isdisjoint(modules)
