from contextlib import closing

import pytest

from tests.processor.replicas.cluster import Cluster


@pytest.fixture
def cluster(tmp_path, postgres):
    """On an empty database, with no replica yet."""
    with closing(Cluster(tmp_path / "cluster", postgres.new_database())) as made:
        yield made
