"""The OTLP receivers. Both transports hand their requests to one Intake."""

from loopwatch_processor.receive.grpc_receiver import GrpcReceiver
from loopwatch_processor.receive.http_app import otlp_http_app
from loopwatch_processor.receive.intake import Intake
from loopwatch_processor.receive.refusals import MAX_REQUEST_BYTES

__all__ = ["MAX_REQUEST_BYTES", "GrpcReceiver", "Intake", "otlp_http_app"]
