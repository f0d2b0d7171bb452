"""The tables, the same on SQLite and PostgreSQL. A change here needs a migration; a test compares the two.

`at` is a span's own time, in nanoseconds. `stored_at` is the processor's, in seconds, and retention goes by it.
"""

from typing import Any, Final

from sqlalchemy import BigInteger, Boolean, Column, Double, Index, Integer, LargeBinary, MetaData, Table, Text, text

metadata = MetaData()

# The widths of `counts`, in seconds.
MINUTE: Final = 60
HOUR: Final = 3600
DAY: Final = 86400

ROW_ID = BigInteger().with_variant(Integer(), "sqlite")  # SQLite counts up only an INTEGER key


def required(kind: Any, *names: str) -> list[Column[Any]]:
    return [Column(name, kind, nullable=False) for name in names]


def _index_where(condition: str, name: str, *columns: str) -> Index:
    return Index(name, *columns, sqlite_where=text(condition), postgresql_where=text(condition))


# Each set of labels stands here once, under its digest. See `rows.Labels`.
series = Table(
    "series",
    metadata,
    Column("id", BigInteger, primary_key=True, autoincrement=False),
    *required(Text, "what", "service", "environment", "version", "policy", "agent", "kind", "step", "outcome"),
    *required(Text, "reason", "shape", "feedback_to", "delivery", "response", "rule", "code"),
    *required(Boolean, "silent", "expected"),
    *required(BigInteger, "stored_at"),
    Index("series_by_what", "what"),
)

counts = Table(
    "counts",
    metadata,
    Column("width", Integer, primary_key=True, autoincrement=False),
    Column("start", BigInteger, primary_key=True, autoincrement=False),  # seconds
    Column("series_id", BigInteger, primary_key=True, autoincrement=False),
    *required(BigInteger, "total"),
    *required(Text, "earliest"),  # its time and its trace id in hex, so that min() finds both
    *required(BigInteger, "stored_at"),
    sqlite_with_rowid=False,
)

# What comparisons count, by a series whose `what` is `place`. See `store.observations`.
observations = Table(
    "observations",
    metadata,
    Column("width", Integer, primary_key=True, autoincrement=False),
    Column("start", BigInteger, primary_key=True, autoincrement=False),
    Column("series_id", BigInteger, primary_key=True, autoincrement=False),
    *required(LargeBinary, "counts"),
    *required(BigInteger, "stored_at"),
)

# The steps that each processor has counted since its last checkpoint, and so may judge again after a crash.
marks = Table(
    "ledger",
    metadata,
    Column("writer", Text, primary_key=True),
    Column("parcel", Text, primary_key=True),  # the id of a RowBatch
    *required(LargeBinary, "marks"),
)

# A long run is stored in several parts. `part` is a digest of the summary in `outline`, so that none is stored twice.
chains = Table(
    "chains",
    metadata,
    Column("id", ROW_ID, primary_key=True),
    *required(LargeBinary, "trace_id"),
    *required(BigInteger, "part", "stored_at"),
    *required(LargeBinary, "outline"),
    Index("chains_by_trace", "trace_id", "part", unique=True),
)

signals = Table(
    "signals",
    metadata,
    Column("id", ROW_ID, primary_key=True),
    *required(LargeBinary, "trace_id", "step_id"),
    *required(BigInteger, "series_id", "at", "stored_at"),
    *required(LargeBinary, "span_id", "consumer"),
    *required(Text, "conversation", "heard_by", "evidence"),
    Index("signals_by_trace", "trace_id", "step_id", unique=True),
)

findings = Table(
    "findings",
    metadata,
    Column("id", ROW_ID, primary_key=True),
    *required(LargeBinary, "trace_id", "step_id"),
    *required(BigInteger, "series_id", "at", "stored_at"),
    *required(LargeBinary, "span_id"),
    *required(Text, "code", "conversation", "message"),
    Index("findings_by_trace", "trace_id", "step_id", "code", unique=True),
    Index("findings_by_time", "at", "id"),
    Index("findings_by_series", "series_id", "at", "id"),
    _index_where("conversation <> ''", "findings_by_conversation", "conversation", "at", "id"),
)

