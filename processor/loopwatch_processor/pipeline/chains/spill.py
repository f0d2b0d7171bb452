"""Keeps the records of open traces on disk while memory is short, so that none has to be judged before its time.

A chain stays in memory, and its new records gather in `pending` as ever. Those on disk are older, in parts that are
written once. So is what stands for a long run's released part, which changes only after it was taken back.
The file has no name, so it ends with the process: the checkpoint and the journal are what lasts.
"""

import logging
import math
import os
import shutil
import sqlite3
import struct
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Final, NamedTuple, cast

import msgspec
from msgspec import Struct
from msgspec.structs import asdict, replace

from loopwatch_core.bounded import WarningLimiter
from loopwatch_processor.pipeline.chains import memory, released
from loopwatch_processor.pipeline.chains.chain import Chain
from loopwatch_processor.pipeline.record import Record

log = logging.getLogger(__name__)

_LEFT_FREE: Final = 256 * 1024**2  # of the disk, for the journal and the store
_DIGESTS_KEPT: Final = 32  # more than a prompt holds of older results
_ARRAY: Final = struct.Struct(">BI")  # what opens a list of any length in MessagePack: a tag, and the length
_ARRAY_TAG: Final = 0xDD
_SETUP: Final = """
    PRAGMA journal_mode = MEMORY; PRAGMA synchronous = OFF; PRAGMA locking_mode = EXCLUSIVE; PRAGMA secure_delete = OFF;
    CREATE TABLE parts (key INTEGER PRIMARY KEY, records BLOB)
"""

_encoder = msgspec.msgpack.Encoder()
_decode_records = msgspec.msgpack.Decoder(list[Record]).decode
_decode_ids = msgspec.msgpack.Decoder(tuple[dict[bytes, None], set[bytes]]).decode
_decode_digests = msgspec.msgpack.Decoder(list[int]).decode


class Spilled(Struct, gc=False):
    """What memory knows of a chain's records on disk."""

    service: str
    arrived: float = math.inf  # of the first
    start: float = math.inf  # of the earliest
    keys: tuple[int, ...] = ()  # of its parts
    released: int | None = None  # the key of its tracker and its checks
    count: int = 0
    size: int = 0
    weight: int = 0  # that they had in memory
    digests: bytes = _encoder.encode([])  # of the latest results, which a later part need not repeat
    ids: bytes = b""  # the chain's `seen` and `counted`, while it has no use for them


class _Load(NamedTuple):
    """What one chain puts on disk at a time. Either its records or its released part may be empty."""

    records: bytes
    digests: bytes
    released: bytes


