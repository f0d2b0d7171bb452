"""Fixtures import what they need, since the frameworks' environments lack some of it."""

import importlib.util

import pytest


def pytest_configure():
    """The same examples in every run. `make fuzz` is what looks for new ones."""
    if importlib.util.find_spec("hypothesis"):
        from hypothesis import settings

        settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
        settings.load_profile("seeded")


@pytest.fixture(scope="session")
def postgres():
    """Shared. A test that stops its server starts a `Postgres` of its own."""
    from tests.support.postgres import Postgres

    with Postgres() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgres"])
def store_settings(request, tmp_path):
    """Of a store that does not exist yet."""
    from loopwatch_core.config import Settings

    url = request.getfixturevalue("postgres").new_database() if request.param == "postgres" else None
    return Settings(data=str(tmp_path), database_url=url)


@pytest.fixture
def database(store_settings):
    from loopwatch_processor.store.database import Database

    opened = Database.open(store_settings)
    yield opened
    opened.close()
