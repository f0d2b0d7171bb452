"""What the agent hears from the processor. Importing this loads no gRPC."""

from loopwatch._control.local_copy import Open, Probe
from loopwatch._control.view import FleetView, stop_early_subscription, subscribe_early

__all__ = ["FleetView", "Open", "Probe", "stop_early_subscription", "subscribe_early"]
