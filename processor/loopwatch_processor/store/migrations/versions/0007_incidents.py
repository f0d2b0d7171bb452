"""Incidents, what the detector has learned and has yet to read, notifications, false alarms, and observations."""

from typing import Any

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, Integer, LargeBinary, Text

revision = "0007"
down_revision = "0006"


def _required(kind: Any, names: str) -> list[Column[Any]]:
    return [Column(name, kind, nullable=False) for name in names.split()]


def _row_id() -> Column[Any]:
    return Column("id", BigInteger().with_variant(Integer(), "sqlite"), primary_key=True)


def upgrade() -> None:
    op.create_table("erasures", Column("digest", LargeBinary, primary_key=True), *_required(BigInteger, "at"))
    op.create_table(
        "observations",
        Column("width", Integer, primary_key=True, autoincrement=False),
        *(Column(name, BigInteger, primary_key=True, autoincrement=False) for name in ("start", "series_id")),
        *_required(LargeBinary, "counts"),
        *_required(BigInteger, "stored_at"),
    )
    op.create_table(
        "incidents",
        Column("id", Text, primary_key=True),
        *_required(Text, "service environment step state"),
        *_required(BigInteger, "began"),
        Column("resolved", BigInteger),
        Column("muted_until", BigInteger),
        *_required(LargeBinary, "document"),
    )
    op.create_index("incidents_by_end", "incidents", ["resolved"])
    op.create_table(
        "incident_outbox",
        _row_id(),
        *_required(Text, "incident"),
        *_required(BigInteger, "at"),
        *_required(LargeBinary, "document"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "incident_told",
        Column("address", Text, primary_key=True),
        Column("message", BigInteger, primary_key=True, autoincrement=False),
    )
    op.create_table(
        "incident_slices",
        _row_id(),
        *_required(BigInteger, "stored_at"),
        *_required(LargeBinary, "slices"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "incident_monitors",
        Column("id", BigInteger, primary_key=True, autoincrement=False),
        *_required(Boolean, "alarmed"),
        *_required(BigInteger, "stored_at"),
        *_required(LargeBinary, "document"),
    )
    op.create_index("incident_monitors_alarmed", "incident_monitors", ["alarmed"])
    op.create_table(
        "false_alarms",
        *(Column(name, Text, primary_key=True) for name in ("code", "service", "step")),
        *_required(Text, "who why"),
        *_required(BigInteger, "at"),
    )
