import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

import loopwatch_processor.serve.processor  # noqa: F401  every stage adds its tables
from loopwatch_core.config import Settings
from loopwatch_core.errors import UsageError
from loopwatch_processor.store import migrations, schema
from loopwatch_processor.store.database import Database
from loopwatch_processor.store.store import Store
from tests.support.serving import free_port, loopwatch


def test_the_migrations_build_the_schema(database):
    with database.read() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": migrations.VERSION_TABLE})
        assert compare_metadata(context, schema.metadata) == []


@pytest.mark.slow
def test_processes_that_start_together_migrate_once(store_settings):
    script = (
        "import sys; from loopwatch_core.config import Settings\n"
        "from loopwatch_processor.store.database import Database\n"
        "Database.open(Settings(data=sys.argv[1], database_url=sys.argv[2] or None))"
    )
    command = [sys.executable, "-c", script, store_settings.data, store_settings.database_url or ""]
    with ThreadPoolExecutor(3) as pool:
        done = list(pool.map(lambda _: subprocess.run(command, capture_output=True, text=True), range(3)))
    assert [each.stderr for each in done] == [""] * 3


def test_a_store_from_a_newer_version_is_refused(database, store_settings):
    with database.write() as connection:
        connection.exec_driver_sql(f"UPDATE {migrations.VERSION_TABLE} SET version_num = '9999'")
    with pytest.raises(UsageError, match="newer loopwatch"):
        Database.open(store_settings)


def test_reading_makes_no_store(store_settings, tmp_path):
    with pytest.raises(UsageError, match="There is no store"):
        Store.open(store_settings)
    assert list(tmp_path.iterdir()) == []


def test_only_its_owner_can_read_the_file(tmp_path):
    Database.open(Settings(data=str(tmp_path))).close()
    assert stat.S_IMODE((tmp_path / "loopwatch.db").stat().st_mode) == 0o600


def test_a_file_that_is_no_database_is_named_and_left_alone(tmp_path):
    (tmp_path / "loopwatch.db").write_text("my notes, " * 100)
    status, _, complaint = loopwatch("serve", "--data", str(tmp_path), cwd=tmp_path)
    assert (status, complaint.count("\n")) == (2, 1)
    assert "loopwatch.db: file is not a database" in complaint
    assert (tmp_path / "loopwatch.db").read_text() == "my notes, " * 100


@pytest.mark.parametrize(
    ("url", "said"),
    [
        ("postgres://app:s3cret@127.0.0.1:{port}/db", "Cannot read the store"),
        ("postgresql://app@127.0.0.1:{port}/db?password=s3cret", "Cannot read the store"),
        ("postgresql://app:a@s3cret@127.0.0.1:{port}/db", "%40"),
        ("postgresql://app:s3cret@127.0.0.1:port/db", "must look like"),
        ("app:s3cret@127.0.0.1", "must look like"),
        ("mysql://app:s3cret@127.0.0.1/db", "mysql is not supported"),
        ("sqlite://", "would lose"),
    ],
)
def test_a_bad_url_is_explained_without_its_password(url, said):
    with pytest.raises(UsageError, match=said) as refused:
        Database.open(Settings(database_url=url.format(port=free_port())))
    assert "s3cret" not in str(refused.value)
