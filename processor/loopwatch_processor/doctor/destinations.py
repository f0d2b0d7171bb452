"""What is wrong with the addresses that the program would use."""

from loopwatch_processor.doctor.diagnosis import DestinationStatus
from loopwatch_processor.doctor.report import Advice


def destination_row(destination: DestinationStatus) -> tuple[str, ...]:
    states = {
        "silent": "does not answer",
        "refuses": "cannot be used",
        "invalid": "is not valid",
        "nowhere": "",
        "unchecked": "not checked",
    }
    return destination.description, states.get(destination.state, destination.state)


def destination_problems(destination: DestinationStatus, is_control: bool = False) -> list[Advice]:
    name = "control_endpoint" if is_control else "endpoint"
    variable = f"LOOPWATCH_{name.upper()}"
    example = f"{variable}=HOST:4317"
    if destination.state == "invalid":
        fix = "write host:port, or an http://, https://, grpc:// or grpcs:// URL"
        return [Advice(f"the {name} is not an address", fix, example)]
    if destination.state == "nowhere":
        return [Advice("spans go nowhere, unless the app sets a TracerProvider", "name the processor", example)]
    what, _, advice = destination.detail.partition("; ")
    if destination.state == "refuses":
        cannot = "breakers, policies and lessons cannot come from" if is_control else "spans cannot be sent to"
        return [Advice(f"{cannot} {destination.description}: {what}", advice)]
    if destination.state != "silent":
        return []
    if "TLS" in advice:
        fix = "if the processor uses TLS, write the endpoint with https://; else name its --grpc port"
        example = f"{variable}=https://{destination.description}"
        return [Advice(f"{destination.description} hangs up on a connection without TLS", fix, example)]
    fix = "start `loopwatch serve` there, or name the address of its --grpc port"
    fix += "; an app that sets its own TracerProvider sends through that instead" if destination.is_default else ""
    return [Advice(f"no processor answers at {destination.description} ({what})", fix, example)]
