"""The page's example, in a copy of the package."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import loopwatch

PAGE = (Path(__file__).parents[2] / "CONTRIBUTING.md").read_text(encoding="utf-8")
COMMAND = "$ LOOPWATCH_MODE=enforce loopwatch run -- python app.py\n"


def test_the_example_is_a_working_adapter(tmp_path, receiver):
    package = tmp_path / "instrumentation" / "loopwatch"
    shutil.copytree(Path(loopwatch.__file__).parent, package)
    for path, content in re.findall(r"^```\w+\n# (\S+)\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL):
        (tmp_path / path).parent.mkdir(exist_ok=True)
        (tmp_path / path).write_text(content, encoding="utf-8")
    environment = os.environ | {
        "PYTHONPATH": f"{package / '_autostart'}{os.pathsep}{package.parent}",
        "LOOPWATCH_MODE": "enforce",
        "LOOPWATCH_ENDPOINT": receiver.address,
    }
    done = subprocess.run([sys.executable, "app.py"], env=environment, capture_output=True, text=True, timeout=120)
    assert done.stdout == PAGE.partition(COMMAND)[2].partition("```")[0]
    assert done.stderr.startswith("loopwatch: patched toy;")
    assert "internal error" not in done.stderr
    assert receiver.wait_for("invoke_agent forecaster")
    assert receiver.spans.signals[0] == ("get_weather", "forecaster", "delivered", "repeated")
