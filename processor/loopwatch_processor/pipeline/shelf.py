"""Where the traces of large files wait, since any later line may belong to any of them.

Unlike a processor's spill, it leaves nothing of a trace in memory: files have no limit on the number of open traces.
"""

from typing import Final

from loopwatch_core.outcome.verdicts import OK
from loopwatch_processor.common.spool import Spool
from loopwatch_processor.pipeline.chains.chain import Chain
from loopwatch_processor.pipeline.chains.memory import restore_repeats, without_repeats
from loopwatch_processor.pipeline.pipeline import Pipeline

IN_MEMORY: Final = 96 * 1024**2  # of open traces, by their estimated weight


class Shelf:
    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self._parts = Spool(Chain)

    def make_room(self) -> None:
        if self._pipeline.assembler.open_bytes > IN_MEMORY:
            self._put_away(is_last=False)

    def finish(self) -> None:
        """Judges every trace whole, in the order in which they ran."""
        assembler = self._pipeline.assembler
        if self._parts.count:
            self._put_away(is_last=True)
            for parts in self._parts.take():
                assembler.close_whole(self._joined(parts))
        assembler.finish()

    def _put_away(self, is_last: bool) -> None:
        for chain in self._pipeline.assembler.take_out(is_last):
            if chain.pending:
                chain.pending = without_repeats(chain.pending, {})
                self._parts.add(chain, min(record.start for record in chain.pending), chain.trace_id)

    def _joined(self, parts: list[Chain]) -> Chain:
        chain, spans = parts[0], self._pipeline.spans
        for part in parts:
            restore_repeats(part.pending)
        for part in parts[1:]:
            new = [record for record in part.pending if record.span_id not in chain.seen]
            spans["accepted"] -= len(part.pending) - len(new)
            spans["duplicate"] += len(part.pending) - len(new)
            chain.pending += new
            chain.seen |= part.seen
            chain.has_own_spans |= part.has_own_spans
            chain.root_arrived = part.root_arrived if chain.root_arrived is None else chain.root_arrived
        for record in chain.pending:
            if record.verdict == OK:
                record.verdict = OK  # the fast paths know it by its identity
        return chain
