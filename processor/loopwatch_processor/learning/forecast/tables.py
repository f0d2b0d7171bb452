"""The latest report, in one row, for every replica's metrics and page."""

import logging

import msgspec
from sqlalchemy import BigInteger, Column, Integer, LargeBinary, Table, select

from loopwatch_processor.learning.forecast.outlook import ForecastReport
from loopwatch_processor.store.database import Database
from loopwatch_processor.store.schema import metadata, required

log = logging.getLogger(__name__)

reports = Table(
    "forecast_reports",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    *required(BigInteger, "at"),
    *required(LargeBinary, "document"),
)


def save(database: Database, report: ForecastReport) -> None:
    row = {"at": report.at, "document": msgspec.json.encode(report)}
    insert = database.insert(reports).values(id=1, **row)
    with database.write() as connection:
        connection.execute(insert.on_conflict_do_update(index_elements=["id"], set_=row))


def latest(database: Database) -> ForecastReport | None:
    with database.read() as connection:
        document = connection.scalar(select(reports.c.document))
    try:
        return None if document is None else msgspec.json.decode(document, type=ForecastReport)
    except msgspec.DecodeError as error:
        log.debug("the stored forecast is another release's, and will be made anew: %s", error)
        return None
