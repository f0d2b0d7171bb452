"""What judging needs to resume after a restart, so that a long run does not pin the journal.

Chains that are only seconds old are left out: they are most of what is open, and reading their part of the journal
again rebuilds them. What else that reading meets is known from the tombstones and the saved chains to be a duplicate.
"""

import logging
import os
from pathlib import Path
from typing import Final

import msgspec
from msgspec import Struct

from loopwatch_core.drift import DriftDetector
from loopwatch_core.errors import UsageError
from loopwatch_processor.chains.chain import Chain
from loopwatch_processor.chains.tombstones import Tombstones
from loopwatch_processor.journal.directory import sync_directory
from loopwatch_processor.pipeline import Pipeline

log = logging.getLogger(__name__)

FORMAT: Final = 1


class _Header(Struct):
    format: int


class Checkpoint(_Header):
    clock: float
    judged_until: int  # journal position
    replay_from: int
    chains: list[Chain]
    tombstones: Tombstones
    drift: DriftDetector

    @classmethod
    def of(cls, pipeline: Pipeline, clock: float, position: int, replay_opened_after: float) -> "Checkpoint":
        saved, replay_from = [], position
        for chain in pipeline.assembler.chains.values():
            if chain.opened > replay_opened_after and chain.tracker is None and not chain.counted:
                replay_from = min(replay_from, chain.journal_position)
            else:
                saved.append(chain)
        return cls(FORMAT, clock, position, replay_from, saved, pipeline.assembler.tombstones, pipeline.drift)

    def restore(self, pipeline: Pipeline) -> None:
        pipeline.drift = self.drift
        pipeline.assembler.tombstones = self.tombstones
        for chain in self.chains:
            pipeline.assembler.adopt(chain, self.clock)

    def save(self, path: Path) -> None:
        draft = path.with_suffix(".draft")
        with open(draft, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(msgspec.msgpack.encode(self))
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
        sync_directory(path.parent)  # the journal is trimmed next, so the rename has to be on disk first


def load(path: Path) -> Checkpoint | None:
    if not path.exists():
        return None
    try:
        content = path.read_bytes()
        if msgspec.msgpack.decode(content, type=_Header).format > FORMAT:
            raise UsageError(f"{path} was written by a newer loopwatch. Upgrade, or choose another folder with --data.")
        return msgspec.msgpack.decode(content, type=Checkpoint)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from error
    except (msgspec.DecodeError, UnicodeError) as error:
        aside = path.replace(path.with_suffix(".damaged"))
        log.error("%s is damaged (%s). It is kept as %s; runs that were open start afresh.", path, error, aside.name)
        return None
