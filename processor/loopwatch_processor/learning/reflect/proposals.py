"""The stored proposals.

They are few and are read all at once, so each is one JSON document. `changed_at` is in nanoseconds.
"""

import re
from collections.abc import Callable, Sequence
from typing import Final

import msgspec
from msgspec.structs import replace
from sqlalchemy import BigInteger, Column, LargeBinary, Table, Text, delete, select

from loopwatch_core.errors import UsageError
from loopwatch_processor.common.nanoseconds import SECOND
from loopwatch_processor.learning.admission.checks import AdmissionCheck, Need
from loopwatch_processor.store.database import Database
from loopwatch_processor.store.schema import metadata, required

proposals = Table(
    "proposals",
    metadata,
    Column("id", Text, primary_key=True),
    *required(BigInteger, "changed_at"),
    *required(LargeBinary, "document"),
)


MOST_KEPT: Final = 2_000
_KEPT_FOR: Final = 180 * 86400 * SECOND  # since it was last proposed
_ID: Final = re.compile(r"[0-9a-f]{4,16}")


class ProposalEvidence(msgspec.Struct, frozen=True):
    runs: int
    sources: dict[str, int]  # runs, by who tells of them
    steps: list[str]
    codes: list[str]
    trace_ids: list[str]  # of the latest few


class Proposal(msgspec.Struct, frozen=True, kw_only=True):
    """A suggested change for one cluster of feedback.

    Stores keep these, so a new field needs a default. They outlive the traces, so they hold no content.
    """

    id: str
    service: str
    environment: str
    agent: str
    problem: str
    evidence: ProposalEvidence
    layer: str
    change: str
    change_kind: str
    lesson: str  # what the agent is told, if a person accepts it. Empty for an agent with no model
    expected_effect: str
    score: float
    checks: list[AdmissionCheck]
    need: Need
    first_signal_at: int  # nanoseconds
    last_signal_at: int
    proposed_at: int
    current: bool = True  # the latest reflection proposed it
    model_written: str = ""  # a rewording
    model: str = ""
    incident: str = ""  # the id of the open one that it answers


class Proposals:
    """The proposals in the store."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def all(self) -> list[Proposal]:
        """The current ones first, by rank."""
        with self._database.read() as connection:
            return ranked(list(map(_decode, connection.scalars(select(proposals.c.document)))))

    def get(self, given_id: str) -> Proposal | None:
        """By its id, or by the start of it."""
        digits = given_id.strip().lower()
        if not _ID.fullmatch(digits):
            raise UsageError(f"{given_id[:40]!r} is not a proposal's id. `loopwatch reflect` shows the ids.")
        query = select(proposals.c.document).where(proposals.c.id.startswith(digits)).limit(2)
        with self._database.read() as connection:
            found = list(map(_decode, connection.scalars(query)))
        if len(found) > 1:
            raise UsageError(f"Several proposals start with {digits}. Give more of the id.")
        return found[0] if found else None

    def keep(self, latest: Sequence[Proposal], was_looked_at: Callable[[Proposal], bool], now: int) -> None:
        """Those that were looked at and not proposed again stay, as past ones: a policy may yet answer them."""
        ids = {proposal.id for proposal in latest}
        past = [replace(old, current=False) for old in self.all() if old.current and was_looked_at(old)]
        rows = [
            {"id": each.id, "changed_at": each.proposed_at, "document": msgspec.json.encode(each)}
            for each in sorted([*latest, *(old for old in past if old.id not in ids)], key=lambda each: each.id)
        ]
        insert = self._database.insert(proposals)
        changes = {"changed_at": insert.excluded.changed_at, "document": insert.excluded.document}
        newest = select(proposals.c.id).order_by(proposals.c.changed_at.desc()).limit(MOST_KEPT)
        with self._database.write() as connection:
            if rows:
                connection.execute(insert.on_conflict_do_update(index_elements=["id"], set_=changes), rows)
            is_old = proposals.c.changed_at < now - _KEPT_FOR
            connection.execute(delete(proposals).where(is_old | proposals.c.id.not_in(newest)))


def ranked(listed: list[Proposal]) -> list[Proposal]:
    return sorted(
        listed, key=lambda each: (not each.current, not each.incident, not each.need.called_for, -each.score, each.id)
    )


def _decode(document: bytes) -> Proposal:
    return msgspec.json.decode(document, type=Proposal)
