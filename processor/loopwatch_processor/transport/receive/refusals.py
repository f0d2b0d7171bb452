"""Why a whole request can be refused, and how each transport says so."""

from http import HTTPStatus

import grpc

MAX_REQUEST_BYTES = 64 << 20
RETRY_AFTER_SECONDS = 1
NO_METRICS = (
    "loopwatch receives OTLP traces and logs, not metrics. "
    "Send metrics elsewhere with OTEL_EXPORTER_OTLP_METRICS_ENDPOINT, or set OTEL_METRICS_EXPORTER=none."
)


class Refusal(Exception):
    """The message is for the sender."""

    result: str  # how the request is counted
    grpc_code: grpc.StatusCode
    http_status: HTTPStatus


class Invalid(Refusal):
    result = "invalid"
    grpc_code = grpc.StatusCode.INVALID_ARGUMENT
    http_status = HTTPStatus.BAD_REQUEST


class Unsupported(Invalid):
    http_status = HTTPStatus.UNSUPPORTED_MEDIA_TYPE


class Unauthenticated(Refusal):
    result = "unauthenticated"
    grpc_code = grpc.StatusCode.UNAUTHENTICATED
    http_status = HTTPStatus.UNAUTHORIZED

    def __init__(self) -> None:
        super().__init__(
            "The token is missing or wrong. Set LOOPWATCH_TOKEN, or send the header `Authorization: Bearer TOKEN`."
        )


class FromWebPage(Refusal):
    result = Unauthenticated.result
    http_status = HTTPStatus.FORBIDDEN

    def __init__(self) -> None:
        super().__init__("This port has no token, so it takes no request with an Origin header, as a web page sends.")


class TooLarge(Refusal):
    result = "too_large"
    grpc_code = grpc.StatusCode.RESOURCE_EXHAUSTED
    http_status = HTTPStatus.REQUEST_ENTITY_TOO_LARGE

    def __init__(self, fault: str = f"is over {MAX_REQUEST_BYTES >> 20} MiB uncompressed") -> None:
        super().__init__(f"The request {fault}. Send smaller batches.")


class Abandoned(Refusal):
    """The sender gave up, or was cut off, before its request was read. It may send it again."""

    result = "abandoned"
    grpc_code = grpc.StatusCode.CANCELLED
    http_status = HTTPStatus.SERVICE_UNAVAILABLE  # OTLP does not retry after 408

    def __init__(self) -> None:
        super().__init__("The request did not arrive in time.")


class PushedBack(Refusal):
    result = "pushed_back"
    grpc_code = grpc.StatusCode.UNAVAILABLE
    http_status = HTTPStatus.SERVICE_UNAVAILABLE
