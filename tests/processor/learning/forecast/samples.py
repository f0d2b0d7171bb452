"""Puts weeks of history into a store."""

import secrets
import time

from loopwatch_core.model.steps import Origin
from loopwatch_processor.common.nanoseconds import HOUR, SECOND
from loopwatch_processor.pipeline.record import Evaluation
from loopwatch_processor.store import schema
from loopwatch_processor.store.outcomes import evaluation_row
from loopwatch_processor.store.rows import Labels
from loopwatch_processor.store.series import Catalogue

_LABELS = {
    "tool": lambda word: ("step", {"kind": "tool", "step": "search", "outcome": word}),
    "run": lambda word: ("run", {"outcome": word}),
    "delivery": lambda word: ("signal", {"kind": "tool", "step": "search", "outcome": "failed", "delivery": word}),
}


def add_evaluations(database, passes, now, service="shop", environment="production", name="helpful", **fields):
    """`passes` has (passed, total) for each hour, and the last is just before `now`."""
    origin, rows = Origin(service=service, environment=environment), []
    for age, (passed, total) in enumerate(reversed(passes)):
        at = now - age * HOUR - 1
        good, bad = (
            evaluation_row(Evaluation(b"", b"", origin, name, label, None, at, **fields), at, int(time.time()))
            for label in ("pass", "fail")
        )
        rows += ((good if number < passed else bad) | {"key": secrets.token_bytes(16)} for number in range(total))
    with database.write() as connection:
        connection.execute(schema.evaluations.insert(), rows)


def add_history(database, history, now, service="shop", environment="production"):
    add_evaluations(database, history.passes, now, service, environment)
    catalogue, rows, stored = Catalogue(), [], {"stored_at": int(time.time())}
    for age, tally in enumerate(reversed(history.tallies)):
        at = now - age * HOUR - 1
        for name, labelled in _LABELS.items():
            for word, total in (+tally[name]).items():
                what, fields = labelled(word)
                series_id = catalogue.id_of(Labels(what, service, environment, "", "", "support", **fields))
                row = {"series_id": series_id, "total": total, "earliest": f"{at:016x}{1:032x}", **stored}
                rows += (row | {"width": width, "start": at // SECOND // width * width} for width in (60, 3600, 86400))
    series = [{"id": key, **labels._asdict(), **stored} for key, labels in catalogue.labels.items()]
    add = database.insert(schema.counts)
    add = add.on_conflict_do_update(
        schema.counts.primary_key, set_={"total": schema.counts.c.total + add.excluded.total}
    )
    with database.write() as connection:
        connection.execute(schema.series.insert(), series)
        connection.execute(add, rows)
