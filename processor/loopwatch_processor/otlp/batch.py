"""The unit that moves between the stages: one OTLP export request, as protobuf bytes."""

from enum import IntEnum
from typing import NamedTuple


class BatchKind(IntEnum):
    """Whether a batch holds traces or logs. The journal stores these numbers, so they never change."""

    TRACES = 1
    LOGS = 2
    DERIVED_TRACES = 3  # spans that the processor made itself: forwarded, never judged


class Batch(NamedTuple):
    """One OTLP export request, as protobuf bytes."""

    kind: BatchKind
    payload: bytes
