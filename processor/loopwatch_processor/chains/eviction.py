"""Which chains to close ahead of their time, when they take too much memory."""

from collections.abc import Collection, Iterator
from operator import attrgetter
from typing import Final

from loopwatch_core.verdicts import OK
from loopwatch_processor.chains.chain import Chain

SHORTEST_SETTLE: Final = 6.0  # SDKs send a batch every 5 seconds

_touched = attrgetter("touched")


def least_missed(chains: Collection[Chain], now: float, patience: float) -> Iterator[tuple[Chain, bool]]:
    """Each chain, in the order of what closing it costs, and whether its run may be taken as whole."""
    ended, unfinished = [], []
    for chain in sorted(chains, key=_touched):
        if chain.root_arrived is None:
            unfinished.append(chain)
        elif chain.touched <= now - SHORTEST_SETTLE:
            yield chain, True
        else:
            ended.append(chain)
    yield from ((chain, False) for chain in unfinished if chain.touched <= now - patience)
    rest = [chain for chain in unfinished if chain.touched > now - patience]
    for chain in ended:
        if chain.tracker is None and all(record.verdict is OK or record.kind == "agent" for record in chain.pending):
            yield chain, False
        else:
            rest.append(chain)
    yield from ((chain, False) for chain in sorted(rest, key=_touched))
