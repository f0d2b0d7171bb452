"""How runs went: their evaluations, and the runs that a policy was stamped on."""

from typing import Any, Final

import msgspec
from sqlalchemy import Connection, select
from xxhash import xxh3_128_digest

from loopwatch_core.model.steps import Origin
from loopwatch_processor.common.evaluations import is_good
from loopwatch_processor.pipeline.chains.judged import Judged, JudgedRun
from loopwatch_processor.pipeline.record import Evaluation
from loopwatch_processor.store import schema
from loopwatch_processor.store.database import storable
from loopwatch_processor.store.rows import Filter, StoredEvaluation, clamped

_ABOUT: Final = ("service", "environment", "version", "policy", "conversation")


def evaluation_row(evaluation: Evaluation, at: int, now: int) -> dict[str, Any]:
    texts = {name: getattr(evaluation, name) for name in ("name", "label", "source", "run", "difficulty")}
    return _about(evaluation.origin, evaluation.conversation, at, now) | {
        **{name: storable(text) for name, text in texts.items()},
        "key": xxh3_128_digest(msgspec.msgpack.encode(evaluation)),
        "trace_id": evaluation.trace_id,
        "span_id": evaluation.span_id,
        "score": evaluation.score,
        "good": is_good(evaluation.label, evaluation.score),
        "case_name": storable(evaluation.case),
        "golden": evaluation.golden,
        "tokens": evaluation.tokens and clamped(evaluation.tokens),
        "turns": evaluation.turns and clamped(evaluation.turns),
    }


def run_row(run: JudgedRun, judged: Judged, at: int, now: int) -> dict[str, Any]:
    signals, root = judged.signals + judged.stated_signals, run.record
    return _about(root.origin, root.conversation, at, now) | {
        "trace_id": judged.trace_id,
        "span_id": root.span_id,
        "state": run.state,
        "ignored": sum(signal.response == "ignored" for signal in signals),
    }


def evaluations(connection: Connection, wanted: Filter, name: str | None, limit: int) -> list[StoredEvaluation]:
    column = schema.evaluations.c
    given = {field: getattr(wanted, field) for field in _ABOUT} | {"name": name}
    conditions = [column[field] == storable(value) for field, value in given.items() if value is not None]
    if wanted.since is not None:
        conditions.append(column.at >= clamped(wanted.since))
    if wanted.until is not None:
        conditions.append(column.at < clamped(wanted.until))
    query = select(*(column[field] for field in StoredEvaluation.__struct_fields__)).where(*conditions)
    rows = connection.execute(query.order_by(column.at.desc(), column.id.desc()).limit(limit))
    return [StoredEvaluation(trace_id.hex(), span_id.hex(), *rest) for trace_id, span_id, *rest in map(tuple, rows)]


def _about(origin: Origin, conversation: str, at: int, now: int) -> dict[str, Any]:
    texts = origin.service, origin.environment, origin.version, origin.policy, conversation
    return {"at": at, "stored_at": now, **dict(zip(_ABOUT, map(storable, texts), strict=True))}
