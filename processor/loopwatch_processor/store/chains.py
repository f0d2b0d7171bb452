"""One stored chain, put together from its parts."""

import re

from sqlalchemy import Connection, select

from loopwatch_core.errors import UsageError
from loopwatch_processor.store import chain_summary, findings, reviews, schema
from loopwatch_processor.store.rows import StoredChain, StoredSignal
from loopwatch_processor.store.series import labels_by_id

_TRACE_ID = re.compile(r"[0-9a-f]{6,32}")


def load(connection: Connection, given_id: str) -> StoredChain | None:
    trace_id = _whole_id(connection, given_id)
    if trace_id is None:
        return None
    table = schema.chains
    stored = connection.scalars(select(table.c.outline).where(table.c.trace_id == trace_id).order_by(table.c.id))
    parts = [chain_summary.decode(outline) for outline in stored]
    if not parts:
        return None
    table = schema.findings
    rows = connection.execute(select(table).where(table.c.trace_id == trace_id).order_by(table.c.at, table.c.id)).all()
    last = parts[-1]
    return StoredChain(
        trace_id.hex(),
        last.service,
        last.environment,
        last.version,
        last.policy,
        next((part.conversation for part in parts if part.conversation), ""),
        next((part.state for part in reversed(parts) if part.state), ""),
        chain_summary.merged_steps(parts),
        max(part.left_out for part in parts),
        _signals(connection, trace_id),
        findings.complete(connection, rows),
        reviews.of_trace(connection, trace_id),
    )


def _whole_id(connection: Connection, given_id: str) -> bytes | None:
    digits = given_id.strip().lower().removeprefix("0x").replace("-", "")
    if not _TRACE_ID.fullmatch(digits):
        raise UsageError(f"{given_id[:40]!r} is not a trace id: that is 32 hex digits, or at least the first 6.")
    column = schema.chains.c.trace_id
    starts_so = column.between(bytes.fromhex(digits.ljust(32, "0")), bytes.fromhex(digits.ljust(32, "f")))
    found: list[bytes] = list(connection.scalars(select(column).where(starts_so).distinct().order_by(column).limit(2)))
    if len(found) > 1:
        raise UsageError(f"Several stored traces start with {digits}. Give more of the id.")
    # Jaeger shows an id without its leading zeros.
    return found[0] if found else bytes.fromhex(digits.rjust(32, "0")) if len(digits) >= 16 else None


def _signals(connection: Connection, trace_id: bytes) -> list[StoredSignal]:
    table = schema.signals
    rows = connection.execute(select(table).where(table.c.trace_id == trace_id).order_by(table.c.at, table.c.id)).all()
    labels = labels_by_id(connection, (row.series_id for row in rows))
    return [
        StoredSignal(
            row.span_id.hex(),
            row.step_id.hex(),
            row.at,
            labels[row.series_id],
            row.conversation,
            row.consumer.hex(),
            row.heard_by,
            row.evidence,
        )
        for row in rows
        if row.series_id in labels
    ]
