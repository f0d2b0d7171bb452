"""What the adapters' steering has in common. See `loopwatch._runtime.breakers.steering`."""

from collections.abc import AsyncIterator, Iterable, Iterator, Mapping
from typing import Any

from loopwatch._faults import log
from loopwatch._runtime import Call
from loopwatch._runtime.signatures import signature_of
from loopwatch._runtime.steering import Args, Kwargs


class Replay(Iterator[Any], AsyncIterator[Any]):
    """Stands for a generator, where it is not known whether the caller expects an asynchronous one."""

    def __init__(self, items: Iterable[Any]) -> None:
        self._items = list(items)

    def __next__(self) -> Any:
        if not self._items:
            raise StopIteration
        return self._items.pop(0)

    async def __anext__(self) -> Any:
        if not self._items:
            raise StopAsyncIteration
        return self._items.pop(0)

    def close(self) -> None:
        self._items.clear()

    async def aclose(self) -> None:
        self._items.clear()


def argument(args: Args, kwargs: Kwargs, place: int, name: str) -> Any:
    return args[place] if place < len(args) else kwargs.get(name)


def with_argument(args: Args, kwargs: Kwargs, place: int, name: str, value: object) -> tuple[Args, Kwargs]:
    """Passed as it was before, because other libraries' wrappers look for it there."""
    if place < len(args):
        return (*args[:place], value, *args[place + 1 :]), kwargs
    return args, kwargs | {name: value}


def appended(instructions: Any, text: str) -> Any:
    """To nothing, to text, or to a list of content blocks."""
    if isinstance(instructions, (list, tuple)):
        return [*instructions, {"type": "text", "text": text}]
    return f"{instructions}\n\n{text}" if instructions else text


def fits(call: Call, schema: Mapping[str, Any]) -> bool:
    """Whether a fallback takes the call's arguments. Else the model would be blamed for a call that it never made."""
    if (given := call.arguments_by_name()) is None:
        return False
    takes_any = schema.get("additionalProperties") or "properties" not in schema
    return set(schema.get("required") or ()) <= set(given) and bool(
        takes_any or set(given) <= set(schema["properties"])
    )


def takes(function: Any, arguments: Mapping[str, Any]) -> bool:
    """`fits`, for a fallback that has no schema."""
    try:
        signature_of(function).bind(**arguments)
    except TypeError:
        log.debug("loopwatch: a fallback does not take the blocked call's arguments")
        return False
    return True


def with_no_tool_choice(_call: object, /, *args: Any, **kwargs: Any) -> tuple[Args, Kwargs]:
    """The arguments of a model call that may ask for no tool, for a method that takes OpenAI's `tool_choice`."""
    return args, kwargs | {"tool_choice": "none"} if kwargs.get("tools") else kwargs


def forces_a_tool(choice: object) -> bool:
    """Whether a request's `tool_choice` rules out a reply in text."""
    mode = choice.get("type") or choice.get("mode") if isinstance(choice, Mapping) else choice
    return bool(choice) and mode not in ("auto", "none")
