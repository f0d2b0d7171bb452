"""Erases conversations from what a processor holds outside the store: its journal, its open runs and its checkpoint."""

import logging
import threading
from collections.abc import Collection
from functools import partial
from pathlib import Path
from typing import Final

from loopwatch_core.errors import UsageError
from loopwatch_processor.pipeline.chains.chain import Chain
from loopwatch_processor.serve import checkpoint
from loopwatch_processor.serve.judge import Judge
from loopwatch_processor.store import erasure
from loopwatch_processor.store.database import Database, StoreError
from loopwatch_processor.store.rows import LATEST
from loopwatch_processor.store.scheduler import Job
from loopwatch_processor.transport.journal.directory import lock_directory

log = logging.getLogger(__name__)

_LOOK_EVERY: Final = 1.0
_PATIENCE: Final = 10.0


class Eraser:
    """Follows the erasures that the store records, whichever replica or command made them."""

    def __init__(self, database: Database, judge: Judge) -> None:
        self._database, self._judge = database, judge
        self._done: erasure.Erased = {}
        self._lock = threading.Lock()

    @property
    def job(self) -> Job:
        return Job("erasing", _LOOK_EVERY, self._catch_up)

    def finish(self) -> None:
        """At a stop, while the judge is still at work."""
        try:
            self._catch_up()
        except StoreError as error:
            log.warning("%s What is left to erase is erased at the next start.", error)

    def _catch_up(self) -> None:
        with self._lock:
            recorded = erasure.recorded(self._database)
            new = dict(recorded.items() - self._done.items())
            if new and self._judge.purge(partial(_is_erased, new)).wait(_PATIENCE):
                erasure.erase_again(self._database, new)
                self._done = recorded


def erase_from_checkpoint(folder: Path, conversations: Collection[str]) -> None:
    """For the folder of a processor that has stopped. One that runs does this itself."""
    path = folder / checkpoint.FILE_NAME
    if not path.exists():
        return
    erased = dict.fromkeys(map(erasure.digest_of, conversations), LATEST)
    try:
        try:
            lock = lock_directory(folder / "journal")
        except UsageError:
            log.debug("a processor is at work in %s, and will erase its own checkpoint", folder)
            return
        with lock:
            if (saved := checkpoint.load(path)) is not None:
                saved.chains = [chain for chain in saved.chains if not _is_erased(erased, chain)]
                saved.chain_count = len(saved.chains)
                saved.save(path)
    except OSError as error:
        raise UsageError(f"Cannot erase from {path}: {error.strerror}.") from error


def _is_erased(erased: erasure.Erased, chain: Chain) -> bool:
    followed = (trail.step for trail in chain.tracker.trails) if chain.tracker else ()
    steps = [*chain.pending, *followed, *filter(None, [chain.earlier])]
    starts = {step.conversation: step.start for step in sorted(steps, key=lambda step: -step.start)}
    return any(start <= erased.get(erasure.digest_of(each), -1) for each, start in starts.items() if each)
