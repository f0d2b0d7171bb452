"""From `database_url` or a file's path to an engine. No error here repeats a password."""

import os
import sqlite3
from pathlib import Path
from typing import Any, Final

from sqlalchemy import URL, Engine, StaticPool, create_engine, event, make_url
from sqlalchemy.exc import ArgumentError

from loopwatch_core.errors import UsageError

_BUSY_SECONDS: Final = 30
# Without these, a server that vanishes holds a connection for a quarter of an hour.
_POSTGRES_DEFAULTS: Final = {"connect_timeout": "5", "keepalives_idle": "10", "tcp_user_timeout": "30000"}
_PRAGMAS: Final = ("journal_mode=WAL", "synchronous=FULL", "journal_size_limit=33554432", "cache_size=-4096")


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
    try:
        return create_engine(url, paramstyle="format", pool_pre_ping=True, pool_timeout=10, hide_parameters=True)
    except ImportError as error:
        raise UsageError('PostgreSQL needs its driver. In a clone of loopwatch: pip install ".[postgres]"') from error
