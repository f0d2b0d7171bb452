"""The calls that models have asked for, so that a call is put down to the agent that wanted it."""

from typing import Final

from msgspec import Struct

from loopwatch_core.model.arguments import Arguments, arguments_of_text, arguments_of_value

_MAX_LANES: Final = 256


class Asked(Struct):
    call_id: str
    name: str
    arguments: object  # a value, or JSON text
    agent: str
    lane: bytes
    taken: bool = False

    def has_arguments(self, arguments: Arguments) -> bool:
        mine = self.arguments
        return (
            arguments_of_text(mine) if isinstance(mine, str) else arguments_of_value(mine)
        ).digest == arguments.digest


class Requests:
    """Each lane's latest requests. Callers hold the run's lock."""

    __slots__ = ("_by_lane",)

    def __init__(self) -> None:
        self._by_lane: dict[bytes, list[Asked]] = {}

    def replace(self, lane: bytes, asked: list[Asked]) -> None:
        self._by_lane.pop(lane, None)
        self._by_lane[lane] = asked
        if len(self._by_lane) > _MAX_LANES:
            del self._by_lane[next(iter(self._by_lane))]

    def of_lane(self, lane: bytes) -> list[Asked]:
        return list(self._by_lane.get(lane, ()))

    def take(self, call_id: str, name: str, arguments: Arguments) -> Asked | None:
        """By its id, or, where code passes on the arguments alone, by the tool's name and those."""
        known = [asked for lane in reversed(self._by_lane.values()) for asked in lane]
        if call_id:
            fitting = [asked for asked in known if asked.call_id == call_id]
        else:
            named = [asked for asked in known if asked.name == name]
            fitting = [asked for asked in named if asked.has_arguments(arguments)]
            fitting = fitting or [asked for asked in named if not asked.taken]
        if not fitting:
            return None
        found = next((asked for asked in fitting if not asked.taken), fitting[0])  # else it is a retry
        found.taken = True
        return found
