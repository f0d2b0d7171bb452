"""What judging needs to resume after a restart, so that a long run does not pin the journal.

Chains that are only seconds old are left out: they are most of what is open, and reading their part of the journal
again rebuilds them. What else that reading meets is known from the tombstones and the saved chains to be a duplicate.

The file is a row of MessagePack frames, each after its length: the checkpoint, then one chain at a time, so that
saving takes next to no memory. It holds the structs by their field names, less the fields that have their default. So
a new field needs a default, and a field whose name, type or default changes needs a step in `checkpoint_migrations`.

A spare copy lies beside it, since the journal soon lets go of the spans that it was made from.
"""

import logging
import os
import re
import shutil
import struct
import time
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO, Final

import msgspec
from msgspec import Struct
from msgspec.structs import replace
from xxhash import xxh32_intdigest

from loopwatch_core.checks.drift import DriftDetector
from loopwatch_core.errors import UsageError
from loopwatch_core.text.masking import mask_private
from loopwatch_processor.pipeline.chains import released
from loopwatch_processor.pipeline.chains.chain import Chain
from loopwatch_processor.pipeline.chains.memory import restore_repeats
from loopwatch_processor.pipeline.chains.spill import Spill
from loopwatch_processor.pipeline.chains.tombstones import Tombstones
from loopwatch_processor.pipeline.pipeline import Pipeline
from loopwatch_processor.serve.checkpoint_migrations import FORMAT, migrate
from loopwatch_processor.transport.journal.directory import sync_directory

log = logging.getLogger(__name__)

FILE_NAME: Final = "chains.checkpoint"
_DAMAGED_KEPT_FOR: Final = 86400  # seconds. It holds content, and nothing else would remove it
_HEAD: Final = struct.Struct(">II")  # of a frame: its length and its checksum
# These join a run's parts, or were made free of content when they were read.
_IDS: Final = frozenset(
    "conversation call_id inferred_calls origin tenant name agent feedback_to verdict breaker profile".split()
)
_WORD: Final = re.compile(r"[a-z_]{0,24}")  # it may be one of a closed set, which a user's pattern must not change
_ENCODED_CONTENT: Final = ("unread", "shown", "said")

_masked_text = lru_cache(maxsize=256)(mask_private)
_encode = msgspec.msgpack.Encoder().encode


class _Header(Struct):
    format: int


class Checkpoint(_Header):
    """The state of the pipeline at one position in the journal."""

    clock: float
    judged_until: int  # journal position
    replay_from: int
    tombstones: Tombstones
    drift: DriftDetector
    chain_count: int
    chains: list[Chain] = []

    @classmethod
    def of(
        cls, pipeline: Pipeline, clock: float, position: int, replay_opened_after: float, trimmed_to: int = 0
    ) -> "Checkpoint":
        saved, replay_from, spilled = [], position, pipeline.assembler.spill.of
        for chain in pipeline.assembler.chains.values():
            can_be_replayed = chain.opened > replay_opened_after and chain.journal_position >= trimmed_to
            if can_be_replayed and chain.tracker is None and not (chain.counted or chain.trace_id in spilled):
                replay_from = min(replay_from, chain.journal_position)
            else:
                saved.append(chain)
        tombstones = pipeline.assembler.tombstones
        return cls(FORMAT, clock, position, replay_from, tombstones, pipeline.drift, len(saved), saved)

    def restore(self, pipeline: Pipeline) -> None:
        pipeline.drift = self.drift
        pipeline.assembler.tombstones = self.tombstones
        for chain in self.chains:
            pipeline.assembler.adopt(chain, self.clock)

    def save(self, path: Path, mask: tuple[str, ...] | None = None, spill: Spill | None = None) -> None:
        """With `mask`, the user's patterns, content is masked: that is for a file that may lie for long.

        `spill` is that of the pipeline that the chains are from.
        """
        to_save = (spill or Spill()).to_save
        draft = path.with_suffix(".draft")
        spare_of(path).unlink(missing_ok=True)  # first, so that it is never older than the file, nor in its way
        with _create(draft) as file:
            _write_frame(file, replace(self, chains=[]))
            for lean in map(to_save, self.chains):
                _write_frame(file, lean if mask is None else _masked(msgspec.msgpack.decode(_encode(lean)), mask))
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
        sync_directory(path.parent)  # the journal is trimmed next, so the rename has to be on disk first
        _copy_to_spare(path)
        damaged = path.with_suffix(".damaged")
        if damaged.exists() and time.time() - damaged.stat().st_ctime > _DAMAGED_KEPT_FOR:
            damaged.unlink()


