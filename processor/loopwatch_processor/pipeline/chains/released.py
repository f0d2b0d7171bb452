"""Encodes and decodes what stands for the released part of a long run: its tracker and its checks.

They declare steps where they hold records. A step that may still be handed to a sink must come back as a whole record.
"""

from typing import Final

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from loopwatch_core.signals.tracker import Tracker
from loopwatch_processor.pipeline.chains.chain import Chain
from loopwatch_processor.pipeline.chains.checks import Checks
from loopwatch_processor.pipeline.record import Record


class _Released(Struct):
    tracker: Tracker | None = None
    checks: Checks | None = None


class Undecoded(Struct):
    """The same two, to be copied into a checkpoint as they are."""

    tracker: msgspec.Raw
    checks: msgspec.Raw


class _AboutARecord(Struct):
    step: Record


class _TrackerRecords(Struct):
    trails: list[_AboutARecord]
    unshown: dict[str, Record]


class _AnswerRecords(Struct):
    waiting: _AboutARecord | None = None


class _CheckRecords(Struct):
    answers: dict[bytes, _AnswerRecords] = {}


class _Records(Struct):
    tracker: _TrackerRecords | None = None
    checks: _CheckRecords | None = None


_decode: Final = msgspec.msgpack.Decoder(_Released).decode
_decode_records: Final = msgspec.msgpack.Decoder(_Records).decode
split: Final = msgspec.msgpack.Decoder(Undecoded).decode


def encode(chain: Chain) -> bytes:
    return msgspec.msgpack.encode(_Released(chain.tracker, chain.checks))


def restore(chain: Chain, encoded: bytes) -> None:
    """From what `encode` gave, or from a whole chain's encoding."""
    released, records = _decode(encoded), _decode_records(encoded)
    chain.tracker, chain.checks = released.tracker, released.checks
    if chain.tracker is not None and records.tracker is not None:
        chain.tracker.unshown.update(records.tracker.unshown)
        for trail, whole in zip(chain.tracker.trails, records.tracker.trails, strict=True):
            trail.step = whole.step
    if chain.checks is not None and records.checks is not None:
        for answers, kept in zip(chain.checks.answers.values(), records.checks.answers.values(), strict=True):
            if answers.waiting is not None and kept.waiting is not None:
                answers.waiting = replace(answers.waiting, step=kept.waiting.step)
