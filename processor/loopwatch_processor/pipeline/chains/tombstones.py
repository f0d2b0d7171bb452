"""Remembers closed traces for a while, so that a span sent again is not counted again."""

from typing import Final

from msgspec import Struct

_TRACES_PER_GENERATION: Final = 50_000
_BYTES_PER_GENERATION: Final = 8 * 1024 * 1024
_SECONDS_PER_GENERATION: Final = 600.0  # exporters give up retrying sooner
_ID_SIZE: Final = 8


class Tombstone(Struct, frozen=True, gc=False, array_like=True):
    span_ids: bytes  # joined
    had_root: bool
    signals_owed: int  # below zero if signals came ahead of the root that announces them
    run_counted: bool
    inferred_calls: tuple[str, ...]  # steps that were counted without their span, which may still come

    def split_ids(self) -> dict[bytes, None]:
        ids = self.span_ids
        return dict.fromkeys(ids[at : at + _ID_SIZE] for at in range(0, len(ids), _ID_SIZE))


class Tombstones(Struct):
    """Two generations: when the newer is full or old, the older is forgotten."""

    newer: dict[bytes, Tombstone] = {}
    older: dict[bytes, Tombstone] = {}
    newer_bytes: int = 0
    newer_since: float = 0.0

    def add(self, trace_id: bytes, tombstone: Tombstone, now: float) -> None:
        is_full = len(self.newer) >= _TRACES_PER_GENERATION or self.newer_bytes >= _BYTES_PER_GENERATION
        if is_full or now - self.newer_since >= _SECONDS_PER_GENERATION:
            self.older, self.newer, self.newer_bytes, self.newer_since = self.newer, {}, 0, now
        self.newer[trace_id] = tombstone
        self.newer_bytes += len(tombstone.span_ids) + sum(map(len, tombstone.inferred_calls))

    def get(self, trace_id: bytes) -> Tombstone | None:
        return self.newer.get(trace_id) or self.older.get(trace_id)
