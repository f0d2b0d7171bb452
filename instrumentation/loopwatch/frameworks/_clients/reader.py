"""One request of a client, and its reply. It never reads ahead of the app."""

from collections.abc import AsyncIterator, Callable, Collection, Iterator
from typing import Any

import msgspec

from loopwatch._faults import guarded, log, report
from loopwatch._runtime.raw_clients import ReplyListener
from loopwatch._runtime.steering import Args, Kwargs
from loopwatch.frameworks._clients.api import Api, Body
from loopwatch_core.formats.exchange import ProviderReply, RequestOptions

_decode = msgspec.json.Decoder().decode


class Reader:
    """A client's subclass says where its reply is, and how it takes what a breaker puts in its place."""

    def __init__(self, exchange: ReplyListener, api: Api) -> None:
        self.exchange, self.api = exchange, api
        self.assembly = api.assembly()
        self._came_whole = False

    @staticmethod
    def tool_names(request: RequestOptions, body: Body) -> Collection[object]:
        """Of all the tools on offer, or none where some are not known."""
        return request.tools if all(request.tools) else ()

    def watch(self, args: Args, kwargs: Kwargs) -> tuple[Args, Kwargs]:
        """The arguments to call the client with."""
        return args, kwargs

    def see_result(self, result: Any) -> Any:
        """Takes what the client returned. It gives what is to stand for that, or None."""
        raise NotImplementedError

    def answering(self, message: str, body: Body, args: Args, kwargs: Kwargs) -> Callable[[], Any]:
        """A function that gives what the client would, if the model had said that."""
        raise NotImplementedError

    def changed(self, changes: Body, args: Args, kwargs: Kwargs) -> tuple[Args, Kwargs]:
        """The client's arguments, with these fields in the request."""
        raise NotImplementedError

    def see_reply(self, reply: object) -> None:
        if reply is not None and (read := self.api.read_reply(reply)) is not None:
            self._came_whole = True
            self.tell(read)
        self.exchange.end()

    def tell(self, reply: ProviderReply) -> None:
        self.exchange.replied(reply)

    def see_event(self, event: Any) -> None:
        """It guards itself, as a decorator would double what a chunk costs."""
        try:
            self.exchange.touch()
            if (reply := self.assembly.add(event)) is not None:
                self.tell(reply)
                if self.assembly.is_over:
                    self.exchange.end()
        except Exception as error:
            report("reading a stream", error)

    @guarded
    def see_end(self) -> None:
        if not (self._came_whole or self.exchange.call.ended) and (reply := self.assembly.so_far()) is not None:
            self.tell(reply)
        self.exchange.end()

    # The shared wrappers would make the step current for each event, which costs more than reading it.

    def follow(self, events: Iterator[Any], see: Callable[[Any], None]) -> Iterator[Any]:
        try:
            for event in events:
                see(event)
                yield event
        except BaseException as error:
            self.exchange.end(error)
            if hasattr(events, "close"):
                events.close()
            raise
        self.see_end()

    async def follow_async(self, events: AsyncIterator[Any], see: Callable[[Any], None]) -> AsyncIterator[Any]:
        try:
            async for event in events:
                see(event)
                yield event
        except BaseException as error:
            self.exchange.end(error)
            # A loop that shuts down closes all its generators at once.
            if hasattr(events, "aclose") and not getattr(events, "ag_running", False):
                await events.aclose()
            raise
        self.see_end()

    def following(self, events: Any, see: Callable[[Any], None]) -> Any:
        """A generator of the same sort, which the app may never read."""
        self.exchange.wait_for_reader()
        return self.follow_async(events, see) if hasattr(events, "__anext__") else self.follow(events, see)


def decoded(text: str | bytes) -> Any:
    try:
        return _decode(text)
    except ValueError:
        log.debug("loopwatch: a model's reply is not JSON")
        return None
