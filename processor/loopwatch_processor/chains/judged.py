"""What the pipeline hands to its ends: the metrics, the forwarder and the report."""

from msgspec import Struct

from loopwatch_core.steps import Finding, Signal
from loopwatch_core.vocabulary import RunState
from loopwatch_processor.record import Record


class Run(Struct, frozen=True):
    record: Record
    state: RunState
    turns: int  # model calls
    tokens: int


class Judged(Struct):
    """A part of one trace's verdicts. A long run gives several, and each item stands in exactly one."""

    trace_id: bytes
    steps: list[Record] = []
    signals: list[Signal] = []  # resolved here
    stated_signals: list[Signal] = []  # resolved before, so they already have a span
    findings: list[Finding] = []
    runs: list[Run] = []
    missing_signals: list[tuple[Record, int]] = []  # a run, and how many of its signals never arrived