def spare_of(path: Path) -> Path:
    return path.with_suffix(".spare")


def _create(path: Path) -> BinaryIO:
    return open(path, "wb", opener=lambda name, flags: os.open(name, flags, 0o600))


def _copy_to_spare(path: Path) -> None:
    """It is not synced: a power cut leaves the file itself whole."""
    try:
        _create(spare_of(path)).close()
        shutil.copyfile(path, spare_of(path))
    except OSError as error:
        log.warning("%s has no spare copy until the next checkpoint: %s", path, error.strerror)
        spare_of(path).unlink(missing_ok=True)


def load(path: Path, spill: Spill | None = None, on_damage: Callable[[], None] = lambda: None) -> Checkpoint | None:
    """Records go to the `spill` as they are read, since there may be more than memory holds."""
    spill = spill or Spill()
    if not path.exists():
        return None
    try:
        with path.open("rb") as file:
            return _read(file, path, spill, on_damage)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from error
    except (msgspec.DecodeError, UnicodeError) as error:
        spill.clear()
        on_damage()
        if spare_of(path).exists():
            log.error("%s is damaged (%s), so its spare copy takes its place.", path, error)
            spare_of(path).replace(path)
            return load(path, spill, on_damage)
        aside = path.replace(path.with_suffix(".damaged"))
        log.error(
            "%s is damaged (%s). It is kept for a day as %s; runs that were open start afresh.", path, error, aside.name
        )
        return None


def _read(file: BinaryIO, path: Path, spill: Spill, on_damage: Callable[[], None]) -> Checkpoint:
    first = _read_frame(file)
    saved_format = msgspec.msgpack.decode(first, type=_Header).format
    if saved_format > FORMAT:
        raise UsageError(f"{path} was written by a newer loopwatch. Upgrade, or choose another folder with --data.")
    saved = replace(msgspec.msgpack.decode(_migrated(first, Checkpoint, saved_format), type=Checkpoint), format=FORMAT)
    for _ in range(saved.chain_count):
        try:
            saved.chains.append(chain := _decode_chain(_migrated(_read_frame(file), Chain, saved_format)))
        except (msgspec.DecodeError, UnicodeError) as error:
            if spare_of(path).exists():
                raise
            on_damage()
            lost = saved.chain_count - len(saved.chains)
            log.error("%s is damaged (%s). %d open run(s) keep only what the journal still holds.", path, error, lost)
            # The tombstones are whole, so what was judged is not counted again.
            return replace(saved, replay_from=0, chain_count=len(saved.chains))
        restore_repeats(chain.pending)
        if chain.can_spill:
            spill.put([chain], saved.clock)
    return saved


def _migrated(frame: bytes, kind: type, saved_format: int) -> bytes:
    if saved_format == FORMAT:
        return frame
    migrate(data := msgspec.msgpack.decode(frame), kind, saved_format)
    return _encode(data)


def _decode_chain(frame: bytes) -> Chain:
    chain = msgspec.msgpack.decode(frame, type=Chain)
    if chain.tracker is not None:
        released.restore(chain, frame)
    return chain


def _masked(data: object, also: tuple[str, ...], field: object = "") -> object:
    """Every text but the ids, so that a field that is added later is masked too. Digests still join what was equal."""
    if isinstance(data, dict):
        return {key: item if key in _IDS else _masked(item, also, key) for key, item in data.items()}
    if isinstance(data, list):
        return [_masked(item, also, field) for item in data]
    if isinstance(data, bytes) and field in _ENCODED_CONTENT:
        return _masked_text(data.decode(errors="surrogateescape"), also).encode(errors="surrogateescape")
    return _masked_text(data, also) if isinstance(data, str) and not _WORD.fullmatch(data) else data


def _write_frame(file: BinaryIO, content: object) -> None:
    frame = _encode(content)
    file.write(_HEAD.pack(len(frame), xxh32_intdigest(frame)))
    file.write(frame)


def _read_frame(file: BinaryIO) -> bytes:
    head = file.read(_HEAD.size)
    size, checksum = _HEAD.unpack(head) if len(head) == _HEAD.size else (0, 0)
    if not 0 < size <= os.fstat(file.fileno()).st_size or xxh32_intdigest(frame := file.read(size)) != checksum:
        raise msgspec.DecodeError("a part of it is cut off or changed")
    return frame
