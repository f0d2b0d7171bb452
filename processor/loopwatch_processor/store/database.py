"""The connection to SQLite or PostgreSQL, and the little in which the two differ.

It is opened from `database_url` or a file's path. No error here repeats a password.
"""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Final

from sqlalchemy import URL, Connection, Engine, StaticPool, Table, create_engine, event, make_url
from sqlalchemy.dialects import sqlite
from sqlalchemy.exc import ArgumentError, DataError, DBAPIError, SQLAlchemyError

from loopwatch_core.config import Settings
from loopwatch_core.errors import UsageError
from loopwatch_core.text.excerpts import encodable
from loopwatch_processor.store import migrations, schema

_BUSY_SECONDS: Final = 30
# Without these, a server that vanishes holds a connection for a quarter of an hour.
_POSTGRES_DEFAULTS: Final = {"connect_timeout": "5", "keepalives_idle": "10", "tcp_user_timeout": "30000"}
_PRAGMAS: Final = (
    "journal_mode=WAL",
    "secure_delete=ON",
    "synchronous=FULL",
    "journal_size_limit=33554432",
    "cache_size=-4096",
)


def parse_url(text: str) -> URL:
    wanted = "database_url must look like postgresql://USER:PASSWORD@HOST/NAME or sqlite:///FILE"
    try:
        url = make_url(text)
    except (ArgumentError, ValueError):
        raise UsageError(f"{wanted}.") from None  # the cause would repeat the password
    backend = url.get_backend_name()
    if backend not in ("postgres", "postgresql", "sqlite"):
        raise UsageError(f"{wanted}; {backend} is not supported.")
    if backend == "sqlite" and url.database in (None, "", ":memory:"):
        raise UsageError(f"{wanted}; a store in memory would lose what it acknowledged.")
    if "@" in (url.host or ""):
        raise UsageError(f"{wanted}; write an @ in the password as %40.")
    return url


def existing_file(path: Path, create: bool) -> Path:
    try:
        if create and not path.exists():
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))  # it holds the quarantine
        if path.is_file():
            return path
    except OSError as error:
        raise UsageError(f"Cannot open the store at {path}: {error.strerror}.") from error
    raise UsageError(f"There is no store at {path}. Give --data the folder of `loopwatch serve`, or set database_url.")


def for_sqlite(path: Path) -> Engine:
    url = URL.create("sqlite", database=str(path))
    # Each connection has a page cache, so the one used last is used again.
    engine = create_engine(url, connect_args={"timeout": _BUSY_SECONDS}, pool_use_lifo=True, hide_parameters=True)
    return _with_own_transactions(engine)


def in_memory() -> Engine:
    return _with_own_transactions(create_engine("sqlite://", poolclass=StaticPool, hide_parameters=True))


def _with_own_transactions(engine: Engine) -> Engine:
    # The same value is stored. Without an adapter, the driver searches for one at length for each id that it binds.
    sqlite3.register_adapter(bytes, memoryview)

    @event.listens_for(engine, "connect")
    def prepare(connection: sqlite3.Connection, _record: Any) -> None:
        connection.isolation_level = None  # `Database.write` begins them
        for pragma in _PRAGMAS:
            connection.execute(f"PRAGMA {pragma}")

    return engine


def for_postgres(url: URL) -> Engine:
    url = url.set(drivername="postgresql+psycopg", query={**_POSTGRES_DEFAULTS, **url.query, "client_encoding": "utf8"})
    # Behind a pooler each transaction may get another session, which lacks the statements that were prepared.
    options = {"connect_args": {"prepare_threshold": None}, "pool_pre_ping": True, "pool_timeout": 10}
    try:
        return create_engine(url, paramstyle="format", hide_parameters=True, **options)
    except ImportError as error:
        raise UsageError('PostgreSQL needs its driver. In a clone of loopwatch: pip install ".[postgres]"') from error


FILE_NAME: Final = "loopwatch.db"
# A replica that hangs or vanishes in a transaction would hold its locks, and so stop every other, for hours.
IDLE_IN_TRANSACTION: Final = "60s"
_ENCODINGS: Final = ("UTF8", "SQL_ASCII")  # the second stores bytes as they come
_OVER_A_LIMIT: Final = "54"  # a class of SQLSTATE, as for a value that is too long for its index
_CORRUPTED: Final = ("XX001", "XX002")  # SQLSTATEs
WAY_OUT: Final = "Stop loopwatch and restore a backup, as docs/processor.md says under Backups."


class StoreError(UsageError):
    """The database cannot be read or written just now. The message holds no password and no row."""


class Refused(StoreError):
    """The database works, and will never take these values."""