reviews = Table(
    "reviews",
    metadata,
    Column("id", Text, primary_key=True),
    *required(Text, "kind", "state", "rule"),
    *required(LargeBinary, "trace_id", "step_id", "span_id"),
    *required(BigInteger, "at", "stored_at"),
    *required(Text, "service", "environment", "version", "agent", "step", "feedback_to", "conversation", "summary"),
    Column("content", Text),
    Column("decided_at", BigInteger),
    Column("decided_by", Text),
    Column("note", Text),
    Index("reviews_by_state", "state", "at", "id"),
    Index("reviews_by_rule", "rule", "state", "kind", "service", "environment", "stored_at"),
    Index("reviews_by_trace", "trace_id"),
)

evaluations = Table(
    "evaluations",
    metadata,
    Column("id", ROW_ID, primary_key=True),
    *required(LargeBinary, "key", "trace_id", "span_id"),
    *required(BigInteger, "at", "stored_at"),
    *required(Text, "service", "environment", "version", "policy", "conversation"),
    *required(Text, "name", "label", "source", "case_name", "run", "difficulty"),
    *required(Boolean, "golden"),
    Column("score", Double),
    Column("good", Boolean),
    Column("tokens", BigInteger),
    Column("turns", BigInteger),
    Index("evaluations_by_key", "key", unique=True),
    Index("evaluations_by_time", "at"),
    Index("evaluations_by_trace", "trace_id"),
    _index_where("case_name <> ''", "evaluations_of_cases", "at"),  # a few, among all those of live traffic
)

# Only runs that a policy was stamped on, so that an evaluation which comes later can be credited to that policy.
runs = Table(
    "runs",
    metadata,
    Column("id", ROW_ID, primary_key=True),
    *required(LargeBinary, "trace_id", "span_id"),
    *required(BigInteger, "at", "stored_at"),
    *required(Text, "service", "environment", "version", "policy", "conversation", "state"),
    *required(BigInteger, "ignored"),  # signals
    Index("runs_by_trace", "trace_id", "span_id", unique=True),
    Index("runs_by_time", "at"),
)

# Which replica is at a piece of recurring work, and when that last began, in seconds.
jobs = Table(
    "chores", metadata, Column("name", Text, primary_key=True), *required(Text, "holder"), *required(Double, "began")
)

# What the writer leaves for the detector of incidents, which removes each row as it reads it.
incident_slices = Table(
    "incident_slices",
    metadata,
    Column("id", ROW_ID, primary_key=True),
    *required(BigInteger, "stored_at"),
    *required(LargeBinary, "slices"),
    sqlite_autoincrement=True,  # an id is never given twice, so a replica can tell that another has read its row
)

# What the detector knows of each step, under a digest of its place.
incident_monitors = Table(
    "incident_monitors",
    metadata,
    Column("id", BigInteger, primary_key=True, autoincrement=False),
    *required(Boolean, "alarmed"),
    *required(BigInteger, "stored_at"),
    *required(LargeBinary, "document"),
    Index("incident_monitors_alarmed", "alarmed"),
)

# Kinds of finding that a person has marked as wrong. An empty service or step stands for all.
false_alarms = Table(
    "false_alarms",
    metadata,
    *(Column(name, Text, primary_key=True) for name in ("code", "service", "step")),
    *required(Text, "who", "why"),
    *required(BigInteger, "at"),
)

# Conversations that were erased, so that each processor erases what it had not stored yet. `at` is in nanoseconds.
erasures = Table("erasures", metadata, Column("digest", LargeBinary, primary_key=True), *required(BigInteger, "at"))
