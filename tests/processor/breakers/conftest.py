import pytest

from loopwatch_processor.store.database import Database
from tests.support.fleet import Replica


@pytest.fixture
def replica_with():
    """For the rules, which are the same on any database."""
    database = Database.in_memory()
    yield lambda **settings: Replica(database, **settings)
    database.close()


@pytest.fixture
def replica(replica_with):
    return replica_with()


@pytest.fixture
def sqlite(tmp_path):
    from loopwatch_core.config import Settings

    database = Database.open(Settings(data=str(tmp_path)))
    yield database
    database.close()
