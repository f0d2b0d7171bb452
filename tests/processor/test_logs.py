import logging
import re
import subprocess
import sys

from loopwatch_processor.common.logs import LINES_A_MINUTE, Throttle

PROGRAM = r"""
import logging, threading, warnings
from loopwatch_core.config import Settings
from loopwatch_processor.common.logs import set_up_logging

url = "postgresql://ada:SECRET%2Fpass@db/loopwatch"
set_up_logging(Settings(token="SECRET-of-agents", admin_token="SECRET-of-the-admin", database_url=url))
log = logging.getLogger("loopwatch_processor.test")
text = "find\n2030-01-01 00:00:00,000 ERROR forged\r\x1b[2J\x9b1A\u2028\u202e"

def fail():
    raise ValueError(text + url)

log.info("tool %s", text)
log.info("Bearer SECRET-of-agents, SECRET-of-the-admin, SECRET/pass, grpc://a:SECRET@b host=db password=SECRET")
logging.getLogger("a.library").info("chatter")
warnings.warn(text)
thread = threading.Thread(target=fail)
thread.start()
thread.join()
fail()
"""


def test_no_text_forges_a_line_and_no_secret_shows(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    done = subprocess.run([sys.executable, tmp_path / "program.py"], capture_output=True, timeout=120)
    log = done.stderr.decode()
    lines = log.split("\n")[:-1]
    levels = [re.match(r"[\d-]+ [\d:,]+ (\w+)", line)[1] for line in lines if not line.startswith("  | ")]
    assert (levels, done.returncode) == (["INFO", "INFO", "WARNING", "CRITICAL", "CRITICAL"], 1)
    assert all(line.isprintable() for line in lines)
    assert "SECRET" not in log
    assert r"tool find\n2030" in log
    assert "postgresql://ada:***@db/loopwatch" in log


def test_a_flood_from_one_place_is_cut_short_and_owned_up_to():
    throttle = Throttle()

    def written(at, line=1, level=logging.ERROR):
        fields = {"msg": "bad %s", "args": ("span",), "lineno": line, "levelno": level, "created": at}
        record = logging.makeLogRecord(fields)
        return record.getMessage() if throttle.filter(record) else None

    flood = [message for _ in range(LINES_A_MINUTE + 500) if (message := written(0))]
    assert flood == ["bad span"] * (LINES_A_MINUTE - 1) + ["bad span (more like this are left out for up to a minute)"]
    assert written(59, line=2) == written(59, level=logging.INFO) == "bad span"
    assert [written(60), written(61)] == ["bad span (500 like this were left out before it)", "bad span"]
