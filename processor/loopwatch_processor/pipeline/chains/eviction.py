"""Chooses the traces that are judged before their time, when neither memory nor the disk has room for them."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from operator import attrgetter
from typing import Final

from loopwatch_core.outcome.verdicts import OK
from loopwatch_processor.pipeline.chains.chain import Chain

SHORTEST_SETTLE: Final = 6.0  # SDKs send a batch every 5 seconds

_touched = attrgetter("touched")


def to_evict(
    chains: Collection[Chain], service_of: Callable[[Chain], str], room: float, now: float, patience: float
) -> Iterator[tuple[Chain, bool]]:
    """Chains, each with whether its run may be taken as whole. A service loses none while it is within its share."""
    held: Counter[str] = Counter()
    for chain in chains:
        held[service_of(chain)] += chain.weight
    share = _fair_share(held.values(), room)
    for chain, is_whole in _least_missed(chains, now, patience):
        service = service_of(chain)
        if held[service] > share:
            held[service] -= chain.weight
            yield chain, is_whole


def _fair_share(wants: Collection[int], room: float) -> float:
    """The most that each can have. What the modest ones leave is shared among the rest."""
    for satisfied, wanted in enumerate(sorted(wants)):
        if wanted > (share := room / (len(wants) - satisfied)):
            return share
        room -= wanted
    return math.inf


def _least_missed(chains: Iterable[Chain], now: float, patience: float) -> Iterator[tuple[Chain, bool]]:
    """In the order of what closing each costs."""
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
        if _went_well(chain):
            yield chain, False
        else:
            rest.append(chain)
    yield from ((chain, False) for chain in sorted(rest, key=_touched))


def _went_well(chain: Chain) -> bool:
    """As far as can be told without the disk."""
    is_at_hand = chain.tracker is None and 0 < len(chain.pending) == len(chain.seen)
    return is_at_hand and all(record.verdict is OK or record.kind == "agent" for record in chain.pending)
