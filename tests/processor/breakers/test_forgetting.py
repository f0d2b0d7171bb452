import gc
import time

from loopwatch_core.config.tool_rules import Rules
from loopwatch_core.outcome.verdicts import OK
from loopwatch_processor.fleet.breakers import feed
from loopwatch_processor.pipeline.record import Record


def test_tools_that_the_feed_forgets_are_freed_without_the_garbage_collector(monkeypatch):
    monkeypatch.setattr(feed, "_MOST_TALLIES", 10)
    now = time.time()
    calls = feed.CallFeed(Rules(), 300, now, lambda: None)
    gc.collect()
    gc.disable()
    try:
        for number in range(100):
            calls.on_arrival(bytes(16), [Record(bytes(8), "tool", f"tool{number}", 0, int(now * 1e9), OK)], now)
        alive = sum(isinstance(each, feed._Tally) and each.breaker.tool.startswith("tool") for each in gc.get_objects())
    finally:
        gc.enable()
    assert alive == 10
