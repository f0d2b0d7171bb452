"""Keeps the records of open traces on disk while memory is short, so that none has to be judged before its time.

A chain stays in memory, and its new records gather in `pending` as ever. Those on disk are older, in parts that are
written once. The file has no name, so it ends with the process: the checkpoint and the journal are what lasts.
"""

import logging
import os
import shutil
import sqlite3
import struct
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Final, cast

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from loopwatch_core.bounded import WarningLimiter
from loopwatch_processor.pipeline.chains import memory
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
    arrived: float  # of the first
    start: int  # of the earliest
    keys: tuple[int, ...] = ()  # of its parts
    count: int = 0
    size: int = 0
    weight: int = 0  # that they had in memory
    digests: bytes = _encoder.encode([])  # of the latest results, which a later part need not repeat
    ids: bytes = b""  # the chain's `seen` and `counted`, while it has no use for them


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
            parts = [self._part_of(chain) for chain in chains]
            if shutil.disk_usage(self._folder).free - sum(len(part) for part, _ in parts) < _LEFT_FREE:
                raise OSError("the disk is nearly full")
            with self._opened(self._folder) as database:
                database.executemany("DELETE FROM parts WHERE key = ?", zip(self._dead))
                database.executemany(
                    "INSERT INTO parts VALUES (?, ?)", enumerate((p for p, _ in parts), self._next_key)
                )
        except (OSError, sqlite3.Error, UnicodeError) as error:
            if self._warnings.allows(now=now):
                log.warning("open traces cannot be moved to %s, so some may be judged early: %s", self._folder, error)
            return False
        self._dead = []
        for chain, (part, digests) in zip(chains, parts, strict=True):
            self._note(chain, len(part), digests)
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
        if spilled.ids:
            chain.seen, chain.counted = _decode_ids(spilled.ids)
        try:
            yield
        finally:
            chain.pending = newer
            if spilled.ids:
                _pack_ids(chain, spilled)

    def discard(self, chain: Chain) -> None:
        if (spilled := self.of.pop(chain.trace_id, None)) is not None:
            self._dead += spilled.keys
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
        pending = msgspec.Raw(b"".join([head, *self._parts(spilled), self._part_of(chain)[0]]))
        seen, counted = _decode_ids(spilled.ids) if spilled.ids else (chain.seen, chain.counted)
        weight = chain.weight + spilled.weight
        return replace(chain, pending=cast("Any", pending), seen=seen, counted=counted, weight=weight)

    def _part_of(self, chain: Chain) -> tuple[bytes, bytes]:
        """Its records in memory one after another, and the digests for the next part."""
        spilled = self.of.get(chain.trace_id)
        known = dict.fromkeys(_decode_digests(spilled.digests)) if spilled is not None else {}
        part = b"".join(map(_encoder.encode, memory.without_repeats(chain.pending, known)))
        return part, _encoder.encode(list(known)[-_DIGESTS_KEPT:])

    def _note(self, chain: Chain, size: int, digests: bytes) -> None:
        start = min(record.start for record in chain.pending)
        if (spilled := self.of.get(chain.trace_id)) is None:
            first = chain.pending[0]
            spilled = self.of[chain.trace_id] = Spilled(first.origin.service, first.arrived, start)
        spilled.keys += (self._next_key,)
        spilled.start, spilled.digests = min(spilled.start, start), digests
        spilled.count += len(chain.pending)
        spilled.size += size
        self._next_key += 1
        self.size += size
        chain.pending = []
        _pack_ids(chain, spilled)
        left = memory.of_a_spilled_chain(len(spilled.keys), len(spilled.ids) + len(digests), chain.tracker is not None)
        spilled.weight += chain.weight - left
        chain.weight = left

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

    def _parts(self, spilled: Spilled) -> list[bytes]:
        assert self._database is not None
        execute = self._database.execute
        try:
            return [execute("SELECT records FROM parts WHERE key = ?", (key,)).fetchone()[0] for key in spilled.keys]
        except sqlite3.Error as error:
            raise OSError(0, f"open traces cannot be read back from the disk ({error})") from error

    def _records(self, spilled: Spilled) -> list[Record]:
        records = _decode_records(b"".join([_ARRAY.pack(_ARRAY_TAG, spilled.count), *self._parts(spilled)]))
        memory.restore_repeats(records)
        return records


def _pack_ids(chain: Chain, spilled: Spilled) -> None:
    spilled.ids, chain.seen, chain.counted = _encoder.encode((chain.seen, chain.counted)), {}, set()
