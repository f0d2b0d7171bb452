"""The way straight to the processor.

It shares the app's trace ids and resource, and nothing else: not its sampler, limits, context or exporter settings.
The SDK's spans and OTLP exporter read those from the environment, and cost more than all the rules together.
"""

import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Final

from opentelemetry import trace

from loopwatch._export.backlog import Sender, SendError
from loopwatch._export.channel import ChannelError, ChannelFactory
from loopwatch._export.span import Span, hide_usage, new_id

if TYPE_CHECKING:
    import grpc

_EXPORT: Final = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"
TIMEOUT_SECONDS: Final = 10

# A span, and the resource of the app's provider if it has one.
Item = tuple[Span, Any]


class DirectWriter:
    def __init__(self, send: Callable[[Item], None], resource: object) -> None:
        self._send = send
        self.resource = resource

    def start(self, span: Span, parent: Span | None) -> None:
        span.span_id = new_id(8)
        if parent is not None:
            span.trace_id, span.parent_id = parent.trace_id, parent.span_id
        elif (apps := trace.get_current_span().get_span_context()).is_valid:
            span.trace_id, span.parent_id = apps.trace_id.to_bytes(16, "big"), apps.span_id.to_bytes(8, "big")
        else:
            span.trace_id = new_id(16)

    def end(self, span: Span) -> None:
        if span.is_client and self.resource is not None:  # the processor may forward it to the app's backend
            hide_usage(span)
        self._send((span, self.resource))

    def add(self, span: Span, root: Span) -> None:
        span.trace_id = root.trace_id
        self.end(span)

    def context_with(self, span: Span) -> None:
        return None


def sender_for(channels: ChannelFactory) -> Sender[Item]:
    if channels.http_path is None:
        return ProcessorSender(channels)
    from loopwatch._export.http import HttpSender

    return HttpSender(channels, channels.http_path)


class ProcessorSender:
    """Runs on the backlog's thread, which is also where gRPC and protobuf are imported."""

    def __init__(self, channels: ChannelFactory) -> None:
        self._channels = channels
        self.target = str(channels.address)
        self._channel: grpc.Channel | None = None
        # Never used and never closed. When its last channel closes, as ours does before a fork, gRPC shuts down in
        # the background. A child that is forked just then inherits a held lock, and freezes at its first channel.
        self._idle_channel: grpc.Channel | None = None
        self._is_interrupted = False
        self._held_off: tuple[float, ChannelError] | None = None  # until when, and why

    def open(self) -> None:
        import loopwatch._export.otlp  # noqa: F401

        if self._held_off is not None and time.monotonic() < self._held_off[0]:
            raise self._held_off[1].with_traceback(None)
        if self._is_interrupted:
            self._is_interrupted = False
            self.close()
        self._idle_channel = self._idle_channel or self._channels.open()
        self._channel = self._channel or self._channels.open()

    def send(self, batch: list[Item]) -> int:
        import grpc

        from loopwatch._export import otlp

        request = otlp.encode(batch)
        try:
            assert self._channel is not None
            export: grpc.UnaryUnaryMultiCallable[bytes, bytes] = self._channel.unary_unary(_EXPORT)
            reply = export(request, timeout=TIMEOUT_SECONDS, metadata=self._channels.metadata)
        except (grpc.RpcError, ValueError) as error:
            if self._is_interrupted:
                raise SendError("the program forked", retry=True, cause="interrupted") from error
            if not isinstance(error, grpc.RpcError):
                raise
            failure = self._channels.explain(error)
            if failure.hold_off:
                self._held_off = time.monotonic() + failure.hold_off, failure
                self.close()
            raise failure from error
        return otlp.rejected_spans(reply)

    def interrupt(self) -> bool:
        """A future could be cancelled instead, but it needs a new thread, which cannot be had at the exit."""
        if (channel := self._channel) is not None:
            self._is_interrupted = True
            channel.close()
        return True

    def close(self) -> None:
        channel, self._channel = self._channel, None
        if channel is not None:
            channel.close()