class Database:
    """A thread-safe connection pool for SQLite or PostgreSQL."""

    def __init__(self, engine: Engine, description: str, file: Path | None = None) -> None:
        self.engine = engine
        self.description = description
        self.is_sqlite = engine.dialect.name == "sqlite"
        self.damage: str | None = None  # the first that was met. It stays, as other pages may well go on working
        self._file = file and (file.absolute(), file.stat())

    @classmethod
    def open(cls, settings: Settings, create: bool = True) -> "Database":
        """Brings an older store up to date. Without `create`, a missing one is an error."""
        database = cls.named_by(settings, create)
        try:
            database.prepare(create)
        except BaseException:
            database.close()
            raise
        return database

    @classmethod
    def named_by(cls, settings: Settings, create: bool = True) -> "Database":
        """It has not connected yet. Call `prepare` before anything else."""
        url = parse_url(settings.database_url) if settings.database_url else None
        if url is None or url.get_backend_name() == "sqlite":
            path = (Path(url.database or "") if url else Path(settings.data) / FILE_NAME).expanduser()
            return cls(for_sqlite(existing_file(path, create)), str(path), path)
        return cls(for_postgres(url), url.set(drivername="postgresql", query={}).render_as_string())

    @classmethod
    def in_memory(cls) -> "Database":
        """For one thread."""
        database = cls(in_memory(), "memory")
        with database.write() as connection:
            schema.metadata.create_all(connection)
        return database

    def prepare(self, create: bool = True) -> bool:
        """Whether it was empty."""
        self._check_encoding()
        return migrations.bring_up_to_date(self, create)

    @contextmanager
    def read(self) -> Iterator[Connection]:
        with self._explained("read"), self.engine.connect() as connection:
            yield connection

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """One transaction, on disk when the block ends."""
        with self._explained("write to"), self.engine.connect() as connection, connection.begin():
            if self.is_sqlite:
                # A transaction that reads first and takes the lock later fails at once if another writes meanwhile.
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            else:
                connection.exec_driver_sql(f"SET LOCAL idle_in_transaction_session_timeout = '{IDLE_IN_TRANSACTION}'")
            yield connection

    def insert(self, table: Table) -> sqlite.Insert:
        """With `on_conflict_do_nothing` and `on_conflict_do_update`, which the two dialects spell alike."""
        if self.is_sqlite:
            return sqlite.insert(table)
        from sqlalchemy.dialects import postgresql

        return postgresql.insert(table)  # type: ignore[return-value]

    def check_file(self) -> None:
        """Reads every page of SQLite's file, and raises StoreError if one is damaged."""
        if self.is_sqlite:
            with self.read() as connection:
                if (found := connection.exec_driver_sql("PRAGMA quick_check(1)").scalar()) != "ok":
                    raise sqlite3.DatabaseError(str(found).splitlines()[-1])

    def rewrite_file(self) -> None:
        """SQLite zeroes a deleted row, but not the copies that it left behind when it moved that row between pages."""
        if self.is_sqlite:
            with self._explained("rewrite"), self.engine.connect() as connection:
                connection.exec_driver_sql("VACUUM")

    def empty_log(self, patience: float = _BUSY_SECONDS) -> bool:
        """Empties SQLite's write-ahead log, which holds old pages. False if a reader was in the way for so long."""
        if not self.is_sqlite:
            return True
        with self._explained("write to"), self.engine.connect() as connection:
            connection.exec_driver_sql(f"PRAGMA busy_timeout={int(patience * 1000)}")
            try:
                return not connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar()
            finally:
                connection.exec_driver_sql(f"PRAGMA busy_timeout={_BUSY_SECONDS * 1000}")

    def close(self) -> None:
        self.engine.dispose()

    @contextmanager
    def _explained(self, action: str) -> Iterator[None]:
        failure = f"Cannot {action} the store at {self.description}"
        try:
            # SQLite would go on writing to a file that is gone, and a new connection would leave an empty one.
            if self._file and not os.path.samestat(self._file[0].stat(), self._file[1]):
                raise StoreError(f"{failure}: the file was replaced. Restart loopwatch.")
        except OSError as error:
            raise StoreError(f"{failure}: {error.strerror}. Put the file back, or restart loopwatch.") from error
        try:
            yield
        except (SQLAlchemyError, sqlite3.Error) as error:
            cause = str(error.orig if isinstance(error, DBAPIError) else error).strip().partition("\n")[0]
            if _is_damage(error):
                message = f"{failure}: {cause.rstrip('.')}. It is damaged. {WAY_OUT}"
                self.damage = self.damage or message
                raise StoreError(message) from error
            raise (Refused if _is_refusal(error) else StoreError)(f"{failure}: {cause.rstrip('.')}.") from error

    def _check_encoding(self) -> None:
        if self.is_sqlite:
            return
        with self.read() as connection:
            encoding = connection.exec_driver_sql("SHOW server_encoding").scalar()
        if encoding not in _ENCODINGS:
            raise UsageError(
                f"The database at {self.description} is encoded in {encoding}, which cannot hold every name. "
                "Create it with ENCODING 'UTF8'."
            )


def storable(text: str) -> str:
    """The text as a database takes it. PostgreSQL refuses a NUL, and both refuse half of a surrogate pair."""
    return text if text.isprintable() else encodable(text.replace("\0", "\ufffd"))


def _is_damage(error: Exception) -> bool:
    """Of SQLite's errors, only a malformed file and one that is no database have no narrower class."""
    cause = getattr(error, "orig", error)
    return type(cause) is sqlite3.DatabaseError or getattr(cause, "sqlstate", None) in _CORRUPTED


def _is_refusal(error: Exception) -> bool:
    state = getattr(getattr(error, "orig", None), "sqlstate", None) or ""
    return isinstance(error, DataError) or state.startswith(_OVER_A_LIMIT)
