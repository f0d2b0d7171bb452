"""From Python 3.14 an annotation may name what does not exist yet, or only for type checkers."""

import sys

import pytest

import loopwatch

pytestmark = pytest.mark.skipif(sys.version_info < (3, 14), reason="annotations are lazy from Python 3.14")

APP = """
import loopwatch

@loopwatch.tool
def find(context: Context, order: "int") -> dict:
    return None

@loopwatch.tool
def notify(context: 1 / 0) -> dict:
    return {"id": 7}

class Shop:
    @loopwatch.agent("shop")
    def serve(self, context: Context) -> Shop:
        find(context, 7), notify(context), watched(context)
        return self

def watched(context: Context) -> Order:
    return {"status": "error", "message": "timed out"}
"""


@pytest.fixture
def app(tmp_path, monkeypatch):
    (tmp_path / "lazy_app.py").write_text(APP)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("LOOPWATCH_WATCH", "lazy_app:watched=tool")
    yield lambda: __import__("lazy_app")
    sys.modules.pop("lazy_app", None)


def test_functions_with_forward_references_are_watched_and_judged(app, exported):
    shop = app().Shop()
    assert shop.serve(None) is shop
    spans = exported()
    assert spans.one("execute_tool find").verdict == ("failed", "null_result", True)
    assert spans.one("execute_tool notify")["outcome"] == "ok"
    assert spans.one("execute_tool watched").verdict == ("failed", "timeout", True)


def test_a_breaker_blocks_one(app, settings):
    settings(mode="enforce")
    find = app().find
    with loopwatch.agent("shop"):
        results = [find(None, 7) for _ in range(4)]
    assert results[-1]["error"]["code"] == "breaker_open"
