"""Judges large traces on a second thread, so that one of them does not hold up all the others.

That thread gets a copy. The chain itself stays open meanwhile, so it takes further spans and a checkpoint holds it.
"""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from copy import copy, deepcopy
from typing import Final, NamedTuple

from msgspec.structs import replace

from loopwatch_processor.pipeline.chains.chain import Chain
from loopwatch_processor.pipeline.chains.judged import Judged

LARGE: Final = 1_000  # records. Most take 20 µs each, but in a crowd of failures one may take 2 ms
_MOST_RECORDS: Final = 200_000  # of all tasks. Past that, the judge does the work itself, and senders wait


class Task(NamedTuple):
    """The judging of one chain's copy."""

    copy: Chain
    length: int  # how many records it was given
    weight: int  # of those
    judged: Future[Judged]
    cause: str  # of closing it, or empty where only a part is released


class BackgroundJudge:
    """For the assembler's thread. Until it is `enabled`, it takes no chain."""

    def __init__(self) -> None:
        self.enabled = False
        self.tasks: dict[bytes, Task] = {}  # by trace
        self.weight = 0  # of their chains, which no limit can make lighter now
        self._thread = ThreadPoolExecutor(1, "judge-large")

    def takes(self, chain: Chain, judge: Callable[[Chain], Judged], cause: str = "") -> bool:
        """Begins to judge a copy of the chain, if it is a large one."""
        if len(chain.pending) < LARGE or not self.enabled:
            return False
        if len(chain.pending) + sum(task.length for task in self.tasks.values()) > _MOST_RECORDS:
            return False
        twin = deepcopy(replace(chain, pending=[], seen={}, counted=set()))
        twin.pending, twin.seen, twin.counted = list(map(copy, chain.pending)), chain.seen.copy(), chain.counted.copy()
        self.tasks[chain.trace_id] = Task(
            twin, len(chain.pending), chain.weight, self._thread.submit(judge, twin), cause
        )
        self.weight += chain.weight
        return True

    def forget(self, trace_id: bytes) -> None:
        if (task := self.tasks.pop(trace_id, None)) is not None:
            self.weight -= task.weight
