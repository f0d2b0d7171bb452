"""The OTLP receivers. Both transports hand their requests to one Intake."""

from loopwatch_processor.transport.receive.grpc_receiver import GrpcReceiver
from loopwatch_processor.transport.receive.http_app import otlp_http_app
from loopwatch_processor.transport.receive.intake import Intake
from loopwatch_processor.transport.receive.refusals import MAX_REQUEST_BYTES

__all__ = ["MAX_REQUEST_BYTES", "GrpcReceiver", "Intake", "otlp_http_app"]
