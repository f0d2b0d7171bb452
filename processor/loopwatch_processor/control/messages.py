"""Between the processor's own types and the protocol's."""

from loopwatch_core.fleet.names import BreakerId, as_part
from loopwatch_processor.breakers.board import Standing, Subscriber
from loopwatch_processor.breakers.operations import Status
from loopwatch_processor.breakers.store import BreakerChange
from loopwatch_proto import control_pb2 as pb
from loopwatch_proto.control import state_number


def agent_in(request: pb.WatchRequest) -> Subscriber:
    services = sorted({(as_part(service.name), as_part(service.environment)) for service in request.services})
    except_tools = sorted(set(map(as_part, request.except_tools)))
    return Subscriber(tuple(services), request.blocks, tuple(except_tools), request.obeys_forced_open)


def of_standing(name: BreakerId, standing: Standing, now: float) -> pb.BreakerUpdate:
    state, until = standing
    remaining = max(until - now, 1e-3) if until else 0.0  # 0 would mean no end
    return pb.BreakerUpdate(id=_of_name(name), state=state_number(state), remaining=remaining)


def of_status(status: Status) -> pb.Breaker:
    fields = status._asdict()
    fields["state"] = state_number(status.state)
    return pb.Breaker(id=_of_name(fields.pop("breaker")), **fields)


def of_change(change: BreakerChange) -> pb.Change:
    return pb.Change(
        id=_of_name(change.breaker),
        time=change.at,
        previous=state_number(change.previous),
        state=state_number(change.state),
        who=change.who,
        why=change.why,
        trace_id=change.trace_id,
    )


def _of_name(name: BreakerId) -> pb.BreakerId:
    return pb.BreakerId(**name._asdict())
