"""Alembic's migrations. A file in versions/ is named after its revision, and they count up from 0001."""

from pathlib import Path
from typing import TYPE_CHECKING, Final

from sqlalchemy import Connection, column, func, inspect, select, table

from loopwatch_core.errors import UsageError

if TYPE_CHECKING:
    from loopwatch_processor.store.database import Database

VERSION_TABLE: Final = "loopwatch_version"  # not Alembic's default, which another program in the database may use
_FOLDER: Final = Path(__file__).parent
_LOCK: Final = int.from_bytes(b"loopwtch", "big")


def revisions() -> list[str]:
    return sorted(path.name[:4] for path in (_FOLDER / "versions").glob("[0-9]*.py"))


def bring_up_to_date(database: "Database", create: bool) -> bool:
    """Whether it was empty."""
    with database.read() as connection:
        current = _revision_of(connection)
    if current is None and not create:
        raise UsageError(f"There is no store at {database.description} yet. `loopwatch serve` makes it.")
    if current is not None and current not in revisions():
        raise UsageError(f"The store at {database.description} was written by a newer loopwatch. Upgrade this one.")
    if current != revisions()[-1]:
        with database.write() as connection:
            if not database.is_sqlite:  # replicas start together
                connection.execute(select(func.pg_advisory_xact_lock(_LOCK)))
            upgrade(connection, "head")
    return current is None


def upgrade(connection: Connection, revision: str) -> None:
    """In the caller's transaction, so that a crash leaves the store as it was."""
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(_FOLDER).replace("%", "%%"))
    command.upgrade(config, revision)


def _revision_of(connection: Connection) -> str | None:
    if not inspect(connection).has_table(VERSION_TABLE):
        return None
    revision: str | None = connection.scalar(select(column("version_num")).select_from(table(VERSION_TABLE)))
    return revision
