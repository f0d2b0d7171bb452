"""The calls that models have asked for, so that a call is put down to the agent that wanted it."""

from typing import Final

from msgspec import Struct

from loopwatch_core.model.arguments import Arguments, arguments_of_text, arguments_of_value

_MAX_INVOCATIONS: Final = 256


class Asked(Struct):
    call_id: str
    name: str
    arguments: object  # a value, or JSON text
    agent: str
    invocation: bytes
    taken: bool = False

    def has_arguments(self, arguments: Arguments) -> bool:
        mine = self.arguments
        return (
            arguments_of_text(mine) if isinstance(mine, str) else arguments_of_value(mine)
        ).digest == arguments.digest


class Requests:
    """Each invocation's latest requests. Callers hold the run's lock."""

    __slots__ = ("_by_invocation",)

    def __init__(self) -> None:
        self._by_invocation: dict[bytes, list[Asked]] = {}

    def replace(self, invocation: bytes, asked: list[Asked]) -> None:
        self._by_invocation.pop(invocation, None)
        self._by_invocation[invocation] = asked
        if len(self._by_invocation) > _MAX_INVOCATIONS:
            del self._by_invocation[next(iter(self._by_invocation))]

    def of_invocation(self, invocation: bytes) -> list[Asked]:
        return list(self._by_invocation.get(invocation, ()))

    def take(self, call_id: str, name: str, arguments: Arguments) -> Asked | None:
        """By its id, or, where code passes on the arguments alone, by the tool's name and those."""
        known = [asked for invocation in reversed(self._by_invocation.values()) for asked in invocation]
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
