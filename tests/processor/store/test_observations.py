from loopwatch_core.config.tool_rules import Rules
from loopwatch_processor.common.nanoseconds import SECOND
from loopwatch_processor.compare.sources import Stored
from loopwatch_processor.pipeline.counts import Place
from loopwatch_processor.store.observations import roll_up
from loopwatch_processor.store.rows import Filter
from loopwatch_processor.store.sink import Scratch
from tests.support.traffic import RUN, START, call, judged, timed


def test_rolling_up_loses_no_run_and_counts_none_twice(database):
    def counted(**period):
        counts = Stored(store).observed(Filter(**period))[Place("shop", "production", "support", "tool", "order")]
        return counts["calls"].runs, counts["failed"].runs, counts["failed"].count

    runs = timed([[RUN, *call("order")], [RUN, *call("order", "failed", "timeout") * 3]] * 20, every=600)
    for part in (runs[::3], runs[1::3], runs[2::3]):
        roll_up(database, 0)
        scratch = Scratch(Rules(), database)
        for each in part:
            scratch.sink.on_judged(judged(*each))
        store = scratch.store()
    for _ in range(2):
        assert counted() == (40, 20, 60)
        assert counted(since=(START + 1200) * SECOND, until=(START + 9600) * SECOND) == (14, 7, 21)
        roll_up(database, 0)
