"""The control service's methods, who may call them, and the threads that they run on."""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, Final, NamedTuple, TypeAlias

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection, reflection_pb2

from loopwatch_core.breakers.fleet.policy import BreakerId
from loopwatch_core.errors import UsageError
from loopwatch_processor.common.access import Access, Role
from loopwatch_processor.fleet.breakers.fleet import Fleet
from loopwatch_processor.fleet.breakers.operations import NeverCalled, Status
from loopwatch_processor.fleet.control import streams
from loopwatch_processor.fleet.control.client import name_in
from loopwatch_processor.fleet.control.streams import MOST_WATCHERS, Feed, Streams
from loopwatch_processor.store.database import StoreError
from loopwatch_processor.transport.receive.grpc_receiver import authorization_in
from loopwatch_proto import control_pb2 as pb
from loopwatch_proto.control import SERVICE

_OTLP: Final = (
    "opentelemetry.proto.collector.trace.v1.TraceService",
    "opentelemetry.proto.collector.logs.v1.LogsService",
)
_REQUEST_THREADS: Final = 4
_LONGEST_LEASE_ID: Final = 64

_Behaviour = Callable[[Any, grpc.ServicerContext], Any]
_Handler: TypeAlias = "grpc.RpcMethodHandler[Any, Any]"


class _Method(NamedTuple):
    needs: Role
    handler: _Handler


class ControlService:
    """The gRPC control service. Give `add_to` to the GrpcReceiver, and call `stop` before stopping that."""

    def __init__(
        self,
        fleet: Fleet,
        access: Access,
        most_watchers: int = MOST_WATCHERS,
        policies: Feed[pb.Policy] | None = None,
        lessons: Feed[pb.Lesson] | None = None,
    ) -> None:
        self._fleet = fleet
        self._access = access
        self._watches = Streams(fleet.cache, most_watchers, policies, lessons)
        self._health = health.HealthServicer()
        # None of them is the pool that receives spans. Threads start on demand, and the spare ones refuse watchers.
        self._watching = ThreadPoolExecutor(most_watchers + _REQUEST_THREADS, thread_name_prefix="control-watch")
        self._probing, self._operating, self._reflecting = (
            ThreadPoolExecutor(_REQUEST_THREADS, thread_name_prefix=f"control-{job}")
            for job in ("probe", "operate", "reflect")
        )

    def add_to(self, server: grpc.Server) -> None:
        server.add_generic_rpc_handlers([_Guarded(self._methods(), self._access)])
        health_pb2_grpc.add_HealthServicer_to_server(self._health, server)  # needs no token, like /healthz
        for service in (SERVICE, *_OTLP):
            self._health.set(service, health_pb2.HealthCheckResponse.SERVING)

    def stop(self) -> None:
        self._watches.close()
        self._health.enter_graceful_shutdown()

    def _methods(self) -> dict[str, _Method]:
        def unary(work: Callable[[Any], Any], request: Any, role: Role, pool: ThreadPoolExecutor) -> _Method:
            behaviour = _on(pool, partial(_explained, work))
            return _Method(role, grpc.unary_unary_rpc_method_handler(behaviour, request.FromString, _serialized))

        watch: _Handler = grpc.unary_stream_rpc_method_handler(
            _on(self._watching, self._watches.serve), pb.WatchRequest.FromString, _serialized
        )
        return {
            f"/{SERVICE}/Watch": _Method("agent", watch),
            f"/{SERVICE}/Probe": unary(self._probe, pb.ProbeRequest, "agent", self._probing),
            f"/{SERVICE}/List": unary(self._list, pb.ListRequest, "agent", self._operating),
            f"/{SERVICE}/ForceOpen": unary(self._force_open, pb.ChangeRequest, "admin", self._operating),
            f"/{SERVICE}/Reset": unary(self._reset, pb.ChangeRequest, "admin", self._operating),
            f"/{SERVICE}/Disable": unary(self._disable, pb.ChangeRequest, "admin", self._operating),
            f"/{reflection.SERVICE_NAME}/ServerReflectionInfo": _Method("agent", self._reflection()),
        }

    def _reflection(self) -> _Handler:
        # Reflection describes only what has been imported.
        import opentelemetry.proto.collector.logs.v1.logs_service_pb2
        import opentelemetry.proto.collector.trace.v1.trace_service_pb2  # noqa: F401

        servicer = reflection.ReflectionServicer([SERVICE, *_OTLP, health.SERVICE_NAME, reflection.SERVICE_NAME])
        behaviour = _on(self._reflecting, servicer.ServerReflectionInfo)
        return grpc.stream_stream_rpc_method_handler(
            behaviour, reflection_pb2.ServerReflectionRequest.FromString, _serialized
        )

    def _probe(self, request: pb.ProbeRequest) -> pb.ProbeResponse:
        if not 0 < len(request.lease) <= _LONGEST_LEASE_ID or not 0 <= request.pace < math.inf:
            raise UsageError(f"A lease has 1 to {_LONGEST_LEASE_ID} characters, and a pace is 0 or more.")
        grant = self._fleet.lease(name_in(request.id), request.lease, request.pace, request.used)
        return pb.ProbeResponse(use_within=grant.use_within, ask_again_in=grant.ask_again_in)

    def _list(self, request: pb.ListRequest) -> pb.ListResponse:
        operations, matching = self._fleet.operations, name_in(request.matching)
        listing = operations.listing(matching)
        return pb.ListResponse(
            breakers=map(streams.of_status, listing.breakers),
            history=map(streams.of_change, operations.history(matching, request.history)),
            omitted=listing.omitted,
        )

    def _force_open(self, request: pb.ChangeRequest) -> pb.ChangeResponse:
        name = self._checked_name(request)
        return _changed(self._fleet.operations.force_open(name, request.who, request.why, request.expires_in))

    def _reset(self, request: pb.ChangeRequest) -> pb.ChangeResponse:
        return _changed(self._fleet.operations.reset(name_in(request.id), request.who, request.why))

    def _disable(self, request: pb.ChangeRequest) -> pb.ChangeResponse:
        name = self._checked_name(request)
        return _changed(self._fleet.operations.disable(name, request.who, request.why, request.expires_in))

    def _checked_name(self, request: pb.ChangeRequest) -> BreakerId:
        name = name_in(request.id)
        if not request.anyway:
            try:
                self._fleet.operations.check_called(name)
            except NeverCalled as error:
                raise UsageError(f"{error} If the name is right, add --anyway.") from error
        return name


