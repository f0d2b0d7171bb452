"""What becomes of the runs that are open when the processor stops."""

import logging
import time
from typing import Final, NamedTuple

from loopwatch_processor.pipeline.pipeline import Pipeline
from loopwatch_processor.serve.judge import Judge
from loopwatch_processor.serve.outputs import ServedOutputs

log = logging.getLogger(__name__)

# In warm-ups. A series made at the last moment reads 0 for one, and Prometheus scrapes at least twice in one.
LAST_SCRAPE_WITHIN: Final = 1.5


class LastRuns(NamedTuple):
    """For when the judge's thread has ended. Each method says whether all that was judged is stored."""

    judge: Judge
    pipeline: Pipeline
    outputs: ServedOutputs
    acknowledged: int  # where the journal ended when the ports had closed

    def keep(self) -> bool:
        """They stay open in the checkpoint, as nobody would scrape their counts now.

        Those that have ended are stored and forwarded too, since there may be no next start.
        """
        if self.judge.position < self.acknowledged:  # the rest of a run may be in the journal, unread
            return False
        self.pipeline.sinks = self.outputs.durable_sinks
        self.pipeline.assembler.finish(only_ended=True)
        return self.outputs.sync()

    def drain(self, warmup: float) -> bool:
        """Their other spans will go to other replicas, so they are judged as they stand."""
        if not self._read_the_rest():
            return False
        assembler, linger = self.pipeline.assembler, LAST_SCRAPE_WITHIN * warmup
        log.info("draining: judging %d open trace(s), then %g s for a last scrape", len(assembler.chains), linger)
        assembler.finish()
        self.outputs.sync()
        time.sleep(linger)  # the store and the backend have this long too
        self.judge.run()  # for its checkpoint, so that a next start counts nothing again
        return self.outputs.sync()

    def _read_the_rest(self) -> bool:
        """The judge stops early while the store is behind."""
        before = -1
        while before < self.judge.position < self.acknowledged:
            before = self.judge.position
            self.judge.run()
        return self.judge.position >= self.acknowledged
