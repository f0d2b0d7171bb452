"""Ids for the calls of providers that give none, and whose results are matched by name and order."""

import zlib
from collections import Counter
from collections.abc import Iterable
from typing import Final

from loopwatch_core.formats.exchange import WrittenCall

MADE_UP: Final = "unnumbered_"


def with_ids(calls: Iterable[WrittenCall]) -> list[WrittenCall]:
    """One turn's calls get the same ids in the reply and in each later request."""
    seen: Counter[str] = Counter()
    return [call if call.call_id else call._replace(call_id=_next_id(call.name, seen)) for call in calls]


def _next_id(name: str, seen: Counter[str]) -> str:
    """An id is exported, and a name may be one that the model made up."""
    seen[name] += 1
    return f"{MADE_UP}{zlib.crc32(name.encode('utf-8', 'replace')):08x}_{seen[name]}"


class OpenCalls:
    """The calls of one turn that have no result yet."""

    def __init__(self, calls: Iterable[WrittenCall] = ()) -> None:
        self._open = list(calls)
        self._unasked: Counter[str] = Counter()

    def answer(self, call_id: str, name: str) -> str:
        """The id of the call that a result belongs to. The result may lack an id, a name, or both."""
        same = [call for call in self._open if call.call_id == call_id]
        named = (call for call in self._open if name in ("", call.name))
        fitting = same or [call for call in named if not call_id or call.call_id.startswith(MADE_UP)]
        if not fitting:  # the app has left the model's turn out of the history
            return call_id or _next_id(name, self._unasked)
        self._open.remove(fitting[0])
        return fitting[0].call_id