class _Guarded(grpc.GenericRpcHandler):
    """It refuses as a stream would, so a stranger's request is never read."""

    def __init__(self, methods: dict[str, _Method], access: Access) -> None:
        self._methods = methods
        self._access = access

    def service(self, handler_call_details: grpc.HandlerCallDetails) -> "_Handler | None":
        method = self._methods.get(handler_call_details.method)
        if method is None:
            return None
        authorization = authorization_in(handler_call_details.invocation_metadata)
        if self._access.allows(method.needs, authorization):
            return method.handler
        return grpc.stream_unary_rpc_method_handler(partial(_refuse, self._access.role_of(authorization)))


def _refuse(role: Role | None, _unread: object, context: grpc.ServicerContext) -> None:
    if role is None:
        context.abort(grpc.StatusCode.UNAUTHENTICATED, "The token is missing or wrong.")
    context.abort(
        grpc.StatusCode.PERMISSION_DENIED,
        "This needs the admin's token." if role == "agent" else "The read token is for the page and the API.",
    )


def _on(pool: ThreadPoolExecutor, behaviour: _Behaviour) -> _Behaviour:
    """gRPC runs it on that pool instead of the server's."""
    placed = partial(behaviour)
    placed.experimental_thread_pool = pool  # type: ignore[attr-defined]
    return placed


def _explained(work: Callable[[Any], Any], request: Any, context: grpc.ServicerContext) -> Any:
    try:
        return work(request)
    except StoreError as error:
        context.abort(grpc.StatusCode.FAILED_PRECONDITION, str(error))
    except UsageError as error:
        context.abort(grpc.StatusCode.INVALID_ARGUMENT, str(error))


def _changed(statuses: list[Status]) -> pb.ChangeResponse:
    return pb.ChangeResponse(breakers=map(streams.of_status, statuses))


def _serialized(message: Any) -> bytes:
    encoded: bytes = message.SerializeToString()
    return encoded