class Spill:
    """For one thread at a time. Without a folder it has no room. What reads raises OSError if the disk fails."""

    def __init__(self, folder: Path | None = None, max_bytes: int = 0) -> None:
        self.of: dict[bytes, Spilled] = {}  # by trace
        self.size = 0
        self._folder, self._max_bytes = folder, max_bytes
        self._database: sqlite3.Connection | None = None
        self._next_key = 0
        self._dead: list[int] = []
        self._warnings = WarningLimiter(600)

    def put(self, chains: Sequence[Chain], now: float) -> bool:
        """Moves their records to disk, and lightens their weight. False if there is no room, and nothing changed."""
        if self._folder is None or self.size >= self._max_bytes:
            return False
        try:
            loads = [_Load(*self._part_of(chain), released.encode(chain) if chain.tracker else b"") for chain in chains]
            blobs = [blob for load in loads for blob in (load.records, load.released) if blob]
            if shutil.disk_usage(self._folder).free - sum(map(len, blobs)) < _LEFT_FREE:
                raise OSError("the disk is nearly full")
            with self._opened(self._folder) as database:
                database.executemany("DELETE FROM parts WHERE key = ?", zip(self._dead))
                database.executemany("INSERT INTO parts VALUES (?, ?)", enumerate(blobs, self._next_key))
        except (OSError, sqlite3.Error, UnicodeError) as error:
            if self._warnings.allows(now=now):
                log.warning("open traces cannot be moved to %s, so some may be judged early: %s", self._folder, error)
            return False
        self._dead = []
        for chain, load in zip(chains, loads, strict=True):
            self._note(chain, load)
        return True

    def wake(self, chain: Chain) -> None:
        """Gives a chain its ids back, which it needs to take more spans."""
        if (spilled := self.of.get(chain.trace_id)) is not None and spilled.ids:
            (chain.seen, chain.counted), spilled.ids = _decode_ids(spilled.ids), b""
            chain.weight += (weight := memory.SPAN_ID * len(chain.seen))
            spilled.weight -= weight

    def take_back(self, chain: Chain) -> None:
        if (spilled := self.of.get(chain.trace_id)) is not None:
            chain.pending = self._records(spilled) + chain.pending
            self._restore_released(chain, spilled)
            self.wake(chain)
            chain.weight += spilled.weight
            self.discard(chain)

    @contextmanager
    def lent(self, chain: Chain) -> Iterator[None]:
        """The chain is whole meanwhile. What is done to its older records does not last."""
        if (spilled := self.of.get(chain.trace_id)) is None:
            yield
            return
        newer = chain.pending
        chain.pending = self._records(spilled) + newer
        self._restore_released(chain, spilled)
        if spilled.ids:
            chain.seen, chain.counted = _decode_ids(spilled.ids)
        try:
            yield
        finally:
            chain.pending = newer
            if spilled.released is not None:
                chain.tracker = chain.checks = None
            if spilled.ids:
                _pack_ids(chain, spilled)

    def discard(self, chain: Chain) -> None:
        if (spilled := self.of.pop(chain.trace_id, None)) is not None:
            self._dead += spilled.keys if spilled.released is None else (*spilled.keys, spilled.released)
            self.size -= spilled.size
            if not self.of:
                self.clear()

    def clear(self) -> None:
        """Gives the disk its room back."""
        if self._database is not None:
            self._database.close()
        self.of, self.size, self._database, self._dead = {}, 0, None, []

    def to_save(self, chain: Chain) -> Chain:
        """A copy with all that it has, fit only to be encoded: the parts on disk are not decoded for it."""
        if (spilled := self.of.get(chain.trace_id)) is None:
            return replace(chain, pending=memory.without_repeats(chain.pending, {}))
        head = _ARRAY.pack(_ARRAY_TAG, spilled.count + len(chain.pending))
        pending = msgspec.Raw(b"".join([head, *self._parts(spilled.keys), self._part_of(chain)[0]]))
        seen, counted = _decode_ids(spilled.ids) if spilled.ids else (chain.seen, chain.counted)
        weight = chain.weight + spilled.weight
        whole = replace(chain, pending=cast("Any", pending), seen=seen, counted=counted, weight=weight)
        if spilled.released is None:
            return whole
        return replace(whole, **asdict(released.split(*self._parts([spilled.released]))))

    def _part_of(self, chain: Chain) -> tuple[bytes, bytes]:
        """Its records in memory one after another, and the digests for the next part."""
        spilled = self.of.get(chain.trace_id)
        known = dict.fromkeys(_decode_digests(spilled.digests)) if spilled is not None else {}
        part = b"".join(map(_encoder.encode, memory.without_repeats(chain.pending, known)))
        return part, _encoder.encode(list(known)[-_DIGESTS_KEPT:])

    def _note(self, chain: Chain, load: _Load) -> None:
        spilled = self.of[chain.trace_id] = self.of.get(chain.trace_id) or Spilled(chain.service)
        if chain.pending:
            spilled.arrived = min(spilled.arrived, chain.pending[0].arrived)
            spilled.start = min(spilled.start, *(record.start for record in chain.pending))
            spilled.keys += (self._key_for(spilled, load.records),)
            spilled.digests = load.digests
            spilled.count += len(chain.pending)
            chain.pending = []
        if load.released:
            spilled.released = self._key_for(spilled, load.released)
            chain.tracker = chain.checks = None
        _pack_ids(chain, spilled)
        packed = len(spilled.ids) + len(spilled.digests)
        left = memory.of_a_spilled_chain(len(spilled.keys), packed, chain.earlier is not None)
        spilled.weight += chain.weight - left
        chain.weight = left

    def _key_for(self, spilled: Spilled, blob: bytes) -> int:
        """In the order in which `put` wrote them."""
        spilled.size += len(blob)
        self.size += len(blob)
        self._next_key += 1
        return self._next_key - 1

    def _restore_released(self, chain: Chain, spilled: Spilled) -> None:
        if spilled.released is not None:
            released.restore(chain, *self._parts([spilled.released]))

    def _opened(self, folder: Path) -> sqlite3.Connection:
        if self._database is None:
            descriptor, path = tempfile.mkstemp(".spill", dir=folder)
            os.close(descriptor)
            try:
                database = sqlite3.connect(path, check_same_thread=False)
                database.executescript(_SETUP)
            finally:
                Path(path).unlink()
            self._database = database
        return self._database

    def _parts(self, keys: Sequence[int]) -> list[bytes]:
        assert self._database is not None
        execute = self._database.execute
        try:
            return [execute("SELECT records FROM parts WHERE key = ?", (key,)).fetchone()[0] for key in keys]
        except sqlite3.Error as error:
            raise OSError(0, f"open traces cannot be read back from the disk ({error})") from error

    def _records(self, spilled: Spilled) -> list[Record]:
        records = _decode_records(b"".join([_ARRAY.pack(_ARRAY_TAG, spilled.count), *self._parts(spilled.keys)]))
        memory.restore_repeats(records)
        return records


def _pack_ids(chain: Chain, spilled: Spilled) -> None:
    spilled.ids, chain.seen, chain.counted = _encoder.encode((chain.seen, chain.counted)), {}, set()
