"""Signals, findings, chains, counts, the review queue and outcomes."""

from typing import Any

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, Double, Integer, LargeBinary, Text, text

revision = "0001"
down_revision = None


def _required(kind: Any, names: str) -> list[Column[Any]]:
    return [Column(name, kind, nullable=False) for name in names.split()]


def _row_id() -> Column[int]:
    return Column("id", BigInteger().with_variant(Integer(), "sqlite"), primary_key=True)


def upgrade() -> None:
    _create_counts()
    _create_chains()
    _create_reviews()
    _create_outcomes()
    op.create_table(
        "chores", Column("name", Text, primary_key=True), *_required(Text, "holder"), *_required(Double, "began")
    )


def _create_counts() -> None:
    op.create_table(
        "series",
        Column("id", BigInteger, primary_key=True, autoincrement=False),
        *_required(Text, "what service environment version policy agent kind step outcome"),
        *_required(Text, "reason shape feedback_to delivery response rule code"),
        *_required(Boolean, "silent expected"),
        *_required(BigInteger, "stored_at"),
    )
    op.create_index("series_by_what", "series", ["what"])
    op.create_table(
        "counts",
        Column("width", Integer, primary_key=True, autoincrement=False),
        Column("start", BigInteger, primary_key=True, autoincrement=False),
        Column("series_id", BigInteger, primary_key=True, autoincrement=False),
        *_required(BigInteger, "total"),
        *_required(Text, "earliest"),
        *_required(BigInteger, "stored_at"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "ledger",
        Column("writer", Text, primary_key=True),
        Column("parcel", Text, primary_key=True),
        *_required(LargeBinary, "marks"),
    )


def _create_chains() -> None:
    op.create_table(
        "chains",
        _row_id(),
        *_required(LargeBinary, "trace_id"),
        *_required(BigInteger, "part stored_at"),
        *_required(LargeBinary, "outline"),
    )
    op.create_index("chains_by_trace", "chains", ["trace_id", "part"], unique=True)
    op.create_table(
        "signals",
        _row_id(),
        *_required(LargeBinary, "trace_id step_id"),
        *_required(BigInteger, "series_id at stored_at"),
        *_required(LargeBinary, "span_id consumer"),
        *_required(Text, "conversation heard_by evidence"),
    )
    op.create_index("signals_by_trace", "signals", ["trace_id", "step_id"], unique=True)
    op.create_table(
        "findings",
        _row_id(),
        *_required(LargeBinary, "trace_id step_id"),
        *_required(BigInteger, "series_id at stored_at"),
        *_required(LargeBinary, "span_id"),
        *_required(Text, "code conversation message"),
    )
    op.create_index("findings_by_trace", "findings", ["trace_id", "step_id", "code"], unique=True)
    op.create_index("findings_by_time", "findings", ["at", "id"])
    op.create_index("findings_by_series", "findings", ["series_id", "at", "id"])
    named = text("conversation <> ''")
    op.create_index(
        "findings_by_conversation", "findings", ["conversation", "at", "id"], sqlite_where=named, postgresql_where=named
    )


def _create_reviews() -> None:
    op.create_table(
        "reviews",
        Column("id", Text, primary_key=True),
        *_required(Text, "kind state rule"),
        *_required(LargeBinary, "trace_id step_id span_id"),
        *_required(BigInteger, "at stored_at"),
        *_required(Text, "service environment version agent step feedback_to conversation summary"),
        Column("content", Text),
        Column("decided_at", BigInteger),
        Column("decided_by", Text),
        Column("note", Text),
    )
    op.create_index("reviews_by_state", "reviews", ["state", "at", "id"])
    op.create_index("reviews_by_rule", "reviews", ["rule", "state", "kind", "service", "environment", "stored_at"])
    op.create_index("reviews_by_trace", "reviews", ["trace_id"])


def _create_outcomes() -> None:
    op.create_table(
        "evaluations",
        _row_id(),
        *_required(LargeBinary, "key trace_id span_id"),
        *_required(BigInteger, "at stored_at"),
        *_required(Text, "service environment version policy conversation name label source case_name run difficulty"),
        *_required(Boolean, "golden"),
        Column("score", Double),
        Column("good", Boolean),
        Column("tokens", BigInteger),
        Column("turns", BigInteger),
    )
    op.create_index("evaluations_by_key", "evaluations", ["key"], unique=True)
    op.create_index("evaluations_by_time", "evaluations", ["at"])
    op.create_index("evaluations_by_trace", "evaluations", ["trace_id"])
    of_a_case = text("case_name <> ''")
    op.create_index("evaluations_of_cases", "evaluations", ["at"], sqlite_where=of_a_case, postgresql_where=of_a_case)
    op.create_table(
        "runs",
        _row_id(),
        *_required(LargeBinary, "trace_id span_id"),
        *_required(BigInteger, "at stored_at"),
        *_required(Text, "service environment version policy conversation state"),
        *_required(BigInteger, "ignored"),
    )
    op.create_index("runs_by_trace", "runs", ["trace_id", "span_id"], unique=True)
    op.create_index("runs_by_time", "runs", ["at"])
